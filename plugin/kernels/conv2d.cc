// Conv2D and its gradients. Grouped convolutions go to the host.

#include "plugin/compute/convolution.h"
#include "plugin/compute/finite.h"
#include "plugin/compute/winograd.h"
#include "plugin/kernels/contraction.h"
#include "plugin/kernels/kernel.h"
#include "plugin/kernels/windows.h"

namespace tenon::kernels {
namespace {

void UseWinograd(const Winograd& winograd, const Window& window, const Matrix& filter, Step& step) {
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

std::optional<Step> Conv2D(const Request& request) {
  const Input& weights = request.inputs[1];
  const std::optional<Window> window =
      FindFilterWindow(request.node, request.inputs[0].shape, weights.shape);
  if (!window) return std::nullopt;
  const int64_t features = weights.shape[3];
  const Matrix filter = FilterMatrix(*window, nullptr, features);
  Step step{DType::kFloat32, OutputShape(*window, features)};
  step.epilogue_columns = features;
  const auto use = weights.is_steady ? Winograd::Use::kInference : Winograd::Use::kTraining;
  if (const auto winograd = Winograd::IfFaster(*window, features, use)) {
    UseWinograd(*winograd, *window, filter, step);
    return step;
  }
  step.packing = PanelsOf(1, filter);
  step.reports_finished = true;
  step.run = [window = *window, filter](const Call& call) {
    Convolve(call.workers, window, call.input(0), WithData(filter, call.input(1)), call.packed,
             call.epilogue, call.floats());
    return true;
  };
  return step;
}

std::optional<Step> InputGradient(const Request& request) {
  const Shape shape = ShapeInput(request, 0), &filter = request.inputs[1].shape;
  const std::optional<Window> window = FindFilterWindow(request.node, shape, filter);
  if (!window || request.inputs[2].shape != OutputShape(*window, filter[3])) return std::nullopt;
  return StepOf(shape, [window = *window, filter](const Call& call) {
    if (!AllFinite(call.input(1), ElementCount(filter))) return false;
    ConvolutionInputGradient(call.workers, window, call.input(1), call.input(2), filter[3],
                             call.floats());
    return true;
  });
}

std::optional<Step> FilterGradient(const Request& request) {
  const Shape shape = ShapeInput(request, 1);
  const std::optional<Window> window =
      FindFilterWindow(request.node, request.inputs[0].shape, shape);
  if (!window || request.inputs[2].shape != OutputShape(*window, shape[3])) return std::nullopt;
  return StepOf(shape, [window = *window, features = shape[3]](const Call& call) {
    ConvolutionFilterGradient(call.workers, window, call.input(0), call.input(2), features,
                              call.floats());
    return true;
  });
}

TENON_KERNEL("Conv2D", Conv2D);
TENON_KERNEL("Conv2DBackpropInput", InputGradient);
TENON_KERNEL("Conv2DBackpropFilter", FilterGradient);

}  // namespace
}  // namespace tenon::kernels
