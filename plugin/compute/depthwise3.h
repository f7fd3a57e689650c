// Depthwise convolution with a 3 by 3 filter, whose nine vectors then stay in registers.
// depthwise.cc does the planning; each function here takes the rows [begin, end) of all images.

#ifndef TENON_PLUGIN_COMPUTE_DEPTHWISE3_H_
#define TENON_PLUGIN_COMPUTE_DEPTHWISE3_H_

#include <cstdint>

#include "plugin/compute/epilogue.h"
#include "plugin/compute/window.h"

namespace tenon::depthwise3 {

inline bool Suits(const Window& w) {
  return w.y.taps == 3 && w.x.taps == 3 && w.y.dilation == 1 && w.x.dilation == 1 &&
         w.x.stride <= 2;
}

// Rows of padding are multiplied, and columns of it are not. The filter's taps are `step_y` and
// `step_x` apart.
void Convolve(const Window& window, const float* input, const float* filter, int64_t step_y,
              int64_t step_x, const Epilogue& epilogue, const Destination& out, int64_t begin,
              int64_t end);

// For strides of 2 and a finite filter. The rows are the input's.
void StridedInputGradient(const Window& window, const float* filter, const float* gradient,
                          float* result, int64_t begin, int64_t end);

// Sets `sums`. A value that is not finite may spoil taps that it has no part in.
void FilterGradient(const Window& window, const float* input, const float* gradient, float* sums,
                    int64_t begin, int64_t end);

}  // namespace tenon::depthwise3

#endif  // TENON_PLUGIN_COMPUTE_DEPTHWISE3_H_
