// MaxPool, AvgPool and their gradients, over two or three dimensions.

#include "plugin/compute/pool.h"

#include "plugin/kernels/kernel.h"
#include "plugin/kernels/windows.h"

namespace tenon::kernels {
namespace {

// With explicit padding, a window may hold no input at all.
std::optional<Window> FindPoolWindow(const ir::Node& node, const Shape& input) {
  const Shape size = node.Get<Shape>("ksize");
  if (node.Get<std::string>("padding") == "EXPLICIT" || size.size() < 4 || size[0] != 1 ||
      size.back() != 1)
    return std::nullopt;
  return FindWindow(node, input, Shape(size.begin() + 1, size.end() - 1));
}

Shape PooledShape(const Window& window, const Shape& input) {
  return OutputShape(window, window.channels, input.size());
}

std::optional<Step> Max(const Request& request) {
  const std::optional<Window> window = FindPoolWindow(request.node, request.inputs[0].shape);
  if (!window) return std::nullopt;
  return StepOf(PooledShape(*window, request.inputs[0].shape), [w = *window](const Call& call) {
    return MaxPool(call.workers, w, call.input(0), call.floats());
  });
}

std::optional<Step> MaxGradient(const Request& request) {
  const Shape &shape = request.inputs[0].shape, &gradient = request.inputs[2].shape;
  const std::optional<Window> window = FindPoolWindow(request.node, shape);
  if (!window || gradient != PooledShape(*window, shape) || gradient != request.inputs[1].shape)
    return std::nullopt;
  // In three dimensions, TensorFlow's own kernel and oneDNN's differ on ties.
  if (shape.size() == 5 && (request.is_single_op || !stock_uses_onednn)) {
    return StepOf(shape, [w = *window](const Call& call) {
      SharedMaxPoolGradient(call.workers, w, call.input(0), call.input(1), call.input(2),
                            call.floats());
      return true;
    });
  }
  return StepOf(shape, [w = *window](const Call& call) {
    return MaxPoolGradient(call.workers, w, call.input(0), call.input(2), call.floats());
  });
}

std::optional<Step> Average(const Request& request) {
  const std::optional<Window> window = FindPoolWindow(request.node, request.inputs[0].shape);
  if (!window) return std::nullopt;
  return StepOf(PooledShape(*window, request.inputs[0].shape), [w = *window](const Call& call) {
    AveragePool(call.workers, w, call.input(0), call.floats());
    return true;
  });
}

std::optional<Step> AverageGradient(const Request& request) {
  const Shape shape = ShapeInput(request, 0);
  const std::optional<Window> window = FindPoolWindow(request.node, shape);
  if (!window || request.inputs[1].shape != PooledShape(*window, shape)) return std::nullopt;
  return StepOf(shape, [w = *window](const Call& call) {
    AveragePoolGradient(call.workers, w, call.input(1), call.floats());
    return true;
  });
}

TENON_KERNEL("MaxPool", Max);
TENON_KERNEL("MaxPoolGrad", MaxGradient);
TENON_KERNEL("AvgPool", Average);
TENON_KERNEL("AvgPoolGrad", AverageGradient);
TENON_KERNEL("MaxPool3D", Max);
TENON_KERNEL("MaxPool3DGrad", MaxGradient);
TENON_KERNEL("AvgPool3D", Average);
TENON_KERNEL("AvgPool3DGrad", AverageGradient);

}  // namespace
}  // namespace tenon::kernels
