// Lowering's part for what is not pure: host steps, and variables. Host steps run in the order of
// their nodes. A write waits for the host steps among its ancestors, and a stateful host step for
// the writes among its own.

#include <algorithm>
#include <string_view>

#include "plugin/ir/ops.h"
#include "plugin/plan/lowering.h"
#include "plugin/plan/planned_loop.h"

namespace tenon::plan {
namespace {

constexpr size_t kMostRememberedSums = 32;

bool KeepsShapeOfVariable(const ir::Node& node) {
  for (const std::string_view family :
       {"AssignAdd", "AssignSub", "ResourceApply", "ResourceScatter", "ResourceSparseApply",
        "ResourceStridedSlice", "Rng"}) {
    if (node.op.compare(0, family.size(), family) == 0) return true;
  }
  return false;
}

}  // namespace

VariableState* Lowering::FindVariable(const Operand& handle) {
  if (!handle.is_plain() || values.Of(handle.view).kind != Value::kInput) return nullptr;
  const int slot = static_cast<int>(values.Of(handle.view).index);
  const auto [entry, is_new] = handles_.try_emplace(slot, -1);
  if (is_new) {
    VariableGuard& guard = guards.variables.emplace_back(VariableGuard{slot});
    const std::shared_ptr<Variable> variable = backend.FindVariable(*slots_[slot]);
    if (const TensorPtr value = variable ? variable->Snapshot(guard.is_sparse) : nullptr) {
      const int own = static_cast<int>(guards.variables.size()) - 1;
      guard.first_alias = variable_indices_.emplace(variable->identity(), own).first->second;
      guard.type = value->type;
      guard.shape = value->shape;
      entry->second = guard.first_alias;
    }
  }
  const int index = entry->second;
  if (index < 0) return nullptr;
  if (!order_.variables.count(index)) {
    const VariableGuard& guard = guards.variables[index];
    Value snapshot{Value::kSnapshot, guard.type, guard.shape};
    snapshot.index = index;
    const int id = values.Add(std::move(snapshot));
    order_.variables[index] = {
        index, guard.type,     guard.shape, guard.is_sparse, View::Dense(id, guard.shape),
        id,    lost_variables_};
  }
  return &order_.variables[index];
}

int Lowering::AddEffect(Value value, bool is_stateful) {
  const int scope = loop ? loop->scope() : 0;
  if (is_stateful || has_effects(scope)) value.scope = scope;
  for (const View& operand : value.operands)
    value.scope = std::max(value.scope, values.Of(operand).scope);
  if (has_effects(value.scope)) value.after.push_back(LastEffect(value.scope));
  if (is_stateful || values.node->has_controls()) {
    std::vector<int>& writes = order_.unawaited_writes;
    const auto later = std::upper_bound(writes.begin(), writes.end(), ancestors_.write);
    value.after.insert(value.after.end(), writes.begin(), later);
    writes.erase(writes.begin(), later);
  }
  value.is_sink = true;
  const int id = values.Add(std::move(value));
  order_.last_effects[values[id].scope] = id;
  if (values[id].scope == 0) ancestors_.effect = id;
  return id;
}

int Lowering::AddWrite(Value value, VariableState& variable) {
  if (ancestors_.effect >= 0) value.after.push_back(ancestors_.effect);
  if (values[variable.last_value].variable >= 0) value.after.push_back(variable.last_value);
  value.overwrites = {variable.last_value};
  value.variable = variable.index;
  value.is_sink = true;
  const int id = values.Add(std::move(value));
  variable.last_value = id;
  // After a host step it may have become sparse, and its memory is then no snapshot.
  if (variable.is_sparse) variable.current.reset();
  if (variable.current) variable.current = View::Dense(id, variable.shape);
  order_.unawaited_writes.push_back(id);
  ancestors_.write = id;
  return id;
}

void Lowering::NoteHostWrites(const ir::Node& node, Value& step) {
  if (ir::OnlyReadsOrPasses(node) || !node.is_stateful) return;
  for (const View& input : step.operands) {
    const DType type = values.Of(input).type;
    if (type != DType::kResource && !(type == DType::kVariant && node.loop)) continue;
    if (loop) return GiveUpLoop();
    if (values.Of(input).kind != Value::kInput ||
        type == DType::kVariant) {  // It may lead anywhere.
      lost_variables_ = true;
      for (auto& [index, variable] : order_.variables) variable.is_lost = true;
    } else if (VariableState* variable = FindVariable(input)) {
      variable->current.reset();
      step.overwrites.push_back(variable->last_value);
      const View& assigned = step.operands.back();
      const bool assigns_alike = node.op == "AssignVariableOp" && values.Of(assigned).has_shape &&
                                 assigned.shape == variable->shape;
      variable->is_lost |= !assigns_alike && !KeepsShapeOfVariable(node);
    }
  }
}

std::vector<std::optional<Shape>> Lowering::InferShapes(const ir::Node& node,
                                                        const std::vector<View>& inputs) {
  // oneDNN's convolutions and pools disagree with their shape functions on an empty input.
  const auto is_empty = [&](const View& input) {
    return values.Of(input).has_shape && !input.count();
  };
  const bool may_disagree =
      node.attributes.count("strides") && std::any_of(inputs.begin(), inputs.end(), is_empty);
  if (node.loop || node.output_types.empty() || may_disagree)
    return std::vector<std::optional<Shape>>(node.output_types.size());
  std::vector<Backend::KnownInput> known(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (values.Of(inputs[i]).has_shape) known[i].shape = inputs[i].shape;
    known[i].value = ConstantOf(inputs[i]);
    if (values.Of(inputs[i]).type != DType::kResource) continue;
    const VariableState* variable = FindVariable(inputs[i]);
    if (variable && !variable->is_lost) known[i].variable_shape = variable->shape;
  }
  return backend.InferShapes(node, known);
}

std::vector<Operand> Lowering::AddHostStep(const ir::Node& node, const std::vector<Operand>& inputs,
                                           const std::optional<Shape>& known_shape) {
  Value step{Value::kHost, DType::kOther};
  for (const Operand& input : inputs) step.operands.push_back(values.Escape(Plain(input)));
  if (gave_up_) return std::vector<Operand>(node.output_types.size(), values.Scalar(0));
  // Each variable's update in an optimizer adds 1 to the same count of steps.
  const bool may_repeat = !loop && node.may_be_tuned && node.op == "AddV2";
  for (size_t i = 0; may_repeat && i < order_.host_sums.size(); ++i) {
    const View& sum = order_.host_sums[i];
    const std::vector<View>& terms = values[values.Of(sum).after[0]].operands;
    if (std::is_permutation(terms.begin(), terms.end(), step.operands.begin())) return {sum};
  }
  std::vector<std::optional<Shape>> shapes =
      known_shape ? std::vector{known_shape} : InferShapes(node, step.operands);
  NoteHostWrites(node, step);
  const int id = AddEffect(std::move(step), node.is_stateful);
  std::vector<Operand> outputs;
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (shapes[i] && !IsReasonable(*shapes[i])) shapes[i].reset();
    Value result{Value::kResult, node.output_types[i], shapes[i].value_or(Shape()), {}, {id}};
    result.index = i;
    result.has_shape = shapes[i].has_value();
    result.is_given = true;
    has_unknown_shapes_ |= !result.has_shape;
    const int value = values.Add(std::move(result));
    outputs.push_back(View::Dense(value, values[value].shape));
  }
  if (may_repeat && order_.host_sums.size() < kMostRememberedSums)
    order_.host_sums.push_back(outputs[0].view);
  return outputs;
}

}  // namespace tenon::plan
