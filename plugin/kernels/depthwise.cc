// DepthwiseConv2dNative and its gradients, for a channel multiplier of 1.

#include "plugin/compute/depthwise.h"

#include "plugin/compute/finite.h"
#include "plugin/kernels/kernel.h"
#include "plugin/kernels/window_kernel.h"

namespace tenon {
namespace {

class DepthwiseKernel : public WindowKernel {
 public:
  using WindowKernel::WindowKernel;

 protected:
  // Stock's CPU kernels ignore the dilations attribute or refuse it, so that case stays theirs.
  std::optional<Window> ResolveDepthwise(const Shape& input, const Shape& filter) const {
    const std::optional<Window> w = ResolveFilter(input, filter);
    return w && filter[3] == 1 && w->y.dilation == 1 && w->x.dilation == 1 ? w : std::nullopt;
  }
};

struct Forward : DepthwiseKernel {
  using DepthwiseKernel::DepthwiseKernel;

  Outcome Compute(Context& context) const override {
    const Input input = context.input(0), filter = context.input(1);
    const std::optional<Window> window = ResolveDepthwise(input.shape, filter.shape);
    if (!window || !AllFinite(filter.data, filter.size())) return Outcome::kDeclined;
    const Target target = context.Result(OutputShape(*window, window->channels), window->channels);
    if (target.data)
      Depthwise(context.runtime(), *window, input.data, filter.data, target.epilogue, target.data);
    return Outcome::kDone;
  }
};

struct DepthwiseInput : DepthwiseKernel {
  using DepthwiseKernel::DepthwiseKernel;

  Outcome Compute(Context& context) const override {
    const Shape shape = ShapeInput(context, 0);
    const Input filter = context.input(1), gradient = context.input(2);
    const std::optional<Window> window = ResolveDepthwise(shape, filter.shape);
    if (!window || gradient.shape != OutputShape(*window, window->channels) ||
        !AllFinite(filter.data, filter.size())) {
      return Outcome::kDeclined;
    }
    if (float* result = context.Output(0, shape)) {
      DepthwiseInputGradient(context.runtime(), *window, filter.data, gradient.data, result);
    }
    return Outcome::kDone;
  }
};

struct DepthwiseFilter : DepthwiseKernel {
  using DepthwiseKernel::DepthwiseKernel;

  Outcome Compute(Context& context) const override {
    const Shape shape = ShapeInput(context, 1);
    const Input input = context.input(0), gradient = context.input(2);
    const std::optional<Window> window = ResolveDepthwise(input.shape, shape);
    if (!window || gradient.shape != OutputShape(*window, window->channels))
      return Outcome::kDeclined;
    float* result = context.Output(0, shape);
    if (!result) return Outcome::kDone;
    DepthwiseFilterGradient(context.runtime(), *window, input.data, gradient.data, result);
    // On stock, an infinite gradient also meets the padding's zeros. Here it shows in the result,
    // which is quicker to check, unless its window lies wholly in the padding.
    const auto misses = [](const Extent& e) {
      return !e.EndTap(e.output - 1) || e.FirstTap(0) == e.taps;
    };
    const bool is_finite = misses(window->y) || misses(window->x)
                               ? AllFinite(gradient.data, gradient.size())
                               : AllFinite(result, ElementCount(shape));
    return is_finite ? Outcome::kDone : Outcome::kDeclined;
  }
};

TENON_KERNEL(Forward, "DepthwiseConv2dNative");
TENON_KERNEL(DepthwiseInput, "DepthwiseConv2dNativeBackpropInput");
TENON_KERNEL(DepthwiseFilter, "DepthwiseConv2dNativeBackpropFilter");

}  // namespace
}  // namespace tenon
