// Element-wise functions over short arrays: the instructions of a fused loop.

#ifndef TENON_PLUGIN_COMPUTE_ELEMENTWISE_H_
#define TENON_PLUGIN_COMPUTE_ELEMENTWISE_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "plugin/compute/dtype.h"

namespace tenon {

// Sets `result`, which may be one of the arguments, to a function of up to three arrays. If bit i
// of `repeats` is set, argument i is one value that fills a vector and stands for every element.
using ElementFunction = void (*)(const void* a, const void* b, const void* c, unsigned repeats,
                                 int64_t count, void* result);

// One row of the table in elementwise_table-inl.h. Booleans are 0 and 1.
struct Elementwise {
  enum Shapes { kBroadcast, kEqual };

  // Returns null for an unknown name. The row is that of the selected instruction set.
  static const Elementwise* Find(std::string_view name, DType precision = DType::kFloat32);
  template <typename Real>
  static const Elementwise* FindFor(std::string_view name);
  // Those of TensorFlow's ops.
  static std::vector<std::string_view> Names();

  std::string_view name;  // Of the TensorFlow op that it equals.
  int arity;
  int cost;  // Roughly, in additions.
  Shapes shapes;
  ElementFunction function;
  int code;  // Of its Link if the running value is its first argument; -1 if it is too long for
             // one.
  DType precision;  // Of its arrays: float32 or float64.
};

template <>
const Elementwise* Elementwise::FindFor<float>(std::string_view name);
template <>
const Elementwise* Elementwise::FindFor<double>(std::string_view name);

inline const Elementwise* Elementwise::Find(std::string_view name, DType precision) {
  return precision == DType::kFloat64 ? FindFor<double>(name) : FindFor<float>(name);
}

// One step of a chain, which takes a running value through several short functions while it stays
// in the vector registers. That saves a store and a load for each.
struct Link {
  enum {
    kLoad,
    kStore,
    kAddTo,  // Adds the running value to its array.
    kLastStore,
    kLastAddTo,
    kPrefetch,  // Asks for what lies kAhead floats further on in its first array.
    kPrefetchToWrite,
    // From here on: a function's code, plus the running value's place among its arguments.
    kFunctions
  };
  // Vectors that go through a chain together, to share the cost of deciding what comes next.
  static constexpr int kVectors = 12;
  static constexpr int64_t kAhead = 512;

  // An array that repeats holds kVectors vectors of one value.
  struct Array {
    int index = 0;
    int mask = -1;  // 0 if it repeats.
  };

  int code;
  Array arrays[2] = {};  // Its other arguments, in order.
};

// Runs the links on `count` elements of the arrays. They are any number of kPrefetchToWrite, then
// of kPrefetch, a kLoad, and others up to a kLastStore or a kLastAddTo.
using ChainFunction = void (*)(const Link* links, const void* const* arrays, int64_t count);
// For the selected instruction set.
template <typename Real = float>
ChainFunction GetChainFunction();
template <>
ChainFunction GetChainFunction<float>();
template <>
ChainFunction GetChainFunction<double>();

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_ELEMENTWISE_H_
