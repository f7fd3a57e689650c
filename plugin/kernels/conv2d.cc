// Conv2D and its gradients. Grouped convolutions go to the host.

#include "plugin/compute/convolution.h"
#include "plugin/compute/finite.h"
#include "plugin/compute/winograd.h"
#include "plugin/kernels/contraction.h"
#include "plugin/kernels/kernel.h"
#include "plugin/kernels/window_kernel.h"

namespace tenon {
namespace {

// Returns false if the direct convolution has to run after all.
bool TryWinograd(Context& context, const Winograd& winograd, const Matrix& weights,
                 const Target& target) {
  const Form form{"winograd" + std::to_string(winograd.tile_size()) + weights.rows.Key(),
                  winograd.filter_floats(),
                  [&] { return winograd.TransformFilter(context.runtime(), weights); }};
  std::shared_ptr<const float[]> filter = context.Cached(1, form);
  if (!filter) filter = form.make();
  return !filter || winograd.Convolve(context.runtime(), context.input(0).data, filter.get(),
                                      target.epilogue, target.data);
}

struct Conv2D : WindowKernel {
  using WindowKernel::WindowKernel;

  Outcome Compute(Context& context) const override {
    const Input input = context.input(0), filter = context.input(1);
    const std::optional<Window> window = ResolveFilter(input.shape, filter.shape);
    if (!window) return Outcome::kDeclined;
    const int64_t features = filter.shape[3];
    const Target target = context.Result(OutputShape(*window, features), features);
    if (!target.data) return Outcome::kDone;
    const Matrix weights = FilterMatrix(*window, filter.data, features);
    const auto winograd = Winograd::IfFaster(
        *window, features,
        context.IsSteady(1) ? Winograd::Use::kInference : Winograd::Use::kTraining);
    if (winograd && TryWinograd(context, *winograd, weights, target)) return Outcome::kDone;
    const auto panels = winograd ? nullptr : CachedPanels(context, 1, weights);
    Convolve(context.runtime(), *window, input.data, weights, panels.get(), target.epilogue,
             target.data);
    return Outcome::kDone;
  }
};

struct InputGradient : WindowKernel {
  using WindowKernel::WindowKernel;

  Outcome Compute(Context& context) const override {
    const Shape shape = ShapeInput(context, 0);
    const Input filter = context.input(1), gradient = context.input(2);
    const std::optional<Window> window = ResolveFilter(shape, filter.shape);
    if (!window || gradient.shape != OutputShape(*window, filter.shape[3]) ||
        !AllFinite(filter.data, filter.size())) {
      return Outcome::kDeclined;
    }
    if (float* result = context.Output(0, shape)) {
      ConvolutionInputGradient(context.runtime(), *window, filter.data, gradient.data,
                               filter.shape[3], result);
    }
    return Outcome::kDone;
  }
};

struct FilterGradient : WindowKernel {
  using WindowKernel::WindowKernel;

  Outcome Compute(Context& context) const override {
    const Shape shape = ShapeInput(context, 1);
    const Input input = context.input(0), gradient = context.input(2);
    const std::optional<Window> window = ResolveFilter(input.shape, shape);
    if (!window || gradient.shape != OutputShape(*window, shape[3])) return Outcome::kDeclined;
    if (float* result = context.Output(0, shape)) {
      ConvolutionFilterGradient(context.runtime(), *window, input.data, gradient.data, shape[3],
                                result);
    }
    return Outcome::kDone;
  }
};

TENON_KERNEL(Conv2D, "Conv2D");
TENON_KERNEL(InputGradient, "Conv2DBackpropInput");
TENON_KERNEL(FilterGradient, "Conv2DBackpropFilter");

}  // namespace
}  // namespace tenon
