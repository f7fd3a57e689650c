// The ops that causal masks are made of. Each gives a view of a vector, or a comparison of two, so
// that a mask takes no memory in the square of its length until something stores it.

#include <algorithm>
#include <cstdlib>

#include "plugin/ir/ops.h"
#include "plugin/plan/rules.h"

namespace tenon::plan {
namespace {

constexpr int64_t kLongestRamp = 1 << 17;
// Fused loops compute in float32, which holds every integer up to this.
constexpr int64_t kLargestExact = 1 << 24;

View Ramp(Values& values, DType type, int64_t first, int64_t step, int64_t count) {
  Shape elements(count);
  for (int64_t i = 0; i < count; ++i) elements[i] = first + i * step;
  return values.Integers(type, {count}, elements);
}

bool IsExact(int64_t integer) { return integer >= -kLargestExact && integer <= kLargestExact; }

bool Range(Op& op) {
  Shape bounds;
  for (int i = 0; i < 3; ++i) {
    const std::optional<Shape> bound = op.in(i).rank() == 0 ? op.Position(i) : std::nullopt;
    if (!bound || !IsExact((*bound)[0])) return false;
    bounds.push_back((*bound)[0]);
  }
  const int64_t count = bounds[2] > 0 ? CeilDiv(bounds[1] - bounds[0], bounds[2]) : 0;
  return count > 0 && count <= kLongestRamp &&
         op.Return(Ramp(op.values, op.type(0), bounds[0], bounds[2], count));
}

// Keras numbers rows and columns by summing ones.
bool CumsumOfUniform(Op& op) {
  const View& input = op.in(0);
  const std::optional<int> axis = op.Axis(1, input.rank());
  if (!axis || !input.is_uniform() || op.Int("reverse") || input.shape[*axis] > kLongestRamp)
    return false;
  const int64_t step = IntegerAt(op.type(0), op.values.Of(input).constant->data, input.offset);
  if (!IsExact(step) || !IsExact(step * input.shape[*axis])) return false;
  const View ramp =
      Ramp(op.values, op.type(0), op.Int("exclusive") ? 0 : step, step, input.shape[*axis]);
  View result{ramp.value, input.shape, input.strides};
  result.strides[*axis] = ramp.strides[0];
  return op.Return(result);
}

bool HasOnlyExactIntegers(const Value& constant) {
  const int64_t count = ElementCount(constant.shape);
  for (int64_t i = 0; i < (constant.is_uniform ? 1 : count); ++i) {
    if (i == kLongestRamp || !IsExact(IntegerAt(constant.type, constant.constant->data, i)))
      return false;
  }
  return true;
}

// Which diagonal an element lies on is the same along each, so the mask is a view of a vector.
bool BandPart(Op& op) {
  const View& input = op.in(0);
  if (input.rank() < 2 || op.in(1).rank() || op.in(2).rank()) return false;
  const std::optional<Shape> lower = op.Position(1), upper = op.Position(2);
  const int64_t rows = input.shape.end()[-2], columns = input.shape.back();
  if (!lower || !upper || (*lower)[0] > rows || (*upper)[0] > columns ||
      rows + columns > kLongestRamp) {
    return false;
  }
  Shape is_kept;
  for (int64_t above = 1 - rows; above < columns; ++above) {
    is_kept.push_back(((*lower)[0] < 0 || -above <= (*lower)[0]) &&
                      ((*upper)[0] < 0 || above <= (*upper)[0]));
  }
  const View diagonals = op.values.Integers(DType::kBool, {rows + columns - 1}, is_kept);
  const View band =
      diagonals.Slice(0, rows - 1, columns).Insert(0, rows, -1).Broadcast(input.shape);
  const Value& value = op.values.Of(input);
  if (value.kind == Value::kConstant && value.type == DType::kBool && input.is_uniform() &&
      IntegerAt(value.type, value.constant->data, input.offset)) {
    return op.Return(band);
  }
  return op.Return(op.values.Map(
      "SelectV2", {band, input, op.values.Zeros(value.type, input.shape)}, value.type));
}

[[maybe_unused]] const bool kRegistered = RegisterRules({
    {"MatrixBandPart", {BandPart, Rule::kArithmetic}},
});

}  // namespace

bool LowerLargeIntegerConstants(Op& op) {
  const auto is_integer_constant = [&](const Operand& input) {
    return input.is_plain() && op.values.Of(input.view).kind == Value::kConstant &&
           IsIndexType(op.values.Of(input.view).type) && input.view.count();
  };
  if (!op.node.may_be_tuned ||
      !std::all_of(op.inputs.begin(), op.inputs.end(), is_integer_constant))
    return false;
  if (op.node.op == "Range") return Range(op);
  if (op.node.op == "Cumsum") return CumsumOfUniform(op);
  return ir::IsOneOf(op.node, {"Greater", "GreaterEqual", "Less", "LessEqual"}) &&
         HasOnlyExactIntegers(op.values.Of(op.in(0))) &&
         HasOnlyExactIntegers(op.values.Of(op.in(1))) && LowerElementwise(op);
}

}  // namespace tenon::plan
