// The strides, dilations and padding that convolutions and pools share.

#ifndef TENON_PLUGIN_KERNELS_WINDOWS_H_
#define TENON_PLUGIN_KERNELS_WINDOWS_H_

#include <optional>

#include "plugin/compute/window.h"
#include "plugin/kernels/kernel.h"

namespace tenon::kernels {

// Returns nothing unless `input` is NHWC, and it, the window and the output all have elements.
std::optional<Window> FindWindow(const ir::Node& node, const Shape& input, int64_t height,
                                 int64_t width);

// For a filter of shape [height, width, the input's channels, 1 or more].
std::optional<Window> FindFilterWindow(const ir::Node& node, const Shape& input,
                                       const Shape& filter);

// An input that gives a shape; empty unless it is a vector that is known.
inline Shape ShapeInput(const Request& request, int index) {
  return request.inputs[index].rank() == 1 ? request.integers(index).value_or(Shape()) : Shape();
}

inline Shape OutputShape(const Window& window, int64_t channels) {
  return {window.batch, window.y.output, window.x.output, channels};
}

}  // namespace tenon::kernels

#endif  // TENON_PLUGIN_KERNELS_WINDOWS_H_
