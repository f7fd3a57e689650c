// The geometry of a window that slides over images: convolutions and pools.

#ifndef TENON_PLUGIN_COMPUTE_WINDOW_H_
#define TENON_PLUGIN_COMPUTE_WINDOW_H_

#include <cstdint>

namespace tenon {

// Output o sees the inputs o * stride + t * dilation - before, for t in [0, taps).
struct Extent {
  // The inputs that the outputs span, padding included.
  int64_t span() const { return (output - 1) * stride + (taps - 1) * dilation + 1; }
  bool is_padded() const { return before > 0 || span() - before > input; }

  int64_t input, output, taps, stride, dilation, before;
};

// Images are NHWC. No size is 0.
struct Window {
  bool is_padded() const { return y.is_padded() || x.is_padded(); }
  int64_t taps() const { return y.taps * x.taps; }
  int64_t input_pixels() const { return y.input * x.input; }
  int64_t output_pixels() const { return y.output * x.output; }

  int64_t batch;
  Extent y, x;
  int64_t channels;  // Of the input.
};

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_WINDOW_H_
