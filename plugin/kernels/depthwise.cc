// DepthwiseConv2dNative and its gradients, for a channel multiplier of 1.

#include "plugin/compute/depthwise.h"

#include "plugin/compute/finite.h"
#include "plugin/kernels/kernel.h"
#include "plugin/kernels/windows.h"

namespace tenon::kernels {
namespace {

// Stock's CPU kernels ignore the dilations attribute or refuse it, so that case stays theirs.
std::optional<Window> FindDepthwiseWindow(const ir::Node& node, const Shape& input,
                                          const Shape& filter) {
  const std::optional<Window> w = FindFilterWindow(node, input, filter);
  return w && filter[3] == 1 && w->y.dilation == 1 && w->x.dilation == 1 ? w : std::nullopt;
}

std::optional<Step> Forward(const Request& request) {
  const auto window =
      FindDepthwiseWindow(request.node, request.inputs[0].shape, request.inputs[1].shape);
  if (!window) return std::nullopt;
  std::optional<Step> step =
      StepOf(OutputShape(*window, window->channels), [w = *window](const Call& call) {
        if (!AllFinite(call.input(1), w.taps() * w.channels)) return false;
        Depthwise(call.workers, w, call.input(0), call.input(1), call.epilogue, call.floats());
        return true;
      });
  step->epilogue_columns = window->channels;
  return step;
}

std::optional<Step> InputGradient(const Request& request) {
  const Shape shape = ShapeInput(request, 0);
  const auto window = FindDepthwiseWindow(request.node, shape, request.inputs[1].shape);
  if (!window || request.inputs[2].shape != OutputShape(*window, window->channels))
    return std::nullopt;
  return StepOf(shape, [w = *window](const Call& call) {
    if (!AllFinite(call.input(1), w.taps() * w.channels)) return false;
    DepthwiseInputGradient(call.workers, w, call.input(1), call.input(2), call.floats());
    return true;
  });
}

std::optional<Step> FilterGradient(const Request& request) {
  const Shape shape = ShapeInput(request, 1);
  const auto window = FindDepthwiseWindow(request.node, request.inputs[0].shape, shape);
  if (!window || request.inputs[2].shape != OutputShape(*window, window->channels))
    return std::nullopt;
  return StepOf(shape, [w = *window](const Call& call) {
    DepthwiseFilterGradient(call.workers, w, call.input(0), call.input(2), call.floats());
    // On stock, an infinite gradient also meets the padding's zeros. Here it shows in the result,
    // which is quicker to check, unless its window lies wholly in the padding.
    const auto misses = [](const Extent& e) {
      return !e.EndTap(e.output - 1) || e.FirstTap(0) == e.taps;
    };
    return misses(w.y) || misses(w.x)
               ? AllFinite(call.input(2), w.batch * w.output_pixels() * w.channels)
               : AllFinite(call.floats(), w.taps() * w.channels);
  });
}

TENON_KERNEL("DepthwiseConv2dNative", Forward);
TENON_KERNEL("DepthwiseConv2dNativeBackpropInput", InputGradient);
TENON_KERNEL("DepthwiseConv2dNativeBackpropFilter", FilterGradient);

}  // namespace
}  // namespace tenon::kernels
