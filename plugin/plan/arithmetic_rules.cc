// Element-wise ops and reductions, which fused loops compute.

#include <algorithm>

#include "plugin/ir/ops.h"
#include "plugin/plan/rules.h"

namespace tenon::plan {
namespace {

using Reduction = FusedLoop::Reduction;

// Up to this many doubles, calling the C library for each is no worse than a host step.
constexpr int64_t kFewDoubles = 256;
// Fewer indices may be sizes, which folding.cc follows through host steps. On more, TensorFlow's
// kernels are faster.
constexpr int64_t kLeastIndices = 65, kMostIndices = 32 << 10;

bool BroadcastAll(std::vector<View>& operands) {
  Shape shape;
  for (const View& operand : operands) {
    if (!BroadcastShapes(shape, operand.shape)) return false;
  }
  if (!IsReasonable(shape)) return false;
  for (View& operand : operands) {
    if (operand.shape != shape) operand = operand.Broadcast(shape);
  }
  return true;
}

// The powers that Grappler spells out for the CPU.
std::optional<View> SimplePower(Values& values, const View& base, const View& exponent) {
  const std::optional<double> power = values.Number(exponent);
  if (power != 2 && power != 3) return std::nullopt;
  const View square = values.Map("Square", {base});
  return power == 2 ? square : values.Map("Mul", {base, square});
}

bool AddN(Op& op) {
  View sum = op.in(0);
  for (size_t i = 1; i < op.inputs.size(); ++i) {
    if (op.in(i).shape != sum.shape) return false;
    sum = op.values.Map("AddV2", {sum, op.in(i)});
  }
  return op.Return(sum);
}

std::optional<int> ChannelAxis(const Op& op) {
  const std::string layout = op.node.Get<std::string>("data_format");
  if (op.in(0).rank() < 2 || (layout != "NHWC" && layout != "NCHW")) return std::nullopt;
  return layout == "NCHW" ? 1 : op.in(0).rank() - 1;
}

bool BiasAdd(Op& op) {
  const std::optional<int> axis = ChannelAxis(op);
  View bias = op.in(1);
  if (!axis || bias.shape != Shape{op.in(0).shape[*axis]}) return false;
  while (bias.rank() < op.in(0).rank() - *axis) bias = bias.Insert(1);
  return op.Return(op.values.Map("AddV2", {op.in(0), bias.Broadcast(op.in(0).shape)}));
}

bool BiasAddGrad(Op& op) {
  const std::optional<int> axis = ChannelAxis(op);
  if (!axis) return false;
  Shape kept(op.in(0).rank(), 1);
  kept[*axis] = op.in(0).shape[*axis];
  return op.Return(op.values.Reshape(SumOf(op.values, op.in(0), kept, 1), {kept[*axis]}));
}

// Its condition is a scalar, a vector that chooses rows, or as large as the others.
bool Select(Op& op) {
  View condition = op.in(0);
  const Shape& shape = op.in(1).shape;
  if (condition.rank() == 1 && !shape.empty() && condition.shape[0] == shape[0]) {
    while (condition.rank() < op.in(1).rank()) condition = condition.Insert(1);
  } else if (condition.rank() && condition.shape != shape) {
    return false;
  }
  return op.in(2).shape == shape &&
         op.Return(op.values.Map("SelectV2", {condition.Broadcast(shape), op.in(1), op.in(2)}));
}

bool Reduce(Op& op) {
  const std::optional<Shape> axes = op.Sizes(1);
  if (!axes) return false;
  const View& input = op.in(0);
  const int rank = input.rank();
  std::vector<bool> reduced(rank);
  for (const int64_t axis : *axes) {
    if (axis < -rank || axis >= rank || reduced[(axis + rank) % rank]) return false;
    reduced[(axis + rank) % rank] = true;
  }
  Shape kept, shape;
  for (int i = 0; i < rank; ++i) {
    kept.push_back(reduced[i] ? 1 : input.shape[i]);
    if (!reduced[i] || op.Int("keep_dims")) shape.push_back(kept.back());
  }
  Values& values = op.values;
  const std::string& name = op.node.op;
  const double terms = input.count() / ElementCount(kept);
  const View result =
      name == "Min"
          ? values.Map("Neg", {values.Reduce(Reduction::kMax, values.Map("Neg", {input}), kept, 1)})
      : name == "Max" ? values.Reduce(Reduction::kMax, input, kept, 1)
                      : SumOf(values, input, kept, name == "Mean" ? terms : 1);
  return op.Return(values.Reshape(result, shape));
}

bool L2Loss(Op& op) {
  if (op.in(0).count() == 1) return false;  // A reduction of nothing is not divided.
  const View squares = op.values.Map("Square", {op.in(0)});
  return op.Return(op.values.Reshape(
      op.values.Reduce(Reduction::kSum, squares, Shape(squares.rank(), 1), 2), {}));
}

bool LogSoftmax(Op& op) {
  const View& logits = op.in(0);
  if (logits.rank() == 0) return false;
  Shape kept = logits.shape;
  kept.back() = 1;
  Values& values = op.values;
  const View largest = values.Reduce(Reduction::kMax, logits, kept, 1);
  const View shifted = values.Map("Sub", {logits, largest.Broadcast(logits.shape)});
  const View sum = values.Reduce(Reduction::kSum, values.Map("Exp", {shifted}), kept, 1);
  return op.Return(values.Map("Sub", {shifted, values.Map("Log", {sum}).Broadcast(logits.shape)}));
}

[[maybe_unused]] const bool kRegistered = RegisterRules({
    {"AddN", {AddN, Rule::kArithmetic, true}},
    {"BiasAdd", {BiasAdd, Rule::kArithmetic, true}},
    {"BiasAddGrad", {BiasAddGrad, Rule::kArithmetic, true}},
    {"L2Loss", {L2Loss, Rule::kArithmetic, true}},
    {"LogSoftmax", {LogSoftmax, Rule::kArithmetic, true}},
    {"Max", {Reduce, Rule::kArithmetic, true}},
    {"Mean", {Reduce, Rule::kArithmetic, true}},
    {"Min", {Reduce, Rule::kArithmetic, true}},
    {"Select", {Select, Rule::kArithmetic, true}},
    {"Sum", {Reduce, Rule::kArithmetic, true}},
});

}  // namespace

bool LowerElementwise(Op& op) {
  const Elementwise& row = *Elementwise::Find(op.node.op);
  std::vector<View> operands;
  for (const Operand& input : op.inputs) {
    if (row.shapes == Elementwise::kEqual && input.view.shape != op.in(0).shape) return false;
    operands.push_back(input.view);
  }
  if (static_cast<int>(operands.size()) < row.arity)
    operands.push_back(op.values.Scalar(op.Float("alpha")));
  if (static_cast<int>(operands.size()) != row.arity || !BroadcastAll(operands)) return false;
  if (op.Int(ir::kAccumulatesAttribute) && op.values.IsZero(operands[0]))
    return op.Return(operands[1]);
  if (row.name == "ReluGrad") {
    if (const auto routed = RoutedReluGradient(op.values, operands[0], operands[1]))
      return op.Return(*routed);
  }
  if (row.name == "Pow") {
    if (const auto power = SimplePower(op.values, operands[0], operands[1]))
      return op.Return(*power);
  }
  if (op.type(0) == DType::kFloat64 && operands[0].count() > kFewDoubles &&
      ir::IsOneOf(op.node, {"Erf", "Erfc", "Pow"}))
    return false;
  const std::string_view function = row.name == "Add" ? "AddV2" : row.name;
  const DType type = op.node.output_types[0];
  return op.Return(
      op.values.Map(function, std::move(operands), IsShortFloat(type) ? DType::kFloat32 : type));
}

bool LowerIndexArithmetic(Op& op) {
  const auto lower = [](Op& op) {
    std::vector<View> operands;
    for (const Operand& input : op.inputs) operands.push_back(input.view);
    if (!BroadcastAll(operands) || operands[0].count() < kLeastIndices ||
        operands[0].count() > kMostIndices)
      return false;
    const auto map = [&](std::string_view function, std::vector<View> arguments) {
      return op.values.Map(*Elementwise::Find(function, DType::kFloat64), std::move(arguments),
                           op.node.output_types[0]);
    };
    const View result = map(op.node.op, std::move(operands));
    return op.Return(ir::IsOneOf(op.node, {"AddV2", "Sub"}) ? map("ToInt32", {result}) : result);
  };
  const auto is_long = [](const Operand& input) {
    return input.is_plain() && input.view.count() >= kLeastIndices;
  };
  return op.node.may_be_tuned &&
         ir::IsOneOf(op.node, {"AddV2", "Equal", "Greater", "GreaterEqual", "Less", "LessEqual",
                               "Maximum", "Minimum", "NotEqual", "SelectV2", "Sub"}) &&
         op.type(1) == DType::kInt32 && std::any_of(op.inputs.begin(), op.inputs.end(), is_long) &&
         op.lowering.ApplyRule(op, {lower, Rule::kArithmetic});
}

}  // namespace tenon::plan
