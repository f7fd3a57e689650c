// What a tuned kernel is written against. It is prepared once for a node and its inputs' shapes,
// and from then on only runs. Nothing of TensorFlow is included, so a kernel compiles in a second,
// and once for all releases.

#ifndef TENON_PLUGIN_KERNELS_KERNEL_H_
#define TENON_PLUGIN_KERNELS_KERNEL_H_

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "plugin/compute/epilogue.h"
#include "plugin/compute/workers.h"
#include "plugin/ir/graph.h"

namespace tenon::kernels {

struct Banded;
struct ByteTable;
struct Contraction;

// Of one step, with the terms of its epilogue.
inline constexpr size_t kMostInputs = 32, kMostResults = 16;

// An input as Prepare sees it. Strides count elements, and are dense unless the kernel was
// registered with kAnyStrides.
struct Input {
  int rank() const { return static_cast<int>(shape.size()); }
  int64_t size() const { return ElementCount(shape); }

  DType type;
  Shape shape, strides;
  bool is_steady = false;  // Whether the next run is expected to bring the same values.
  bool is_sparse = false;  // Whether at least three quarters of it are zero, whatever the data.
};

// What Prepare is given.
struct Request {
  const ir::Node& node;
  std::vector<Input> inputs;
  // The elements of a small integer input, if they can be known before the step runs.
  std::function<std::optional<Shape>(int input)> integers;
  bool is_single_op = false;  // Whether it runs outside a region, as an eager op does.
  int threads = 1;
};

// What Run is given. Pointers are aligned to no more than their elements.
struct Call {
  template <typename T = float>
  const T* input(int index) const {
    return static_cast<const T*>(inputs[index]);
  }
  float* floats() const { return static_cast<float*>(output); }

  const Workers& workers;
  const void* const* inputs;
  void* output;
  const float* packed;  // What the step's packing made, or null.
  Epilogue epilogue;
  void* const* results;  // The output, and then any others.
};

// A layout of an input that the arithmetic reads best. It is made ahead if the input is steady, or
// is the same throughout a loop.
struct Packing {
  int input;
  std::string name;  // Differs between any two packings of one array.
  int64_t floats;
  std::function<Scratch(const Workers& workers, const float* input)> make;
  bool saves_little = false;  // See runtime/weight_cache.h.
};

struct Step;

// How a step runs on a slice of its images or rows, on one thread; see plan/slices.h. Other types
// count as the floats that their bytes would hold.
struct Sliceable {
  // By input, the floats that each image or row has there, or 0 if all of them share it.
  std::vector<int64_t> input_floats;
  int64_t weights = 0;  // The floats that each slice reads again, or with `sums` writes.
  bool sums = false;    // Whether the result is the sum of the slices', and not one after another.
  int64_t least = 1;    // A slice with fewer images or rows would be inefficient.
  int64_t count = 0;    // Of the images or rows, which are the outermost dimension.
  // Whether `least` rows leave time to fetch the weights from the third-level cache.
  bool streams_weights = false;
  // Returns the step for so many. It takes the packing that the whole step makes.
  std::function<Step(int64_t count)> prepare = nullptr;
};

struct Step {
  DType type = DType::kFloat32;
  Shape shape;  // Of the result, which has elements.

  // Returns false to decline on account of the values, and TensorFlow's kernel then runs instead.
  // It may be called from several threads at once, and takes any scratch from the workers.
  std::function<bool(const Call& call)> run;

  std::optional<Packing> packing;
  // If not 0, `run` applies the call's epilogue to rows of this many floats, but for what the
  // next three fields are about.
  int64_t epilogue_columns = 0;
  bool takes_addend = false;         // It applies the addend too, which may be the output itself.
  bool reports_finished = false;     // It calls on_finished.
  bool takes_pitch = false;          // It heeds the pitch, and never declines.
  bool overwrites_residual = false;  // The residual may be the output itself.
  int may_overwrite = -1;            // An input whose memory can be the output.

  // The op's other outputs, if it has any, and the place of this step's own among them all.
  struct Result {
    DType type;
    Shape shape;
  };
  std::vector<Result> others;
  size_t position = 0;

  // What the planner's rewrites need to know of it.
  std::shared_ptr<const Contraction> contraction;
  std::shared_ptr<const Banded> banded;
  std::shared_ptr<const Sliceable> sliceable;
  std::shared_ptr<const ByteTable> byte_table;
  bool is_softmax = false;
  bool routes_gradient = false;  // See pool.h.
  std::string name;              // In traces, unless it is named after its op.
  int64_t multiply_adds = 0;     // Of a matmul or convolution, done the direct way. For profiles.
};

inline std::optional<Step> StepOf(Shape shape, std::function<bool(const Call&)> run) {
  return Step{DType::kFloat32, std::move(shape), std::move(run)};
}

// Declines whatever is unusual or wrong, so that errors are exactly stock's. TensorFlow's CPU
// kernel has validated the attributes by then, and no input is empty.
using Prepare = std::optional<Step> (*)(const Request& request);

struct Kernel {
  enum Strides { kDense, kAnyStrides };

  Prepare prepare;
  Strides strides = kDense;
};

// Whether stock runs oneDNN's kernels in graphs, of which a few give other results than its own.
// It is set before any kernel is prepared.
inline bool stock_uses_onednn = false;

// Returns null if the op has no tuned kernel.
const Kernel* FindKernel(const std::string& op);
std::vector<std::string> KernelOps();
bool RegisterKernel(const char* op, Kernel kernel);

// Prepares with `function` for the types that plan/number_types.h names. Floats of 16 bits reach it
// as float32.
#define TENON_KERNEL(op, function, ...) TENON_KERNEL_ON_LINE(__LINE__, op, function, __VA_ARGS__)
#define TENON_KERNEL_ON_LINE(line, ...) TENON_KERNEL_NAMED(line, __VA_ARGS__)
#define TENON_KERNEL_NAMED(line, op, function, ...) \
  [[maybe_unused]] const bool kRegistered##line =   \
      ::tenon::kernels::RegisterKernel(op, {function, __VA_ARGS__})

}  // namespace tenon::kernels

#endif  // TENON_PLUGIN_KERNELS_KERNEL_H_
