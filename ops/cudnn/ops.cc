// The convolution's three ops. Each one's gradients are the other two: see _ops/gradients.py in the
// Python package. Only GpuStream knows of TensorFlow's GPU device.

#include <algorithm>
#include <array>
#include <limits>
#include <string>
#include <vector>

#include "ops/common/kernel.h"
#include "ops/cudnn/convolution.h"
#include "ops/cudnn/geometry.h"
#include "plugin/settings/settings.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/shape_inference.h"
#include "tensorflow/core/util/determinism.h"
#include "tsl/platform/tensor_float_32_utils.h"
#include "xla/stream_executor/stream.h"

namespace tenon::cudnn {
namespace {

using tf::shape_inference::DimensionHandle;
using tf::shape_inference::InferenceContext;
using tf::shape_inference::ShapeHandle;

absl::Status ToAbsl(const Status& status) {
  return absl::Status(static_cast<absl::StatusCode>(status.code), status.message);
}

Status FromAbsl(const absl::Status& status) {
  return {static_cast<Code>(status.code()), std::string(status.message())};
}

// The op's compute stream. TensorFlow has made the GPU's CUDA context current for the kernel.
class GpuStream : public Stream {
 public:
  GpuStream(tf::OpKernelContext& context, stream_executor::Stream& stream)
      : context_(context), stream_(stream) {}

  const void* gpu() const override { return stream_.parent(); }
  void* native() const override { return stream_.platform_specific_handle().stream; }
  Status Wait() override { return FromAbsl(stream_.BlockHostUntilDone()); }

  // The memory returns to TensorFlow with this object, before the GPU has used it. That is safe on
  // the compute stream, and only there: whoever gets it next queues their work behind ours.
  Status Allocate(size_t bytes, bool optional, void*& address) override {
    tf::AllocationAttributes attributes;
    attributes.retry_on_failure = !optional;
    const int64_t size = std::min<size_t>(bytes, std::numeric_limits<int64_t>::max());
    tf::Tensor& tensor = temporaries_.emplace_back();
    TENON_CUDNN_TRY(
        FromAbsl(context_.allocate_temp(tf::DT_UINT8, {size}, &tensor, {}, attributes)));
    address = tensor.data();
    return {};
  }

 private:
  tf::OpKernelContext& context_;
  stream_executor::Stream& stream_;
  std::vector<tf::Tensor> temporaries_;
};

struct Attributes {
  std::array<int64_t, 2> strides;
  Padding padding;
};

template <typename Node>
absl::Status ReadAttributes(Node& node, Attributes& attributes) {
  std::vector<int64_t> strides;
  std::string padding;
  TF_RETURN_IF_ERROR(node.GetAttr("strides", &strides));
  TF_RETURN_IF_ERROR(node.GetAttr("padding", &padding));
  if (strides.size() != 2) return Invalid("strides must have 2 values, but has ", strides.size());
  attributes = {{strides[0], strides[1]}, padding == "SAME" ? Padding::kSame : Padding::kValid};
  return absl::OkStatus();
}

absl::StatusOr<Shape> ShapeOf(const char* name, const tf::Tensor& tensor) {
  if (tensor.dims() != 4) {
    return Invalid(name, " must have rank 4, but has shape ", tensor.shape().DebugString());
  }
  return Shape{tensor.dim_size(0), tensor.dim_size(1), tensor.dim_size(2), tensor.dim_size(3)};
}

template <Pass pass>
class ConvolutionOp : public StatusKernel {
 public:
  explicit ConvolutionOp(tf::OpKernelConstruction* construction) : StatusKernel(construction) {
    OP_REQUIRES_OK(construction, ReadAttributes(*construction, attributes_));
    static const bool synchronous = ChoiceSetting("TENON_CUDNN_SYNC", {"0", "1"}) == "1";
    synchronous_ = synchronous;
  }

 private:
  absl::Status Run(tf::OpKernelContext& context) override {
    // These two settings can change between the calls of one kernel.
    const Math math = tsl::tensor_float_32_execution_enabled() ? Math::kDefault : Math::kFma;
    TF_ASSIGN_OR_RETURN(const Geometry geometry, MeasureInputs(context));
    const Problem problem{pass, geometry, math, tf::OpDeterminismRequired()};
    const Shape shape = pass == Pass::kForward        ? geometry.y()
                        : pass == Pass::kBackwardData ? geometry.x()
                                                      : geometry.filters();
    TF_ASSIGN_OR_RETURN(const tf::Tensor result,
                        AllocateOutput(context, 0, tf::TensorShape(shape)));

    const tf::DeviceContext* device = context.op_device_context();
    if (!device || !device->stream()) return absl::FailedPreconditionError("the GPU has no stream");
    GpuStream stream(context, *device->stream());
    return ToAbsl(Convolve(stream, problem, context.input(0).data(), context.input(1).data(),
                           result.data(), synchronous_));
  }

