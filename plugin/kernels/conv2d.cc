// Conv2D and its gradients. Grouped convolutions go to the host.

#include "plugin/compute/convolution.h"
#include "plugin/compute/finite.h"
#include "plugin/compute/winograd.h"
#include "plugin/kernels/contraction.h"
#include "plugin/kernels/kernel.h"
#include "plugin/kernels/window_kernel.h"

namespace tenon {
namespace {

void ConvolveByWinograd(Context& context, const Winograd& winograd, const Window& window,
                        const Matrix& weights, const Target& target) {
  const Runtime& runtime = context.runtime();
  const Packing packing{"winograd" + std::to_string(winograd.tile_size()) + weights.rows.Key(),
                        winograd.prepared_floats(),
                        [&] { return winograd.Prepare(runtime, weights); }};
  std::shared_ptr<const float[]> prepared = context.Cached(1, packing);
  if (!prepared) prepared = packing.make();
  const float* input = context.input(0).data;
  if (prepared &&
      !winograd.Convolve(runtime, input, weights, prepared.get(), target.epilogue, target.data)) {
    Convolve(runtime, window, input, weights, winograd.DirectPanels(prepared.get()),
             target.epilogue, target.data);
  }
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
    if (winograd) {
      ConvolveByWinograd(context, *winograd, *window, weights, target);
    } else {
      Convolve(context.runtime(), *window, input.data, weights,
               CachedPanels(context, 1, weights).get(), target.epilogue, target.data);
    }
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
