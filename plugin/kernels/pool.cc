// MaxPool, AvgPool and their gradients, over height and width.

#include "plugin/compute/pool.h"

#include "plugin/kernels/kernel.h"
#include "plugin/kernels/windows.h"

namespace tenon::kernels {
namespace {

// With explicit padding, a window may hold no input at all.
std::optional<Window> FindPoolWindow(const ir::Node& node, const Shape& input) {
  const Shape size = node.Get<Shape>("ksize");
  if (node.Get<std::string>("padding") == "EXPLICIT" || size.size() != 4 || size[0] != 1 ||
      size[3] != 1)
    return std::nullopt;
  return FindWindow(node, input, size[1], size[2]);
}

std::optional<Step> Max(const Request& request) {
  const std::optional<Window> window = FindPoolWindow(request.node, request.inputs[0].shape);
  if (!window) return std::nullopt;
  return StepOf(OutputShape(*window, window->channels), [w = *window](const Call& call) {
    return MaxPool(call.workers, w, call.input(0), call.floats());
  });
}

std::optional<Step> MaxGradient(const Request& request) {
  const Shape &shape = request.inputs[0].shape, &gradient = request.inputs[2].shape;
  const std::optional<Window> window = FindPoolWindow(request.node, shape);
  if (!window || gradient != OutputShape(*window, window->channels) ||
      gradient != request.inputs[1].shape)
    return std::nullopt;
  return StepOf(shape, [w = *window](const Call& call) {
    return MaxPoolGradient(call.workers, w, call.input(0), call.input(2), call.floats());
  });
}

std::optional<Step> Average(const Request& request) {
  const std::optional<Window> window = FindPoolWindow(request.node, request.inputs[0].shape);
  if (!window) return std::nullopt;
  return StepOf(OutputShape(*window, window->channels), [w = *window](const Call& call) {
    AveragePool(call.workers, w, call.input(0), call.floats());
    return true;
  });
}

std::optional<Step> AverageGradient(const Request& request) {
  const Shape shape = ShapeInput(request, 0);
  const std::optional<Window> window = FindPoolWindow(request.node, shape);
  if (!window || request.inputs[1].shape != OutputShape(*window, window->channels))
    return std::nullopt;
  return StepOf(shape, [w = *window](const Call& call) {
    AveragePoolGradient(call.workers, w, call.input(1), call.floats());
    return true;
  });
}

TENON_KERNEL("MaxPool", Max);
TENON_KERNEL("MaxPoolGrad", MaxGradient);
TENON_KERNEL("AvgPool", Average);
TENON_KERNEL("AvgPoolGrad", AverageGradient);

}  // namespace
}  // namespace tenon::kernels