  absl::StatusOr<Geometry> MeasureInputs(tf::OpKernelContext& context) const {
    const tf::Tensor *x_input, *filters_input;
    TF_RETURN_IF_ERROR(context.input("x", &x_input));
    TF_RETURN_IF_ERROR(context.input("filters", &filters_input));
    TF_ASSIGN_OR_RETURN(const Shape x, ShapeOf("x", *x_input));
    TF_ASSIGN_OR_RETURN(const Shape filters, ShapeOf("filters", *filters_input));
    Geometry geometry;
    TF_RETURN_IF_ERROR(
        ToAbsl(Measure(x, filters, attributes_.strides, attributes_.padding, geometry)));
    const tf::TensorShape y(geometry.y()), &gradient = context.input(1).shape();
    if (pass != Pass::kForward && gradient != y) {
      return Invalid("gradient must have the output's shape ", y.DebugString(), ", but has ",
                     gradient.DebugString());
    }
    return geometry;
  }

  Attributes attributes_;
  bool synchronous_ = false;
};

absl::Status InferOutput(InferenceContext* c) {
  Attributes attributes;
  TF_RETURN_IF_ERROR(ReadAttributes(*c, attributes));
  ShapeHandle x, filters;
  TF_RETURN_IF_ERROR(c->WithRank(c->input(0), 4, &x));
  TF_RETURN_IF_ERROR(c->WithRank(c->input(1), 4, &filters));
  DimensionHandle channels;
  if (!c->Merge(c->Dim(x, 3), c->Dim(filters, 2), &channels).ok()) {
    return Invalid("x has ", c->Value(c->Dim(x, 3)), " channels, but filters take ",
                   c->Value(c->Dim(filters, 2)));
  }
  std::vector sizes = {c->Dim(x, 0), c->UnknownDim(), c->UnknownDim(), c->Dim(filters, 3)};
  for (const int i : {0, 1}) {
    const int64_t input = c->Value(c->Dim(x, i + 1)), window = c->Value(c->Dim(filters, i));
    if (input < 0 || window < 0) continue;
    Axis axis;
    TF_RETURN_IF_ERROR(
        ToAbsl(MeasureAxis(input, window, attributes.strides[i], attributes.padding, axis)));
    sizes[i + 1] = c->MakeDim(axis.output);
  }
  c->set_output(0, c->MakeShape(sizes));
  return absl::OkStatus();
}

absl::Status InferLikeLastInput(InferenceContext* c) {
  ShapeHandle shape;
  TF_RETURN_IF_ERROR(c->WithRank(c->input(2), 4, &shape));
  c->set_output(0, shape);
  return absl::OkStatus();
}

}  // namespace

REGISTER_OP("TenonCudnnConv2D")
    .Input("x: float")
    .Input("filters: float")
    .Output("y: float")
    .Attr("strides: list(int)")
    .Attr("padding: {'SAME', 'VALID'}")
    .SetShapeFn(InferOutput);

// A gradient's op reads only the shape of its last input. Sizes in host memory fare badly in eager
// execution: an int64 is fetched by waiting for the stream, and of threads that pass an int32 from
// tf.shape at once, one now and then gets another's. Stock's Reshape shows the latter too.
REGISTER_OP("TenonCudnnConv2DBackpropInput")
    .Input("filters: float")
    .Input("gradient: float")
    .Input("x: float")
    .Output("for_x: float")
    .Attr("strides: list(int)")
    .Attr("padding: {'SAME', 'VALID'}")
    .SetShapeFn(InferLikeLastInput);

REGISTER_OP("TenonCudnnConv2DBackpropFilter")
    .Input("x: float")
    .Input("gradient: float")
    .Input("filters: float")
    .Output("for_filters: float")
    .Attr("strides: list(int)")
    .Attr("padding: {'SAME', 'VALID'}")
    .SetShapeFn(InferLikeLastInput);

REGISTER_KERNEL_BUILDER(Name("TenonCudnnConv2D").Device("GPU"), ConvolutionOp<Pass::kForward>);
REGISTER_KERNEL_BUILDER(Name("TenonCudnnConv2DBackpropInput").Device("GPU"),
                        ConvolutionOp<Pass::kBackwardData>);
REGISTER_KERNEL_BUILDER(Name("TenonCudnnConv2DBackpropFilter").Device("GPU"),
                        ConvolutionOp<Pass::kBackwardFilter>);

}  // namespace tenon::cudnn
