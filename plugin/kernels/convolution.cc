// Conv2D, Conv3D and their gradients. TensorFlow's CPU kernels have no gradients in groups, so
// those never decline on account of values.

#include "plugin/compute/convolution.h"
#include "plugin/compute/finite.h"
#include "plugin/compute/winograd.h"
#include "plugin/kernels/bands.h"
#include "plugin/kernels/contraction.h"
#include "plugin/kernels/depthwise.h"
#include "plugin/kernels/kernel.h"
#include "plugin/kernels/windows.h"

namespace tenon::kernels {
namespace {

void UseWinograd(const Winograd& winograd, const Window& window, const Matrix& filter, Step& step) {
  step.banded = nullptr;
  step.packing = {1, "winograd" + std::to_string(winograd.tile_size()) + filter.rows.Key(),
                  winograd.prepared_floats(), [=](const Workers& workers, const float* data) {
                    return winograd.Prepare(workers, WithData(filter, data));
                  }};
  step.run = [=](const Call& call) {
    const Matrix weights = WithData(filter, call.input(1));
    const Scratch own = call.packed ? NoScratch() : winograd.Prepare(call.workers, weights);
    const float* prepared = call.packed ? call.packed : own.get();
    if (prepared && !winograd.Convolve(call.workers, call.input(0), weights, prepared,
                                       call.epilogue, call.floats())) {
      Convolve(call.workers, window, call.input(0), weights, winograd.DirectPanels(prepared),
               call.epilogue, call.floats());
    }
    return true;
  };
}

bool IsDepthwise(const Window& w) { return w.groups > 1 && w.groups == w.channels; }

// Stock has groups in two dimensions only.
std::optional<Window> FindConvolution(const ir::Node& node, const Shape& input,
                                      const Shape& filter) {
  const std::optional<Window> window = FindFilterWindow(node, input, filter);
  return window && (window->groups == 1 || input.size() == 4) ? window : std::nullopt;
}

std::optional<Step> Forward(const Request& request) {
  const Input& weights = request.inputs[1];
  const std::optional<Window> window =
      FindConvolution(request.node, request.inputs[0].shape, weights.shape);
  if (!window) return std::nullopt;
  const int64_t features = weights.shape.back();
  if (IsDepthwise(*window)) return DepthwiseStep(*window, features);
  const Matrix filter = FilterMatrix(*window, nullptr, features);
  Step step =
      BandedStep({*window, features, [filter](const Call& call, const Window& w) {
                    Convolve(call.workers, w, call.input(0), WithData(filter, call.input(1)),
                             call.packed, call.epilogue, call.floats());
                  }});
  step.shape = OutputShape(*window, features, weights.rank());
  const auto use = weights.is_steady ? Winograd::Use::kInference : Winograd::Use::kTraining;
  if (const auto winograd = Winograd::IfFaster(*window, features, use)) {
    UseWinograd(*winograd, *window, filter, step);
  } else if (window->groups == 1) {
    step.packing = PanelsOf(1, filter);
    step.reports_finished = true;
  }
  return step;
}

std::optional<Step> InputGradient(const Request& request) {
  const Shape shape = ShapeInput(request, 0), &filter = request.inputs[1].shape;
  const std::optional<Window> window = FindConvolution(request.node, shape, filter);
  if (!window || request.inputs[2].shape != OutputShape(*window, filter.back(), shape.size()))
    return std::nullopt;
  if (IsDepthwise(*window))
    return DepthwiseInputGradientStep(*window, filter.back(), /*may_decline=*/false);
  return StepOf(shape, [window = *window, filter](const Call& call) {
    if (window.groups == 1 && !AllFinite(call.input(1), ElementCount(filter))) return false;
    ConvolutionInputGradient(call.workers, window, call.input(1), call.input(2), filter.back(),
                             call.floats());
    return true;
  });
}

std::optional<Step> FilterGradient(const Request& request) {
  const Shape shape = ShapeInput(request, 1);
  const std::optional<Window> window =
      FindConvolution(request.node, request.inputs[0].shape, shape);
  if (!window || request.inputs[2].shape != OutputShape(*window, shape.back(), shape.size()))
    return std::nullopt;
  if (IsDepthwise(*window))
    return DepthwiseFilterGradientStep(*window, shape, /*may_decline=*/false);
  return StepOf(shape, [w = *window, shape](const Call& call) {
    ConvolutionFilterGradient(call.workers, w, call.input(0), call.input(2), shape.back(),
                              call.floats());
    // In three dimensions stock pads the gradient and not the images, so a NaN spreads otherwise.
    return shape.size() == 4 || (AllFinite(call.floats(), ElementCount(shape)) &&
                                 AllFinite(call.input(0), w.batch * w.input_pixels() * w.channels));
  });
}

TENON_KERNEL("Conv2D", Forward);
TENON_KERNEL("Conv2DBackpropInput", InputGradient);
TENON_KERNEL("Conv2DBackpropFilter", FilterGradient);
TENON_KERNEL("Conv3D", Forward);
TENON_KERNEL("Conv3DBackpropInputV2", InputGradient);
TENON_KERNEL("Conv3DBackpropFilterV2", FilterGradient);

}  // namespace
}  // namespace tenon::kernels
