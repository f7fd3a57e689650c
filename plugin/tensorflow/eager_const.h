// The op through which Python's values become eager tensors. Only kernels.cc includes this.

#ifndef TENON_PLUGIN_TENSORFLOW_EAGER_CONST_H_
#define TENON_PLUGIN_TENSORFLOW_EAGER_CONST_H_

#include "plugin/tensorflow/kernels.h"
#include "plugin/tensorflow/tensors.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tenon {

// `tf.constant` converts a NumPy array from a private copy, which TensorFlow calls borrowed if it
// happens to be well aligned. Nobody else can write to that, so its result owns it here, and may be
// cached. Other conversions do borrow the user's array.
class EagerConstOp : public tf::OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor& input = context->input(0);
    if (!converting_private_copy || !IsBorrowed(input)) return context->set_output(0, input);
    context->set_output(0, tf::Tensor(input.dtype(), input.shape(),
                                      tf::core::RefCountPtr<tf::TensorBuffer>(new Owner(input))));
  }

  bool IsExpensive() override { return false; }

 private:
  class Owner : public tf::TensorBuffer {
   public:
    explicit Owner(const tf::Tensor& tensor) : TensorBuffer(tensor.data()), tensor_(tensor) {}

    size_t size() const override { return tensor_.TotalBytes(); }
    tf::TensorBuffer* root_buffer() override { return this; }
    void FillAllocationDescription(tf::AllocationDescription* description) const override {
      tf::DMAHelper::buffer(&tensor_)->FillAllocationDescription(description);
    }

   private:
    const tf::Tensor tensor_;
  };
};

}  // namespace tenon

#endif  // TENON_PLUGIN_TENSORFLOW_EAGER_CONST_H_
