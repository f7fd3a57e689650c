// The strides, dilations and padding that convolutions and pools share.

#ifndef TENON_PLUGIN_KERNELS_WINDOW_ATTRIBUTES_H_
#define TENON_PLUGIN_KERNELS_WINDOW_ATTRIBUTES_H_

#include <optional>

#include "plugin/compute/window.h"
#include "plugin/kernels/kernel.h"

namespace tenon {

class WindowAttributes {
 public:
  explicit WindowAttributes(const Attributes& attributes);

  // Returns nothing unless `input` is NHWC, and it, the window and the output all have elements.
  std::optional<Window> Resolve(const Shape& input, int64_t height, int64_t width) const;

 private:
  std::optional<Extent> ResolveExtent(int dimension, int64_t input, int64_t taps) const;

  std::vector<int64_t> strides_, dilations_, paddings_;
  bool same_, usual_;
};

inline Shape OutputShape(const Window& window, int64_t channels) {
  return {window.batch, window.y.output, window.x.output, channels};
}

}  // namespace tenon

#endif  // TENON_PLUGIN_KERNELS_WINDOW_ATTRIBUTES_H_
