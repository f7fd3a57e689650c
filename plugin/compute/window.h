// The geometry of a window that slides over images: convolutions and pools.

#ifndef TENON_PLUGIN_COMPUTE_WINDOW_H_
#define TENON_PLUGIN_COMPUTE_WINDOW_H_

#include <algorithm>
#include <cstdint>

#include "plugin/compute/axis.h"

namespace tenon {

// Output o sees the inputs o * stride + t * dilation - before, for t in [0, taps).
struct Extent {
  // The inputs that the outputs span, padding included.
  int64_t span() const { return (output - 1) * stride + (taps - 1) * dilation + 1; }
  bool is_padded() const { return before > 0 || span() - before > input; }

  int64_t First(int64_t output) const { return output * stride - before; }
  // The taps [FirstTap, EndTap) of this output see inputs, and the rest padding.
  int64_t FirstTap(int64_t o) const { return std::min(taps, Steps(-First(o), dilation)); }
  int64_t EndTap(int64_t o) const { return std::min(taps, Steps(input - First(o), dilation)); }
  // The outputs [FirstOutput, EndOutput) see an input through this tap.
  int64_t FirstOutput(int64_t tap) const {
    return std::min(output, Steps(before - tap * dilation, stride));
  }
  int64_t EndOutput(int64_t tap) const {
    return std::min(output, Steps(input + before - tap * dilation, stride));
  }
  // Whether the first or the last output sees only padding.
  bool has_empty_window() const { return FirstTap(0) == taps || EndTap(output - 1) == 0; }

  // How many steps it takes to cover `distance`. Most are 1 long, and a division is slow.
  static int64_t Steps(int64_t distance, int64_t step) {
    return distance <= 0 ? 0 : step <= 1 ? distance : (distance + step - 1) / step;
  }

  int64_t input, output, taps, stride, dilation, before;
};

// Images are NDHWC, where D is 1 unless they are volumes. No size is 0.
struct Window {
  bool is_padded() const { return z.is_padded() || y.is_padded() || x.is_padded(); }
  bool is_flat() const { return z.input == 1 && z.output == 1 && z.taps == 1 && !z.before; }
  int64_t taps() const { return z.taps * y.taps * x.taps; }
  int64_t input_pixels() const { return z.input * y.input * x.input; }
  int64_t output_pixels() const { return z.output * y.output * x.output; }

  int64_t batch;
  Extent y, x;
  int64_t channels;  // Of the input.
  Extent z = {1, 1, 1, 1, 1, 0};
  int64_t groups = 1;  // Each has its share of the channels, and of a convolution's features.
};

// Where a window's output pixels go, as strides.
struct Destination {
  static Destination Dense(const Window& w, int64_t channels, float* data) {
    return {data, w.output_pixels() * channels, w.x.output * channels, channels,
            w.y.output * w.x.output * channels};
  }
  Axis Pixels(const Window& w, int64_t images) const {
    return {{images, image}, {w.z.output, plane}, {w.y.output, row}, {w.x.output, pixel}};
  }

  float* data;
  int64_t image, row, pixel, plane;
};

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_WINDOW_H_
