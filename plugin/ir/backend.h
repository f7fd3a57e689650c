// What one run of a region needs from TensorFlow. tensorflow/backend.cc provides it, and
// ir/testing.h has a stand-in.

#ifndef TENON_PLUGIN_IR_BACKEND_H_
#define TENON_PLUGIN_IR_BACKEND_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "plugin/compute/workers.h"
#include "plugin/ir/graph.h"
#include "plugin/trace/step_label.h"

namespace tenon {

// A resource variable that has a value.
class Variable {
 public:
  virtual ~Variable() = default;

  // Takes the lock by itself. While the snapshot lives, writers move the variable to a new buffer.
  // The exception is a variable that `is_sparse`: scatters have written it, and go on in place.
  virtual TensorPtr Snapshot(bool& is_sparse) = 0;
  // Equal for two objects of one variable. Several are locked in the order of these.
  virtual const void* identity() const = 0;

  // Asks the cache for what an update will touch, as of the last snapshot. It needs no lock.
  virtual void Prefetch() const {}

  virtual void Lock() = 0;
  virtual void Unlock() = 0;
  // These need the lock.
  virtual TensorPtr Get() = 0;
  virtual bool IsExclusive() = 0;
  virtual void Set(const Tensor& value) = 0;
};

// A TensorList, apart from its items.
struct ListType {
  DType element_type;
  std::optional<Shape> element_shape;  // An unknown size is -1.
  int64_t most_items = -1;
};

class Backend : public Machine {
 public:
  enum class HostRun {
    kStep,      // Watched like any op.
    kFallback,  // In place of the tuned step that is being watched.
    kFolding,   // While planning: unwatched, and an error is not reported.
  };

  struct KnownInput {
    std::optional<Shape> shape;
    TensorPtr value;                      // Or null.
    std::optional<Shape> variable_shape;  // Of a variable's handle.
  };

  // What TensorFlow's shape function knows of the shape of each output.
  virtual std::vector<std::optional<Shape>> InferShapes(const ir::Node& node,
                                                        const std::vector<KnownInput>& inputs) = 0;
  // Runs TensorFlow's kernel, which may take the inputs over, and returns whether it succeeded. An
  // output that the kernel does not set is null.
  virtual bool RunHost(const ir::Node& node, std::vector<TensorPtr>& inputs,
                       std::vector<TensorPtr>& outputs, HostRun how) = 0;

  // On failure, returns null and fails the op.
  virtual TensorPtr NewTensor(DType type, const Shape& shape) = 0;
  // For a small tensor that a plan keeps, and so `is_constant`. It does not fail.
  virtual TensorPtr NewConstant(DType type, const Shape& shape) = 0;
  // Shares the memory from element `offset` on, which must be a multiple of kAlignment bytes.
  virtual TensorPtr ViewOf(const Tensor& tensor, int64_t offset, const Shape& shape) = 0;
  // A null item is one that was never set.
  virtual TensorPtr NewList(const ListType& type, const std::vector<TensorPtr>& items) = 0;
  // Returns null unless the handle is that of a variable with a value.
  virtual std::shared_ptr<Variable> FindVariable(const Tensor& handle) = 0;

  // Like Allocate, for memory that outlives the run and may be freed by any thread. Failing to get
  // it does not fail the op.
  virtual Scratch AllocateLasting(int64_t floats) = 0;
  virtual int64_t memory_capacity() const = 0;
  virtual int threads() const = 0;

  // Whether Watch has anything to do, and whether each buffer should have guards of its own.
  virtual bool is_watched() const = 0;
  virtual bool is_checked() const = 0;
  // Calls `step` in sight of any trace, profile or checked mode. Thread-safe.
  virtual void Watch(const StepLabel& label, const std::function<void()>& step) = 0;

  virtual void Fail(const ir::Node& node, const std::string& message) = 0;
  virtual bool is_out_of_memory() const = 0;
  // Also true once the call has been cancelled. Thread-safe.
  virtual bool failed() = 0;

  static constexpr int64_t kAlignment = 64;  // TensorFlow's kernels count on it.
};

}  // namespace tenon

#endif  // TENON_PLUGIN_IR_BACKEND_H_
