#include "ops/cudnn/descriptors.h"

#include <cstdio>

namespace tenon::cudnn {
namespace {

// A destructor has nobody to return an error to, and the op's result is not affected.
void Report(const Status& status) {
  if (!status.ok()) std::fprintf(stderr, "tenon: %s\n", status.message.c_str());
}

template <typename Descriptor>
Status Create(const Function<Descriptor**>& create, Owned<Descriptor>& owner) {
  Descriptor* descriptor = nullptr;
  TENON_CUDNN_TRY(create(&descriptor));
  owner.reset(descriptor);
  return {};
}

}  // namespace

void Destroy::operator()(TensorDescriptor* descriptor) const {
  Report(Cudnn().cudnnDestroyTensorDescriptor(descriptor));
}

void Destroy::operator()(FilterDescriptor* descriptor) const {
  Report(Cudnn().cudnnDestroyFilterDescriptor(descriptor));
}

void Destroy::operator()(ConvolutionDescriptor* descriptor) const {
  Report(Cudnn().cudnnDestroyConvolutionDescriptor(descriptor));
}

View Corner(const Shape& sizes, const Shape& whole) {
  const auto [n, h, w, c] = whole;
  return {sizes, {h * w * c, w * c, c, 1}};
}

View ChannelsFirst(const Shape& sizes) {
  const auto [n, h, w, c] = sizes;
  return {sizes, {c * h * w, w, 1, h * w}};
}

Status Describe(const View& view, Owned<TensorDescriptor>& descriptor) {
  TENON_CUDNN_TRY(Create(Cudnn().cudnnCreateTensorDescriptor, descriptor));
  // cuDNN lists the axes as NCHW, whatever their order in memory.
  const auto& [sizes, strides] = view;
  return Cudnn().cudnnSetTensor4dDescriptorEx(descriptor.get(), DataType::kFloat, sizes[0],
                                              sizes[3], sizes[1], sizes[2], strides[0], strides[3],
                                              strides[1], strides[2]);
}

Status Describe(const Geometry& geometry, Math math, Descriptors& descriptors) {
  const Api& api = Cudnn();
  const Axis &rows = geometry.rows, &columns = geometry.columns;
  auto& [x, y, filters, convolution] = descriptors;
  TENON_CUDNN_TRY(Describe(ChannelsLast(geometry.extended_x()), x));
  TENON_CUDNN_TRY(Describe(ChannelsLast(geometry.y()), y));

  TENON_CUDNN_TRY(Create(api.cudnnCreateFilterDescriptor, filters));
  TENON_CUDNN_TRY(api.cudnnSetFilter4dDescriptor(filters.get(), DataType::kFloat, Format::kNhwc,
                                                 geometry.out_channels, geometry.in_channels,
                                                 rows.window, columns.window));

  // What TensorFlow calls a convolution does not flip the filters.
  TENON_CUDNN_TRY(Create(api.cudnnCreateConvolutionDescriptor, convolution));
  TENON_CUDNN_TRY(api.cudnnSetConvolution2dDescriptor(
      convolution.get(), rows.pad, columns.pad, rows.stride, columns.stride, /*dilation_h=*/1,
      /*dilation_w=*/1, Mode::kCrossCorrelation, DataType::kFloat));
  TENON_CUDNN_TRY(api.cudnnSetConvolutionMathType(convolution.get(), math));

  int n = 0, c = 0, h = 0, w = 0;
  TENON_CUDNN_TRY(api.cudnnGetConvolution2dForwardOutputDim(convolution.get(), x.get(),
                                                            filters.get(), &n, &c, &h, &w));
  if (Shape{n, h, w, c} == geometry.y()) return {};
  return {Code::kInternal, "cudnnGetConvolution2dForwardOutputDim disagrees with the op's shape"};
}

}  // namespace tenon::cudnn
