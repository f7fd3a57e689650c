// Someone else's op library, whose kernels are for the CPU alone.

#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/device_attributes.pb.h"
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

// Writes the variable where it lies, later and on another thread.
class DoubleVariableLater : public tf::AsyncOpKernel {
 public:
  using AsyncOpKernel::AsyncOpKernel;

  void ComputeAsync(tf::OpKernelContext* context, DoneCallback done) override {
    context->env()->SchedClosure([context, done] {
      tf::core::RefCountPtr<tf::Var> variable;
      OP_REQUIRES_OK_ASYNC(
          context,
          tf::LookupResource(context, context->input(0).scalar<tf::ResourceHandle>()(), &variable),
          done);
      variable->tensor()->flat<float>() = variable->tensor()->flat<float>() * 2.f;
      done();
    });
  }
};

class DoubleInput : public tf::OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* context) override {
    tf::Tensor input = context->input(0);
    input.flat<float>() = input.flat<float>() * 2.f;
  }
};

class IsOnCpu : public tf::OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* context) override {
    context->set_output(0, tf::Tensor(context->device()->attributes().device_type() == "CPU"));
  }
};

REGISTER_OP("ExampleDoubleVariableLater").Input("variable: resource");
REGISTER_KERNEL_BUILDER(Name("ExampleDoubleVariableLater").Device(tf::DEVICE_CPU),
                        DoubleVariableLater);
REGISTER_OP("ExampleDoubleInput").Input("x: float").SetIsStateful();
REGISTER_KERNEL_BUILDER(Name("ExampleDoubleInput").Device(tf::DEVICE_CPU), DoubleInput);
REGISTER_OP("ExampleIsOnCpu").Output("answer: bool").SetIsStateful();
REGISTER_KERNEL_BUILDER(Name("ExampleIsOnCpu").Device(tf::DEVICE_CPU), IsOnCpu);
REGISTER_OP("ExampleVariableSum")
    .Input("variable: resource")
    .Output("sum: float")
    .SetShapeFn(tf::shape_inference::ScalarShape);
REGISTER_KERNEL_BUILDER(Name("ExampleVariableSum").Device(tf::DEVICE_CPU), VariableSum);

}  // namespace
