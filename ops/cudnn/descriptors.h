// cuDNN's descriptors, each freed by its owner. They live on the host and need no GPU. cuDNN reads
// them while it queues work, so they may go before that work has run.

#ifndef TENON_OPS_CUDNN_DESCRIPTORS_H_
#define TENON_OPS_CUDNN_DESCRIPTORS_H_

#include <memory>

#include "ops/cudnn/api.h"
#include "ops/cudnn/geometry.h"
#include "ops/cudnn/status.h"

namespace tenon::cudnn {

struct Destroy {
  void operator()(TensorDescriptor* descriptor) const;
  void operator()(FilterDescriptor* descriptor) const;
  void operator()(ConvolutionDescriptor* descriptor) const;
};

template <typename Descriptor>
using Owned = std::unique_ptr<Descriptor, Destroy>;

// Float32 values with NHWC sizes, and the distance between neighbours along each of those axes.
struct View {
  Shape sizes, strides;
};

// The first `sizes` of a dense NHWC tensor of shape `whole`.
View Corner(const Shape& sizes, const Shape& whole);
inline View ChannelsLast(const Shape& sizes) { return Corner(sizes, sizes); }
View ChannelsFirst(const Shape& sizes);

Status Describe(const View& view, Owned<TensorDescriptor>& descriptor);

// A convolution as cuDNN sees it: `x` is the extended one, and `filters` are OHWI.
struct Descriptors {
  Owned<TensorDescriptor> x, y;
  Owned<FilterDescriptor> filters;
  Owned<ConvolutionDescriptor> convolution;
};

// `x` must not be empty. Fails if cuDNN expects another output than the geometry has.
Status Describe(const Geometry& geometry, Math math, Descriptors& descriptors);

}  // namespace tenon::cudnn

#endif  // TENON_OPS_CUDNN_DESCRIPTORS_H_
