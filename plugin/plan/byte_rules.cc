// The shifts, masks and stacking that unpack weights of fewer than 8 bits. However a program spells
// them, they are a function of one byte. So TensorFlow's kernels run on all 256 bytes while the
// plan is made, and the whole chain becomes one table, which stored_weights.cc can recognize.

#include <algorithm>
#include <cstring>
#include <numeric>

#include "plugin/ir/ops.h"
#include "plugin/kernels/byte_table.h"
#include "plugin/plan/rules.h"

namespace tenon::plan {
namespace {

using kernels::ByteTable;

// Beyond this a table is slower than one of TensorFlow's kernels, and pays only for weights.
constexpr int64_t kFewBytes = 64 << 10;

// Element i of the view's value is `field` of element i of the source.
struct Function {
  int source;
  ByteTable::Field field;
};

std::optional<Function> FunctionOf(const Values& values, const View& view) {
  const Value& value = values.Of(view);
  if (view.count() != ElementCount(value.shape)) return std::nullopt;
  if (value.kind == Value::kCall && value.step->byte_table &&
      value.step->byte_table->fields.size() == 1)
    return Function{value.operands[0].value, value.step->byte_table->fields[0]};
  Function identity{view.value};
  std::iota(identity.field.begin(), identity.field.end(), 0);
  return IsByte(value.type) ? std::optional(identity) : std::nullopt;
}

bool HaveOneLayout(const View& a, const View& b) {
  return a.shape == b.shape && a.strides == b.strides && a.offset == b.offset;
}

int AddTable(Op& op, int source, ByteTable table) {
  const int64_t count = ElementCount(op.values[source].shape);
  kernels::Step step = kernels::LookUpStep(std::move(table), count, op.node.output_types[0]);
  step.name = ir::kFusedStep;
  return op.values.Call(std::move(step), {View::Dense(source, {count})}).value;
}

bool Stack(Op& op) {
  View view = op.in(0);
  const int64_t axis = op.Int("axis"), count = op.inputs.size(), rank = view.rank() + 1;
  ByteTable table;
  int source = -1;
  for (const Operand& input : op.inputs) {
    const std::optional<Function> function = FunctionOf(op.values, input.view);
    if (!function || !HaveOneLayout(input.view, view) ||
        (source >= 0 && function->source != source))
      return false;
    source = function->source;
    table.fields.push_back(function->field);
  }
  if (axis < -rank || axis >= rank || count < 2) return false;
  view.value = AddTable(op, source, std::move(table));
  view.offset *= count;
  for (int64_t& stride : view.strides) stride *= count;
  return op.Return(view.Insert((axis + rank) % rank, count, 1));
}

bool Apply(Op& op) {
  std::optional<View> result;
  int source = -1, rank = 0;
  bool continues = false;
  std::vector<TensorPtr> inputs, outputs;
  for (const Operand& input : op.inputs) {
    const Value& value = op.values.Of(input.view);
    const TensorPtr& tensor =
        inputs.emplace_back(op.lowering.backend.NewConstant(value.type, {256}));
    rank = std::max(rank, input.view.rank());
    if (value.kind == Value::kConstant && input.view.count() == 1) {
      std::memset(tensor->data, IntegerAt(value.type, value.constant->data, input.view.offset),
                  256);
      continue;
    }
    const std::optional<Function> function = FunctionOf(op.values, input.view);
    if (!function ||
        (result && (function->source != source || !HaveOneLayout(input.view, *result))))
      return false;
    result = input.view;
    source = function->source;
    continues |= source != input.view.value;
    std::memcpy(tensor->data, function->field.data(), 256);
  }
  if (!result || result->rank() != rank) return false;
  const Value::Kind kind = op.values[source].kind;
  const bool may_start =
      ir::IsOneOf(op.node, {"BitwiseAnd", "LeftShift", "RightShift"}) &&
      (kind == Value::kSnapshot || kind == Value::kConstant || result->count() <= kFewBytes);
  if ((!continues && !may_start) ||
      !op.lowering.backend.RunHost(op.node, inputs, outputs, Backend::HostRun::kFolding))
    return false;
  ByteTable table{{{}}};
  std::memcpy(table.fields[0].data(), outputs[0]->data, 256);
  result->value = AddTable(op, source, std::move(table));
  return op.Return(*result);
}

}  // namespace

bool MayBeByteTable(const ir::Node& node) {
  const auto is_small = [](DType type) { return SizeOf(type) == 1; };
  const auto inputs = node.inputs.begin(), end = inputs + node.data_inputs();
  return node.may_be_tuned && node.output_types.size() == 1 && is_small(node.output_types[0]) &&
         std::all_of(inputs, end, [&](const ir::Edge& edge) { return is_small(edge.type()); }) &&
         std::any_of(inputs, end, [](const ir::Edge& edge) { return IsByte(edge.type()); }) &&
         ir::IsOneOf(node, {"AddV2", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Cast", "Greater",
                            "GreaterEqual", "LeftShift", "Less", "LessEqual", "Pack", "RightShift",
                            "SelectV2", "Sub"});
}

bool LowerByteTable(Op& op) {
  return MayBeByteTable(op.node) &&
         op.lowering.ApplyRule(op, {op.node.op == "Pack" ? Stack : Apply, Rule::kArithmetic});
}

}  // namespace tenon::plan
