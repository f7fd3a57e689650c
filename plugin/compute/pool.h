// Pools and their gradients. Every window must hold an input, and padding counts for nothing.

#ifndef TENON_PLUGIN_COMPUTE_POOL_H_
#define TENON_PLUGIN_COMPUTE_POOL_H_

#include "plugin/compute/window.h"
#include "plugin/compute/workers.h"

namespace tenon {

// These two return false, with the output void, if they met a NaN or an infinity: what a maximum
// makes of those depends on the order of its comparisons.
bool MaxPool(const Workers& workers, const Window& window, const float* input, float* output);
bool MaxPoolGradient(const Workers& workers, const Window& window, const float* input,
                     const float* output_gradient, float* input_gradient);
// Gives the gradient to every input within 1e-5 of the output, and not to the first largest alone.
void SharedMaxPoolGradient(const Workers& workers, const Window& window, const float* input,
                           const float* output, const float* output_gradient,
                           float* input_gradient);

void AveragePool(const Workers& workers, const Window& window, const float* input, float* output);
void AveragePoolGradient(const Workers& workers, const Window& window, const float* output_gradient,
                         float* input_gradient);

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_POOL_H_
