// Uniform random floats, which are behind dropout. They depend only on a key and a counter, so that
// attention can draw any of them again.

#include "plugin/kernels/random.h"
#include "plugin/plan/rules.h"

namespace tenon::plan {
namespace {

std::optional<Shape> ShapeToFill(const Op& op) {
  const std::optional<Shape> shape = op.in(0).rank() == 1 ? op.Sizes(0) : std::nullopt;
  return shape && IsReasonable(*shape) && ElementCount(*shape) ? shape : std::nullopt;
}

bool ReturnUniform(Op& op, const Shape& shape, const View& key, const View& counter) {
  Value call{Value::kCall, {}, {}, {op.values.Dense(key), op.values.Dense(counter)}};
  call.index = Value::kUniformCall;
  return op.Return(op.values.Call(kernels::UniformStep(shape), std::move(call)));
}

bool StatelessUniform(Op& op) {
  constexpr int64_t kPhilox = 1, kAutomatic = 3;  // On a CPU, the second means the first.
  if (op.in(1).shape != Shape{1} || op.in(2).shape != Shape{2} || op.in(3).rank()) return false;
  const std::optional<Shape> shape = ShapeToFill(op), algorithm = op.Sizes(3);
  return shape && (algorithm == Shape{kPhilox} || algorithm == Shape{kAutomatic}) &&
         ReturnUniform(op, *shape, op.in(1), op.in(2));
}

// TensorFlow's kernel has a stream of its own, so it must never draw in this one's place. A plan
// therefore waits for the shape, and only an empty or a wrong one is declined.
bool Uniform(Op& op) {
  const std::optional<Shape> shape = ShapeToFill(op);
  if (!shape) return false;
  Value reserve{Value::kCall, DType::kUint64, {3}};
  reserve.step = std::make_shared<const kernels::Step>(
      kernels::ReserveStep(op.lowering.function().streams.at(&op.node), ElementCount(*shape)));
  reserve.index = Value::kHelperCall;
  const View state = View::Dense(op.lowering.AddEffect(std::move(reserve), true), {3});
  return ReturnUniform(op, *shape, state.Slice(0, 0, 1), state.Slice(0, 1, 2));
}

[[maybe_unused]] const bool kRegistered = RegisterRules({
    {"RandomUniform", {Uniform, Rule::kArithmetic, true}},
    {"StatelessRandomUniformV2", {StatelessUniform, Rule::kArithmetic, true}},
});

}  // namespace
}  // namespace tenon::plan
