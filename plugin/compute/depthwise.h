// Depthwise convolution, with one filter for each channel, and its gradients. Images are flat.
// The gradients skip padding, which differs from stock if it would meet an infinity.

#ifndef TENON_PLUGIN_COMPUTE_DEPTHWISE_H_
#define TENON_PLUGIN_COMPUTE_DEPTHWISE_H_

#include "plugin/compute/epilogue.h"
#include "plugin/compute/window.h"
#include "plugin/compute/workers.h"

namespace tenon {

void Depthwise(const Workers& workers, const Window& window, const float* input,
               const float* filter, const Epilogue& epilogue, float* output);

void DepthwiseInputGradient(const Workers& workers, const Window& window, const float* filter,
                            const float* output_gradient, float* input_gradient);

void DepthwiseFilterGradient(const Workers& workers, const Window& window, const float* input,
                             const float* output_gradient, float* filter_gradient);

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_DEPTHWISE_H_
