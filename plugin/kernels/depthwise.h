// Depthwise steps, which also serve a convolution whose groups have one channel each. The filter is
// [taps..., channels, features / channels] for the one, and the same in memory for the other.

#ifndef TENON_PLUGIN_KERNELS_DEPTHWISE_H_
#define TENON_PLUGIN_KERNELS_DEPTHWISE_H_

#include "plugin/compute/window.h"
#include "plugin/kernels/kernel.h"

namespace tenon::kernels {

// The inputs are in the order of TensorFlow's ops. A gradient that `may_decline` does so where
// padding would meet an infinity.
Step DepthwiseStep(Window window, int64_t features);
Step DepthwiseInputGradientStep(const Window& window, int64_t features, bool may_decline);
Step DepthwiseFilterGradientStep(const Window& window, const Shape& filter, bool may_decline);

}  // namespace tenon::kernels

#endif  // TENON_PLUGIN_KERNELS_DEPTHWISE_H_
