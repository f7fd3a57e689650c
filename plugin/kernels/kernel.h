// What a tuned kernel is written against. Nothing of TensorFlow is included, so a kernel compiles
// in a second, and once for all releases; adapter.cc is the other side.

#ifndef TENON_PLUGIN_KERNELS_KERNEL_H_
#define TENON_PLUGIN_KERNELS_KERNEL_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <numeric>
#include <string>
#include <vector>

#include "plugin/cache/weight_cache.h"
#include "plugin/compute/epilogue.h"
#include "plugin/compute/runtime.h"

namespace tenon {

using Shape = std::vector<int64_t>;

inline int64_t ElementCount(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

// A node's attributes. One that the op lacks reads as empty, 0 or false.
class Attributes {
 public:
  virtual ~Attributes() = default;
  virtual bool Bool(const char* name) const = 0;
  virtual int64_t Int(const char* name) const = 0;
  virtual std::string String(const char* name) const = 0;
  virtual std::vector<int64_t> Ints(const char* name) const = 0;
};

// A float32 input, aligned to no more than a float.
struct Input {
  int rank() const { return static_cast<int>(shape.size()); }
  int64_t size() const { return ElementCount(shape); }

  const float* data;
  Shape shape;
};

// Where a product or a convolution writes, and what it applies on the way.
struct Target {
  float* data;  // Null as from Context::Output.
  Epilogue epilogue;
};

// One run of a kernel.
class Context {
 public:
  virtual ~Context() = default;
  virtual const Runtime& runtime() const = 0;

  virtual int input_count() const = 0;
  virtual Input input(int index) const = 0;
  // The elements of an int16, int32 or int64 input, and its rank.
  virtual std::vector<int64_t> IntegerInput(int index) const = 0;
  virtual int InputRank(int index) const = 0;

  // Allocates an output, or takes over the buffer of one of the `reusable` inputs if nothing else
  // refers to it. Returns null if there is nothing to write: the output is empty, or the op failed.
  virtual float* Output(int index, const Shape& shape, const std::vector<int>& reusable = {}) = 0;

  // Output 0, for a kernel that can be the head of a fused op. Its rows have `columns` floats.
  // If it `can_add` to what the result holds, that may be the epilogue's residual, with no term
  // before it. The kernel may not decline after this.
  virtual Target Result(const Shape& shape, int64_t columns, bool can_add = false) = 0;

  // Whether the graph optimizer expects this input to be the same on the next run.
  virtual bool IsSteady(int index) const = 0;
  // Returns that packing of an input, kept from one run to the next, or null if the input is likely
  // to change or there is no room.
  virtual std::shared_ptr<const float[]> Cached(int index, const Packing& packing) = 0;
};

enum class Outcome {
  kDone,      // The outputs are set, or the op has failed.
  kDeclined,  // The inputs are untouched, and TensorFlow's CPU kernel is to run.
};

// Has a constructor that takes `const Attributes&`. TensorFlow's CPU kernel has validated them by
// then. A kernel declines whatever is unusual or wrong, so that errors are exactly stock's.
class Kernel {
 public:
  virtual ~Kernel() = default;
  // May run on several threads at once.
  virtual Outcome Compute(Context& context) const = 0;
};

using KernelFactory = std::unique_ptr<Kernel> (*)(const Attributes&);

// Returns null if the op has no tuned kernel.
KernelFactory FindTunedKernel(const std::string& op);
std::vector<std::string> TunedOps();

bool RegisterTunedKernel(std::initializer_list<const char*> ops, KernelFactory factory);

// Runs `Class` for the named ops when their result is float32.
#define TENON_KERNEL(Class, ...)                                                   \
  [[maybe_unused]] const bool k##Class##Registered = ::tenon::RegisterTunedKernel( \
      {__VA_ARGS__}, [](const Attributes& attributes) -> std::unique_ptr<Kernel> { \
        return std::make_unique<Class>(attributes);                                \
      })

}  // namespace tenon

#endif  // TENON_PLUGIN_KERNELS_KERNEL_H_
