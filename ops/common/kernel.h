// What the kernels of Tenon's ops share.

#ifndef TENON_OPS_COMMON_KERNEL_H_
#define TENON_OPS_COMMON_KERNEL_H_

#include "absl/status/statusor.h"
#include "tensorflow/core/framework/op_kernel.h"

// Registers a kernel for the CPU and for the device, whose memory is the host's. What follows the
// class narrows the registration, as in `.TypeConstraint<float>("T")`.
#define TENON_REGISTER_KERNEL(op, Class, ...)                         \
  REGISTER_KERNEL_BUILDER(Name(op).Device("CPU") __VA_ARGS__, Class); \
  REGISTER_KERNEL_BUILDER(Name(op).Device("TENON") __VA_ARGS__, Class)

namespace tenon {

namespace tf = ::tensorflow;

// A kernel that returns its error, so that it cannot carry on after one.
class StatusKernel : public tf::OpKernel {
 public:
  using OpKernel::OpKernel;
  void Compute(tf::OpKernelContext* context) final { OP_REQUIRES_OK(context, Run(*context)); }

 private:
  virtual absl::Status Run(tf::OpKernelContext& context) = 0;
};

// allocate_output fills in a Tensor**, and allocate_temp writes through a Tensor*. Declaring
// `Tensor* t` for both compiles, and crashes in the second. These two take no pointer at all.
inline absl::StatusOr<tf::Tensor> AllocateTemp(tf::OpKernelContext& context, tf::DataType dtype,
                                               const tf::TensorShape& shape) {
  tf::Tensor tensor;
  TF_RETURN_IF_ERROR(context.allocate_temp(dtype, shape, &tensor));
  return tensor;
}

// The result shares its buffer with the output.
inline absl::StatusOr<tf::Tensor> AllocateOutput(tf::OpKernelContext& context, int index,
                                                 const tf::TensorShape& shape) {
  tf::Tensor* tensor = nullptr;
  TF_RETURN_IF_ERROR(context.allocate_output(index, shape, &tensor));
  return *tensor;
}

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

}  // namespace tenon

#endif  // TENON_OPS_COMMON_KERNEL_H_
