// Element-wise functions over short arrays: the instructions of a fused loop.

#ifndef TENON_PLUGIN_COMPUTE_ELEMENTWISE_H_
#define TENON_PLUGIN_COMPUTE_ELEMENTWISE_H_

#include <cstdint>
#include <string_view>
#include <vector>

namespace tenon {

// Sets `result`, which may be one of the arguments, to a function of up to three arrays. If bit i
// of `repeats` is set, argument i is one value that fills a vector and stands for every element.
using ElementFunction = void (*)(const float* a, const float* b, const float* c, unsigned repeats,
                                 int64_t count, float* result);

// One row of the table in elementwise.cc. Booleans are 0 and 1.
struct Elementwise {
  enum Shapes { kBroadcast, kEqual };

  // Returns null for an unknown name. The row is that of the selected instruction set.
  static const Elementwise* Find(std::string_view name);
  // Those of TensorFlow's ops.
  static std::vector<std::string_view> Names();

  std::string_view name;  // Of the TensorFlow op that it equals.
  int arity;
  int cost;  // Roughly, in additions.
  Shapes shapes;
  ElementFunction function;
};

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_ELEMENTWISE_H_
