// Conv2D: each image's patches are gathered into scratch memory, then multiplied by the filter.

#include <algorithm>
#include <cstdint>

#include "examples/minimal_device/kernel.h"

namespace mini {
namespace {

Status Invalid(const std::string& why) { return {TF_INVALID_ARGUMENT, "MINI: Conv2D " + why}; }

Status GetString(TF_OpKernelConstruction* construction, const char* name, std::string& value) {
  int32_t length, bytes;
  MINI_RETURN_IF_ERROR(
      Call(TF_OpKernelConstruction_GetAttrSize, construction, name, &length, &bytes));
  value.resize(bytes);
  return Call(TF_OpKernelConstruction_GetAttrString, construction, name, value.data(), bytes);
}

Status GetList(TF_OpKernelConstruction* construction, const char* name,
               std::vector<int32_t>& values) {
  int32_t length, bytes;
  MINI_RETURN_IF_ERROR(
      Call(TF_OpKernelConstruction_GetAttrSize, construction, name, &length, &bytes));
  values.resize(length);
  return Call(TF_OpKernelConstruction_GetAttrInt32List, construction, name, values.data(), length);
}

// The C API aborts on a shape whose size overflows.
Status CheckSize(const Shape& shape) {
  double elements = 1;
  for (const int64_t size : shape) elements *= std::max<int64_t>(size, 1);
  if (elements < 0x1p60) return {};
  return {TF_RESOURCE_EXHAUSTED, "MINI: Conv2D needs a tensor that is too large"};
}

Status AllocateOutput(TF_OpKernelContext* context, const Shape& shape, Tensor& output) {
  MINI_RETURN_IF_ERROR(CheckSize(shape));
  size_t bytes = sizeof(float);
  for (const int64_t size : shape) bytes *= size;
  return Call([&](TF_Status* status) {
    output.reset(
        TF_AllocateOutput(context, 0, TF_FLOAT, shape.data(), shape.size(), bytes, status));
  });
}

Status AllocateScratch(TF_OpKernelContext* context, const Shape& shape, Tensor& scratch) {
  MINI_RETURN_IF_ERROR(CheckSize(shape));
  TF_AllocatorAttributes where = {TF_ALLOCATOR_ATTRIBUTES_STRUCT_SIZE, /*on_host=*/false};
  return Call([&](TF_Status* status) {
    scratch.reset(TF_AllocateTemp(context, TF_FLOAT, shape.data(), shape.size(), &where, status));
  });
}

class Conv2D {
 public:
  static constexpr const char* kOp = "Conv2D";

  Status Init(TF_OpKernelConstruction* construction) {
    std::string format;
    MINI_RETURN_IF_ERROR(GetString(construction, "data_format", format));
    MINI_RETURN_IF_ERROR(GetString(construction, "padding", padding_));
    MINI_RETURN_IF_ERROR(GetList(construction, "strides", strides_));
    MINI_RETURN_IF_ERROR(GetList(construction, "dilations", dilations_));
    MINI_RETURN_IF_ERROR(GetList(construction, "explicit_paddings", pads_));
    if (format != "NHWC") return {TF_UNIMPLEMENTED, "MINI: Conv2D supports only NHWC"};
    for (const auto& steps : {strides_, dilations_}) {
      if (steps.size() != 4 || steps[0] != 1 || steps[1] < 1 || steps[2] < 1 || steps[3] != 1) {
        return Invalid("needs strides and dilations [1, h, w, 1] with h and w positive");
      }
    }
    if (padding_ != "EXPLICIT" && pads_.empty()) {
      pads_.resize(8);
    } else if (padding_ != "EXPLICIT" || pads_.size() != 8 || pads_[0] || pads_[1] || pads_[6] ||
               pads_[7] || *std::min_element(pads_.begin(), pads_.end()) < 0) {
      return Invalid("takes explicit_paddings only with EXPLICIT: 8, none negative, on h and w");
    }
    return {};
  }

  Status Compute(TF_OpKernelContext* context) const {
    driver::Launch launch;
    Tensor input, filter, output, patches;
    MINI_RETURN_IF_ERROR(GetLaunch(context, kOp, launch));
    MINI_RETURN_IF_ERROR(GetInput(context, 0, input));
    MINI_RETURN_IF_ERROR(GetInput(context, 1, filter));
    const Shape in = ShapeOf(input), taps = ShapeOf(filter);
    if (in.size() != 4 || taps.size() != 4) return Invalid("needs an input and a filter of rank 4");
    if (TF_TensorElementCount(filter.get()) == 0) return Invalid("needs a filter with elements");
    if (in[3] != taps[2]) return Invalid("needs the input's depth in the filter; it has no groups");
    driver::Axis rows, columns;
    MINI_RETURN_IF_ERROR(PlanAxis(1, in[1], taps[0], rows));
    MINI_RETURN_IF_ERROR(PlanAxis(2, in[2], taps[1], columns));
    const int64_t batch = in[0], channels = in[3], filters = taps[3];
    MINI_RETURN_IF_ERROR(
        AllocateOutput(context, {batch, rows.output, columns.output, filters}, output));
    if (TF_TensorElementCount(output.get()) == 0) return {};

    // The stream runs in order, so all the images can share the scratch. Our reference ends on
    // return, with the work still queued: driver::Free keeps the memory until that has run.
    const int64_t positions = rows.output * columns.output, depth = taps[0] * taps[1] * channels;
    MINI_RETURN_IF_ERROR(AllocateScratch(context, {positions, depth}, patches));
    for (int64_t image = 0; image < batch; ++image) {
      driver::GatherPatches(launch, Floats(patches),
                            Floats(input) + image * in[1] * in[2] * channels, rows, columns,
                            channels);
      driver::MatMul(launch, Floats(output) + image * positions * filters, Floats(patches),
                     Floats(filter), positions, depth, filters);
    }
    return {};
  }

 private:
  Status PlanAxis(int dimension, int64_t input, int64_t window, driver::Axis& axis) const {
    if (input > INT32_MAX) return Invalid("needs a height and a width below 2^31");
    const int64_t stride = strides_[dimension], dilation = dilations_[dimension];
    const int64_t span = (window - 1) * dilation + 1;
    int64_t before = pads_[2 * dimension], output;
    if (padding_ == "SAME") {
      output = (input + stride - 1) / stride;
      before = std::max<int64_t>((output - 1) * stride + span - input, 0) / 2;
    } else {
      output = (before + input + pads_[2 * dimension + 1] - span + stride) / stride;
    }
    if (output < 0) return Invalid("has a filter that is larger than its input");
    axis = {input, window, stride, dilation, before, output};
    return {};
  }

  std::string padding_;
  std::vector<int32_t> strides_, dilations_, pads_;
};

}  // namespace

void RegisterConv2D() { Register<Conv2D>("T"); }

}  // namespace mini
