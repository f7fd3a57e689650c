// Pools and their gradients. Every window must hold an input, and padding counts for nothing.

#ifndef TENON_PLUGIN_COMPUTE_POOL_H_
#define TENON_PLUGIN_COMPUTE_POOL_H_

#include "plugin/compute/window.h"
#include "plugin/compute/workers.h"

namespace tenon {

// Passes over a NaN, as stock does on x86. Returns false if it met one, or an infinity.
bool MaxPool(const Workers& workers, const Window& window, const float* input, float* output);
// Changes such a result, of flat images, to what padding with zeros gives.
void IncludeZeroPadding(const Window& window, float* output);

// A window has fewer than 2^24 inputs. Its gradient goes to its winner: the first of the largest,
// or the very first if that is a NaN.
void MaxPoolGradient(const Workers& workers, const Window& window, const float* input,
                     const float* output_gradient, float* input_gradient);
// The same in two halves, so that the input need not be kept for the second. For each output,
// `winners` has the winner's number in its window, from 1 on, with the sign + if it is positive.
void FindWinners(const Workers& workers, const Window& window, const float* input, float* winners);
void RouteToWinners(const Workers& workers, const Window& window, const float* winners,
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
