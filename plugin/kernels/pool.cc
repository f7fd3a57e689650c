// MaxPool, AvgPool and their gradients, over two or three dimensions.

#include "plugin/kernels/pool.h"

#include "plugin/compute/pool.h"
#include "plugin/ir/ops.h"
#include "plugin/kernels/bands.h"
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

using Pool = bool (*)(const Window& window, const Call& call);

Step PoolStep(const Window& window, Shape shape, std::vector<int64_t> input_floats, Pool pool) {
  return WithSlices(window, {std::move(input_floats)}, [shape, pool](const Window& w) {
    Step step = *StepOf(shape, [w, pool](const Call& call) { return pool(w, call); });
    step.shape[0] = w.batch;
    return step;
  });
}

int64_t PooledFloats(const Window& w) { return w.output_pixels() * w.channels; }

std::optional<Step> Forward(const Request& request, Pool pool) {
  const Shape& shape = request.inputs[0].shape;
  const std::optional<Window> window = FindPoolWindow(request.node, shape);
  if (!window) return std::nullopt;
  Step step = PoolStep(*window, PooledShape(*window, shape), {InputFloats(*window)}, pool);
  Window by_channel = *window;
  by_channel.groups = window->channels;
  step.banded = std::make_shared<const Banded>(Banded{
      by_channel, window->channels, [pool](const Call& call, const Window& w) { pool(w, call); }});
  return step;
}

std::optional<Step> Max(const Request& request) {
  return Forward(request, [](const Window& w, const Call& call) {
    return MaxPool(call.workers, w, call.input(0), call.floats());
  });
}

std::optional<Step> Average(const Request& request) {
  return Forward(request, [](const Window& w, const Call& call) {
    AveragePool(call.workers, w, call.input(0), call.floats());
    return true;
  });
}

std::optional<Step> MaxGradient(const Request& request) {
  const Shape &shape = request.inputs[0].shape, &gradient = request.inputs[2].shape;
  const std::optional<Window> window = FindPoolWindow(request.node, shape);
  if (!window || gradient != PooledShape(*window, shape) || gradient != request.inputs[1].shape ||
      window->taps() >= 1 << 24)
    return std::nullopt;
  const Pool to_first = [](const Window& w, const Call& call) {
    MaxPoolGradient(call.workers, w, call.input(0), call.input(2), call.floats());
    return true;
  };
  const Pool to_all = [](const Window& w, const Call& call) {
    SharedMaxPoolGradient(call.workers, w, call.input(0), call.input(1), call.input(2),
                          call.floats());
    return true;
  };
  // In three dimensions, TensorFlow's own kernel and oneDNN's differ on ties.
  const bool shares = shape.size() == 5 && (request.is_single_op || !stock_uses_onednn);
  return PoolStep(*window, shape,
                  {InputFloats(*window), PooledFloats(*window), PooledFloats(*window)},
                  shares ? to_all : to_first);
}

std::optional<Step> AverageGradient(const Request& request) {
  const Shape shape = ShapeInput(request, 0);
  const std::optional<Window> window = FindPoolWindow(request.node, shape);
  if (!window || request.inputs[1].shape != PooledShape(*window, shape)) return std::nullopt;
  return PoolStep(*window, shape, {0, PooledFloats(*window)},
                  [](const Window& w, const Call& call) {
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

std::optional<Step> MaxPoolWithZeros(const Window& window) {
  if (window.y.has_empty_window() || window.x.has_empty_window()) return std::nullopt;
  Step step = BandedStep({window, window.channels, [](const Call& call, const Window& w) {
                            MaxPool(call.workers, w, call.input(0), call.floats());
                            IncludeZeroPadding(w, call.floats());
                          }});
  step.epilogue_columns = 0;
  return step;
}

std::optional<SplitPoolGradient> SplitMaxPoolGradient(const Request& request) {
  if (request.inputs[0].rank() != 4 || !MaxGradient(request)) return std::nullopt;
  const Shape& shape = request.inputs[0].shape;
  const Window window = *FindPoolWindow(request.node, shape);
  const Pool find = [](const Window& w, const Call& call) {
    FindWinners(call.workers, w, call.input(0), call.floats());
    return true;
  };
  const Pool route = [](const Window& w, const Call& call) {
    RouteToWinners(call.workers, w, call.input(0), call.input(1), call.floats());
    return true;
  };
  SplitPoolGradient split{
      PoolStep(window, PooledShape(window, shape), {InputFloats(window)}, find),
      PoolStep(window, shape, {PooledFloats(window), PooledFloats(window)}, route)};
  split.winners.name = ir::kArgMaxStep;
  split.route.routes_gradient = true;
  return split;
}

}  // namespace tenon::kernels
