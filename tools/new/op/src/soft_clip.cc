#include <cmath>

#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/shape_inference.h"

namespace my_project_ops {
namespace {

namespace tf = tensorflow;

// A process can hold only one op of a name, so each starts with the project's.
REGISTER_OP("MyProjectSoftClip")
    .Input("x: T")
    .Output("y: T")
    .Attr("T: {float, double}")
    .Attr("limit: float = 1.0")
    .SetShapeFn([](tf::shape_inference::InferenceContext* context) {
      context->set_output(0, context->input(0));
      return absl::OkStatus();
    });

template <typename T>
class SoftClipOp : public tf::OpKernel {
 public:
  explicit SoftClipOp(tf::OpKernelConstruction* construction) : OpKernel(construction) {
    OP_REQUIRES_OK(construction, construction->GetAttr("limit", &limit_));
    OP_REQUIRES(construction, limit_ > 0,
                absl::InvalidArgumentError(absl::StrCat("limit must be positive, not ", limit_)));
  }

  // Several threads may run this at once, so it changes no member.
  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor& input = context->input(0);
    tf::Tensor* output = nullptr;
    OP_REQUIRES_OK(context, context->allocate_output(0, input.shape(), &output));
    const auto x = input.flat<T>();
    auto y = output->flat<T>();
    for (int64_t i = 0; i < x.size(); ++i) {
      OP_REQUIRES(context, std::isfinite(x(i)),
                  absl::InvalidArgumentError(absl::StrCat("x is not finite at index ", i)));
      y(i) = x(i) / (1 + std::abs(x(i)) / limit_);
    }
  }

 private:
  float limit_ = 1;
};

REGISTER_KERNEL_BUILDER(Name("MyProjectSoftClip").Device(tf::DEVICE_CPU).TypeConstraint<float>("T"),
                        SoftClipOp<float>);
REGISTER_KERNEL_BUILDER(
    Name("MyProjectSoftClip").Device(tf::DEVICE_CPU).TypeConstraint<double>("T"),
    SoftClipOp<double>);

}  // namespace
}  // namespace my_project_ops
