// The strides, dilations and padding that convolutions and pools share.

#ifndef TENON_PLUGIN_KERNELS_WINDOW_KERNEL_H_
#define TENON_PLUGIN_KERNELS_WINDOW_KERNEL_H_

#include <optional>

#include "plugin/compute/window.h"
#include "plugin/kernels/kernel.h"

namespace tenon {

class WindowKernel : public Kernel {
 public:
  explicit WindowKernel(const Attributes& attributes);

 protected:
  // For a filter of shape [height, width, the input's channels, 1 or more].
  std::optional<Window> ResolveFilter(const Shape& input, const Shape& filter) const;

  // Returns nothing unless `input` is NHWC, and it, the window and the output all have elements.
  std::optional<Window> Resolve(const Shape& input, int64_t height, int64_t width) const;

 private:
  std::optional<Extent> ResolveExtent(int dimension, int64_t input, int64_t taps) const;

  std::vector<int64_t> strides_, dilations_, paddings_;
  bool same_, usual_;
};

// An input that gives a shape; empty unless it is a vector.
inline Shape ShapeInput(const Context& context, int index) {
  return context.InputRank(index) == 1 ? context.IntegerInput(index) : Shape();
}

inline Shape OutputShape(const Window& window, int64_t channels) {
  return {window.batch, window.y.output, window.x.output, channels};
}

}  // namespace tenon

#endif  // TENON_PLUGIN_KERNELS_WINDOW_KERNEL_H_
