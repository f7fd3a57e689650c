// Someone else's op library, whose one kernel is for the CPU and reads a variable.

#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/framework/resource_var.h"

namespace {

namespace tf = ::tensorflow;

class VariableSum : public tf::OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* context) override {
    tf::core::RefCountPtr<tf::Var> variable;
    OP_REQUIRES_OK(
        context,
        tf::LookupResource(context, context->input(0).scalar<tf::ResourceHandle>()(), &variable));
    tf::Tensor* sum = nullptr;
    OP_REQUIRES_OK(context, context->allocate_output(0, {}, &sum));
    sum->scalar<float>() = variable->tensor()->flat<float>().sum();
  }
};

REGISTER_OP("ExampleVariableSum")
    .Input("variable: resource")
    .Output("sum: float")
    .SetShapeFn(tf::shape_inference::ScalarShape);
REGISTER_KERNEL_BUILDER(Name("ExampleVariableSum").Device(tf::DEVICE_CPU), VariableSum);

}  // namespace
