// PlannedLoop's part for counters: integers to which each iteration adds the same. They give the
// number of iterations and the places in lists, and are gone by the time that the loop runs.

#include <algorithm>

#include "plugin/ir/ops.h"
#include "plugin/plan/planned_loop.h"

namespace tenon::plan {
namespace {

// A longer loop would need large tables of its counters, and gains nothing from the cut.
constexpr int64_t kMostIterations = 1 << 22;
constexpr int64_t kForever = INT64_MAX;
// A counter may be a vector with an index for each dimension, as the bounds of a slice are.
constexpr int64_t kMostCounterElements = 8;

bool IsCounter(const Operand& operand) { return !operand.slope.empty(); }

Shape ElementsAt(Lowering& lowering, const Operand& counter, int64_t iteration) {
  Shape elements = *lowering.Integers(counter.view);
  for (size_t i = 0; i < counter.slope.size(); ++i)
    elements[i] = elements[i] + static_cast<uint64_t>(iteration) * counter.slope[i];
  return elements;
}

// Whether the op's result is a counter if its inputs are counters or constants.
bool IsLinear(const Op& op) {
  const auto counters = std::count_if(op.inputs.begin(), op.inputs.end(), IsCounter);
  if (op.node.output_types.size() != 1 || !IsIndexType(op.node.output_types[0])) return false;
  if (ir::IsOneOf(op.node, {"Add", "AddV2", "Cast", "Neg", "Pack", "Sub"})) return true;
  if (op.node.op == "Mul") return counters == 1;
  if (op.node.op == "ConcatV2") return !IsCounter(op.inputs.back());
  return counters == 1 && IsCounter(op.inputs[0]) &&
         ir::IsOneOf(op.node, {"ExpandDims", "Reshape", "Squeeze", "StridedSlice"});
}

bool LowerLinear(Op& op) {
  Op first = PlannedLoop::InIteration(op, 0), second = PlannedLoop::InIteration(op, 1);
  if (!op.lowering.Fold(first) || !op.lowering.Fold(second)) return false;
  Operand result = first.outputs[0];
  const Shape before = *op.lowering.Integers(result),
              after = *op.lowering.Integers(second.outputs[0]);
  for (size_t i = 0; i < before.size() && before != after; ++i)
    result.slope.push_back(after[i] - static_cast<uint64_t>(before[i]));
  return op.Return(result);
}

Operand Test(int64_t true_for) {
  Operand test;
  test.true_for = true_for;
  return test;
}

bool LowerComparison(Op& op) {
  // With 128 bits nothing overflows. The test is then that a difference is positive.
  __int128 start = ir::IsOneOf(op.node, {"GreaterEqual", "LessEqual"}), slope = 0;
  for (int side = 0; side < 2; ++side) {
    const Operand& input = op.inputs[side];
    const std::optional<Shape> first = input.view.value >= 0 && input.view.rank() == 0
                                           ? op.lowering.Integers(input.view)
                                           : std::nullopt;
    if (!first) return false;
    const __int128 sign = (side == 0) == (op.node.op[0] == 'G') ? 1 : -1;
    start += sign * (*first)[0];
    if (IsCounter(input)) slope += sign * input.slope[0];
  }
  if (start <= 0) return slope <= 0 && op.Return(Test(0));
  const __int128 count = slope >= 0 ? kForever : (start - slope - 1) / -slope;
  if (count > kMostIterations) return op.Return(Test(kForever));
  for (const Operand& input : op.inputs) {
    // A counter that wraps round would go on.
    const __int128 last =
        IsCounter(input) ? ElementsAt(op.lowering, input, 0)[0] + count * input.slope[0] : 0;
    if (last > INT32_MAX || last < INT32_MIN) return false;
  }
  return op.Return(Test(static_cast<int64_t>(count)));
}

std::optional<int64_t> TrueFor(Lowering& lowering, const Operand& test) {
  if (test.true_for >= 0) return test.true_for;
  const std::optional<Shape> constant =
      test.view.rank() == 0 ? lowering.Integers(test) : std::nullopt;
  return constant ? std::optional((*constant)[0] ? kForever : 0) : std::nullopt;
}

bool LowerConnective(Op& op) {
  const std::optional<int64_t> a = TrueFor(op.lowering, op.inputs[0]),
                               b = TrueFor(op.lowering, op.inputs[1]);
  return a && b &&
         op.Return(Test(op.node.op == "LogicalAnd" ? std::min(*a, *b) : std::max(*a, *b)));
}

}  // namespace

Op PlannedLoop::InIteration(const Op& op, int64_t iteration) {
  Op copy = op;
  for (Operand& input : copy.inputs) {
    if (!IsCounter(input)) continue;
    input = op.values.Integers(op.values.Of(input.view).type, input.view.shape,
                               ElementsAt(op.lowering, input, iteration));
  }
  return copy;
}

bool PlannedLoop::LowerCounting(Op& op, const Rule* rule) {
  if (std::any_of(op.inputs.begin(), op.inputs.end(),
                  [](const Operand& in) { return in.true_for >= 0; }))
    return ir::IsOneOf(op.node, {"LogicalAnd", "LogicalOr"}) && LowerConnective(op);
  if (std::none_of(op.inputs.begin(), op.inputs.end(), IsCounter)) return false;
  if (IsLinear(op)) return LowerLinear(op);
  if (iterations_ < 0)
    return ir::IsOneOf(op.node, {"Greater", "GreaterEqual", "Less", "LessEqual"}) &&
           LowerComparison(op);
  if (!rule) return false;
  if (op.node.op == "StridedSliceGrad") return LowerSliceGradient(op);
  return ir::IsOneOf(op.node, {"GatherV2", "Slice", "StridedSlice"}) && LowerSlice(op, *rule);
}

bool PlannedLoop::TakeTest(Op& op) {
  const std::optional<int64_t> count = TrueFor(lowering_, op.inputs[0]);
  if (!count || *count > kMostIterations) return false;
  iterations_ = *count;
  return op.Return(values_.Integers(DType::kBool, {}, {iterations_ > 0}));
}

View PlannedLoop::Table(const Operand& counter) {
  Shape elements = ElementsAt(lowering_, counter, 0), shape = counter.view.shape;
  const size_t width = elements.size();
  for (size_t i = width; i < width * iterations_; ++i)
    elements.push_back(elements[i - width] + static_cast<uint64_t>(counter.slope[i % width]));
  shape.insert(shape.begin(), iterations_);
  return values_.Integers(values_.Of(counter.view).type, shape, elements);
}

Operand PlannedLoop::Element(const View& sequence) {
  const Value& value = values_.Of(sequence);
  const View first = sequence.At(0, 0);
  if (value.kind != Value::kConstant || !IsIndexType(value.type) || first.rank() > 1 ||
      first.count() > kMostCounterElements || !sequence.strides[0]) {
    return Item(sequence);
  }
  Operand counter = first;
  for (int64_t i = 0; i < first.count(); ++i) {
    const View column = first.rank() ? sequence.At(1, i) : sequence;
    const auto at = [&](int64_t k) -> uint64_t {
      return IntegerAt(value.type, value.constant->data, column.offset + k * column.strides[0]);
    };
    const uint64_t slope = at(1) - at(0);
    for (int64_t k = 2; k < iterations_; ++k) {
      if (at(k) - at(k - 1) != slope) return Item(sequence);
    }
    counter.slope.push_back(static_cast<int64_t>(slope));
  }
  if (counter.slope == Shape(first.count())) counter.slope.clear();
  return counter;
}

}  // namespace tenon::plan
