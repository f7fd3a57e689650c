// Runs the ops that the graph optimizer makes: a fusion::Program, perhaps after a head.

#ifndef TENON_PLUGIN_KERNELS_FUSED_H_
#define TENON_PLUGIN_KERNELS_FUSED_H_

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "plugin/compute/fusion/plan.h"
#include "plugin/kernels/kernel.h"

namespace tenon {

// What a fused op needs beyond a Context. Its variables are locked throughout.
class FusedContext : public virtual Context {
 public:
  // For a variable, input() gives its value and this the first input that refers to it too.
  virtual int FirstAlias(int index) const = 0;
  // Returns the buffer that the variable will have once the op has succeeded, or null as Output
  // does. It is the present one if `in_place` and nothing else refers to that.
  virtual float* NextVariableBuffer(int index, const Shape& shape, bool in_place) = 0;

  // Set an output to share memory, under another shape.
  virtual void ViewInput(int output, int input, const Shape& shape) = 0;
  virtual void ViewOutput(int output, int source, const Shape& shape) = 0;
  virtual void IntegerOutput(int output, const Shape& shape,
                             const std::vector<int64_t>& values) = 0;

  // Runs TensorFlow's CPU kernel for the head, and returns its result unless it failed.
  virtual std::optional<Input> RunHeadOnHost() = 0;
  virtual void ViewHostHead(int output, const Shape& shape) = 0;

  virtual void Reject(const std::string& reason) = 0;  // With an InvalidArgumentError.
  virtual bool failed() const = 0;
};

class FusedKernel {
 public:
  using Types = std::vector<fusion::Argument::Type>;

  // The op's first `head_inputs` inputs are the head's, and the rest the program's other inputs.
  FusedKernel(fusion::Program program, std::unique_ptr<Kernel> head, int head_inputs, Types inputs,
              Types outputs);

  void Compute(FusedContext& context) const;

 private:
  class Run;
  struct Planned;

  std::shared_ptr<const Planned> PlanFor(std::vector<fusion::Argument> arguments,
                                         int64_t columns) const;

  const fusion::Program program_;
  const std::unique_ptr<Kernel> head_;
  const int head_inputs_;
  const Types input_types_, output_types_;  // The op's.
  mutable std::mutex mutex_;
  mutable std::vector<std::shared_ptr<const Planned>> plans_;  // The most recently used first.
};

}  // namespace tenon

#endif  // TENON_PLUGIN_KERNELS_FUSED_H_
