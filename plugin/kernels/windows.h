// The strides, dilations and padding that convolutions and pools share.

#ifndef TENON_PLUGIN_KERNELS_WINDOWS_H_
#define TENON_PLUGIN_KERNELS_WINDOWS_H_

#include <optional>

#include "plugin/compute/window.h"
#include "plugin/kernels/kernel.h"

namespace tenon::kernels {

// `taps` has the window's size along each of the two or three dimensions of an image. Returns
// nothing unless `input` has its channels last, and it, the window and the output all have
// elements.
std::optional<Window> FindWindow(const ir::Node& node, const Shape& input, const Shape& taps);

// For a filter of shape [taps..., a group's channels, 1 or more].
std::optional<Window> FindFilterWindow(const ir::Node& node, const Shape& input,
                                       const Shape& filter);

// An input that gives a shape; empty unless it is a vector that is known.
inline Shape ShapeInput(const Request& request, int index) {
  return request.inputs[index].rank() == 1 ? request.integers(index).value_or(Shape()) : Shape();
}

// `rank` is the input's.
inline Shape OutputShape(const Window& window, int64_t channels, size_t rank = 4) {
  if (rank == 5) return {window.batch, window.z.output, window.y.output, window.x.output, channels};
  return {window.batch, window.y.output, window.x.output, channels};
}

inline int64_t InputFloats(const Window& w) { return w.input_pixels() * w.channels; }

// Returns `make(window)`, with the means to make it for a slice of the images. `slices` lacks only
// its count and its function. A convolution has `filter_size` multiply-adds for each output pixel.
Step WithSlices(const Window& window, Sliceable slices, std::function<Step(const Window&)> make,
                int64_t filter_size = 0);

}  // namespace tenon::kernels

#endif  // TENON_PLUGIN_KERNELS_WINDOWS_H_
