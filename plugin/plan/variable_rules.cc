// Reads and writes of resource variables.

#include <algorithm>

#include "plugin/ir/ops.h"
#include "plugin/plan/rules.h"

namespace tenon::plan {
namespace {

// A scatter changes a sparse variable under any snapshot, so TensorFlow copies it for each read.
// Gathers need no copy, if they are sure to run before the next write.
bool IsOnlyGatheredFrom(const ir::Node& read, const Function& function) {
  const int position = function.positions[read.id];
  int last = position;
  for (const ir::Node* user : read.users) {
    const bool takes_value =
        std::any_of(user->inputs.begin(), user->inputs.end(),
                    [&](const ir::Edge& e) { return e.node == &read && !e.is_control(); });
    if (takes_value && user->op != "GatherV2") return false;
    if (takes_value) last = std::max(last, function.positions[user->id]);
  }
  // The read waits for its first user, so they are neighbours unless there are several.
  return std::all_of(
      function.order.begin() + position + 1, function.order.begin() + last + 1,
      [](const ir::Node* node) { return ir::IsOneOf(*node, {"Const", "GatherV2"}); });
}

bool Read(Op& op) {
  VariableState* variable = op.lowering.FindVariable(op.inputs[0]);
  if (!variable || variable->is_lost || variable->type != op.node.output_types[0] ||
      !SizeOf(variable->type))
    return false;
  if (variable->current &&
      (!variable->is_sparse || IsOnlyGatheredFrom(op.node, op.lowering.function()))) {
    op.values.Of(*variable->current).is_volatile = variable->is_sparse;
    return op.Return(*variable->current);
  }
  op.outputs = op.lowering.AddHostStep(op.node, op.inputs, variable->shape);
  return true;
}

bool ShapeOfVariable(Op& op) {
  const VariableState* variable = op.lowering.FindVariable(op.inputs[0]);
  if (!variable || variable->is_lost || ElementCount(variable->shape) > INT32_MAX ||
      !ElementCount(variable->shape))
    return false;
  const int64_t rank = variable->shape.size();
  return op.Return(op.values.Integers(op.node.output_types[0], {rank}, variable->shape));
}

bool Write(Op& op) {
  VariableState* variable = op.lowering.FindVariable(op.inputs[0]);
  const View& given = op.in(1);
  if (op.lowering.loop || !variable || variable->is_lost || !IsComputed(variable->type) ||
      op.type(1) != variable->type || given.shape != variable->shape || !given.count()) {
    return false;
  }
  const bool assigns = op.node.op == "AssignVariableOp";
  // TensorFlow's kernel can take a whole tensor over, where this would copy it.
  if (assigns && !op.values.Of(given).is_fusible()) return false;
  Value write{Value::kMap, variable->type, variable->shape, {op.values.ForLoop(given).Squeezed()}};
  write.domain = write.operands[0].shape;
  write.function = Elementwise::Find(assigns                               ? "Move"
                                     : op.node.op == "AssignAddVariableOp" ? "AddV2"
                                                                           : "Sub",
                                     variable->type);
  if (!assigns) {
    // Not the snapshot, or an update by another thread since then would be lost.
    const int current = op.values.Add({Value::kCurrent, variable->type, variable->shape});
    write.operands.insert(write.operands.begin(), View::Dense(current, write.domain));
  }
  op.lowering.AddWrite(std::move(write), *variable);
  return true;
}

[[maybe_unused]] const bool kRegistered = RegisterRules({
    {"AssignAddVariableOp", {Write, Rule::kVariable, true}},
    {"AssignSubVariableOp", {Write, Rule::kVariable, true}},
    {"AssignVariableOp", {Write, Rule::kVariable}},
    {"ReadVariableOp", {Read, Rule::kVariable}},
    {"VariableShape", {ShapeOfVariable, Rule::kVariable}},
});

}  // namespace
}  // namespace tenon::plan
