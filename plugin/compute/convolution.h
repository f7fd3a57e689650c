// Convolution and its gradients, as matrix products that read the images where they lie.
// Filters are [depth, height, width, a group's input channels, `features`].

#ifndef TENON_PLUGIN_COMPUTE_CONVOLUTION_H_
#define TENON_PLUGIN_COMPUTE_CONVOLUTION_H_

#include <cstdint>

#include "plugin/compute/axis.h"
#include "plugin/compute/epilogue.h"
#include "plugin/compute/window.h"
#include "plugin/compute/workers.h"

namespace tenon {

// The filter as the right side of the product.
inline Matrix FilterMatrix(const Window& window, const float* filter, int64_t features) {
  return Matrix::RowMajor(filter, window.taps() * window.channels / window.groups, features);
}

// Directly; winograd.h has the other way. `packed_filter` is null or, for one group, what Pack
// made of `filter`.
void Convolve(const Workers& workers, const Window& window, const float* input,
              const Matrix& filter, const float* packed_filter, const Epilogue& epilogue,
              float* output);

// The filter must be finite: it is multiplied by padding that stock's algorithm never forms.
void ConvolutionInputGradient(const Workers& workers, const Window& window, const float* filter,
                              const float* output_gradient, int64_t features,
                              float* input_gradient);

void ConvolutionFilterGradient(const Workers& workers, const Window& window, const float* input,
                               const float* output_gradient, int64_t features,
                               float* filter_gradient);

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_CONVOLUTION_H_
