// The stack that stands for all of a loop's accumulators. Only adapter.cc includes this.

#ifndef TENON_PLUGIN_KERNELS_STACK_OPS_H_
#define TENON_PLUGIN_KERNELS_STACK_OPS_H_

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "plugin/trace/trace.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/variant.h"
#include "tensorflow/core/framework/variant_encode_decode.h"

namespace tenon {

// A value, which shares its levels with the stacks that it was made from. It never leaves its
// graph or its device, so it has no encoding.
struct Stack {
  struct Level : tensorflow::core::RefCounted {
    // A destructor that called the next one would overflow the thread's stack on a long sequence.
    ~Level() override {
      while (below && below->RefCountIsOne()) {
        auto next = std::move(below->below);
        below = std::move(next);
      }
    }

    std::vector<tensorflow::Tensor> tensors;
    tensorflow::core::RefCountPtr<Level> below;
  };

  explicit Stack(const tensorflow::core::RefCountPtr<Level>& top = nullptr)
      : top(top.GetNewRef()) {}
  Stack(const Stack& other) : Stack(other.top) {}
  Stack& operator=(const Stack& other) { return top = other.top.GetNewRef(), *this; }

  // The empty list that a loop starts with counts as an empty stack.
  static const Level* TopOf(const tensorflow::Tensor& input) {
    if (input.dtype() != tensorflow::DT_VARIANT || input.NumElements() != 1) return nullptr;
    const Stack* stack = input.flat<tensorflow::Variant>()(0).get<Stack>();
    return stack ? stack->top.get() : nullptr;
  }

  void SetAsOutput(tensorflow::OpKernelContext& context) const {
    tensorflow::Tensor output(tensorflow::cpu_allocator(), tensorflow::DT_VARIANT, {});
    output.scalar<tensorflow::Variant>()() = *this;
    context.set_output(0, std::move(output));
  }

  std::string TypeName() const { return "tenon::Stack"; }
  void Encode(tensorflow::VariantTensorData*) const {}
  bool Decode(const tensorflow::VariantTensorData&) { return false; }

  tensorflow::core::RefCountPtr<Level> top;
};

// (stack, tensors...) -> stack
class PushOp : public tensorflow::OpKernel {
 public:
  explicit PushOp(tensorflow::OpKernelConstruction* construction) : OpKernel(construction) {
    OP_REQUIRES(construction, output_types() == tensorflow::DataTypeVector{tensorflow::DT_VARIANT},
                absl::InvalidArgumentError("Malformed push " + name()));
  }

  void Compute(tensorflow::OpKernelContext* context) override {
    trace::SetRoute(trace::Route::kTuned);
    Stack stack;
    stack.top.reset(new Stack::Level);
    if (const Stack::Level* below = Stack::TopOf(context->input(0))) {
      below->Ref();
      stack.top->below.reset(const_cast<Stack::Level*>(below));
    }
    stack.top->tensors.reserve(num_inputs() - 1);
    for (int i = 1; i < num_inputs(); ++i) stack.top->tensors.push_back(context->input(i));
    stack.SetAsOutput(*context);
  }

  bool IsExpensive() override { return false; }
};

// stack -> (stack, tensors...)
class PopOp : public tensorflow::OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(tensorflow::OpKernelContext* context) override {
    trace::SetRoute(trace::Route::kTuned);
    const Stack::Level* top = Stack::TopOf(context->input(0));
    OP_REQUIRES(context, top, absl::InvalidArgumentError("Trying to pop from an empty list."));
    OP_REQUIRES(context, static_cast<int>(top->tensors.size()) + 1 == num_outputs(),
                absl::InvalidArgumentError("Malformed pop " + name()));
    Stack(top->below).SetAsOutput(*context);
    for (int i = 1; i < num_outputs(); ++i) context->set_output(i, top->tensors[i - 1]);
  }

  bool IsExpensive() override { return false; }
};

}  // namespace tenon

#endif  // TENON_PLUGIN_KERNELS_STACK_OPS_H_
