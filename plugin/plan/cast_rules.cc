// Cast, which is a fused loop that loads one type and stores another.

#include <algorithm>
#include <cmath>
#include <utility>

#include "plugin/plan/number_types.h"
#include "plugin/plan/simplify.h"

namespace tenon::plan {
namespace {

// The least and the largest that a view of floats can hold, apart from NaN.
std::pair<double, double> RangeOf(const Values& values, const View& view, int depth = 4) {
  if (const std::optional<double> number = values.Number(view); number && !std::isnan(*number))
    return {std::floor(*number), std::ceil(*number)};
  const Value& value = values.Of(view);
  const std::string_view name = value.kind == Value::kMap && depth > 0 ? value.function->name : "";
  if (name == "Round" || name == "Rint") return RangeOf(values, value.operands[0], depth - 1);
  if (name != "Minimum" && name != "Maximum") return {-INFINITY, INFINITY};
  const auto [low, high] = RangeOf(values, value.operands[0], depth - 1);
  const auto [other_low, other_high] = RangeOf(values, value.operands[1], depth - 1);
  return name == "Minimum" ? std::pair(std::min(low, other_low), std::min(high, other_high))
                           : std::pair(std::max(low, other_low), std::max(high, other_high));
}

// Keras does some of its int8 matmuls in floats, and casts the result to int32 and back.
std::optional<View> ProductBehind(const Values& values, View view) {
  const Value& value = values.Of(view);
  if (value.kind != Value::kMap || value.type != DType::kInt32 || value.function->name != "Move")
    return std::nullopt;
  const View& source = value.operands[0];
  if (!IsAllOf(source, values.Of(source)) || !IsIntegerProduct(values, values.Of(source)))
    return std::nullopt;
  view.value = source.value;
  return view;
}

View ToFloat32(Values& values, const View& view) {
  const DType type = values.Of(view).type;
  if (type == DType::kFloat32 || IsShortFloat(type)) return Widen(values, view);
  const std::optional<View> product = ProductBehind(values, view);
  return product ? *product : values.Map("Move", {view}, DType::kFloat32);
}

bool Cast(Op& op) {
  Values& values = op.values;
  const DType to = op.node.output_types[0];
  if (op.Int("Truncate")) return false;
  if (to == DType::kFloat32 || IsShortFloat(to)) {
    const View floats = ToFloat32(values, op.in(0));
    if (IsShortFloat(to) && SizeOf(op.type(0)) == 1) values.Of(floats).rounded_to = to;
    return op.Return(Narrow(values, floats, to));
  }
  const View input = Widen(values, op.in(0));
  if (to == DType::kBool)
    return op.Return(values.Map("NotEqual", {input, values.Scalar(0).Broadcast(input.shape)}, to));
  // Out of range, TensorFlow's int8 depends on the CPU and on where in the tensor the element lies.
  if (const auto [low, high] = RangeOf(values, input);
      to == DType::kInt8 && (low < INT8_MIN || high > INT8_MAX))
    return false;
  return op.Return(values.Map("Move", {input}, to));
}

[[maybe_unused]] const bool kRegistered = RegisterRules({
    {"Cast", {Cast, Rule::kArithmetic, true}},
});

}  // namespace
}  // namespace tenon::plan
