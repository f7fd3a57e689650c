// A max pool's gradient needs only the place of each maximum, and whether that was positive. If the
// forward pass notes those, the pool's input, which is several times as large, is not kept.

#include "plugin/kernels/pool.h"
#include "plugin/plan/rules.h"
#include "plugin/plan/simplify.h"

namespace tenon::plan {
namespace {

View Route(Values& values, const kernels::Step& step, const View& winners, const View& gradient,
           const ir::Node* node) {
  Value call{Value::kCall, {}, {}, {winners, values.Dense(gradient)}};
  call.node = node;
  return values.Call(step, std::move(call));
}

bool MaxPoolGrad(Op& op) {
  const Value& pool = op.values.Of(op.in(1));
  if (pool.kind != Value::kCall || pool.node->op != "MaxPool" || !(pool.operands[0] == op.in(0)))
    return LowerKernel(op);
  kernels::Request request{op.node};
  for (const Operand& input : op.inputs)
    request.inputs.push_back({DType::kFloat32, input.view.shape, DenseStrides(input.view.shape)});
  const auto split = kernels::SplitMaxPoolGradient(request);
  if (!split) return false;
  const View winners = op.values.Call(split->winners, {op.in(0)});
  return op.Return(Route(op.values, split->route, winners, op.in(2), &op.node));
}

[[maybe_unused]] const bool kRegistered =
    RegisterRules({{"MaxPoolGrad", {MaxPoolGrad, Rule::kArithmetic, true}}});

}  // namespace

std::optional<View> GradientBeforeRouting(const Values& values, const View& view) {
  const Value& value = values.Of(view);
  const bool is_routed = value.kind == Value::kCall && value.step->routes_gradient &&
                         view.shape == value.shape && IsAllOf(view, value);
  return is_routed ? std::optional(value.operands[1]) : std::nullopt;
}

std::optional<View> RoutedReluGradient(Values& values, const View& gradient, const View& relu) {
  const std::optional<View> pooled = GradientBeforeRouting(values, gradient);
  if (!pooled) return std::nullopt;
  const Value& route = values.Of(gradient);
  const View winners = route.operands[0];
  if (!(values.Of(winners).operands[0] == relu)) return std::nullopt;
  return Route(values, *route.step, winners, values.Map("ReluGrad", {*pooled, winners}),
               route.node);
}

}  // namespace tenon::plan
