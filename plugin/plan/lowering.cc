#include "plugin/plan/lowering.h"

#include <algorithm>
#include <utility>

#include "plugin/ir/ops.h"
#include "plugin/plan/number_types.h"
#include "plugin/plan/planned_loop.h"
#include "plugin/plan/rules.h"

namespace tenon::plan {
namespace {

using ir::Edge, ir::Node;

// A constant of an earlier plan that is no larger than this is a constant of the next one too.
constexpr int64_t kMostKnownElements = 32;

Operand DeadOperand() {
  Operand operand;
  operand.is_dead = true;
  return operand;
}

View ConstantNode(Values& values, const Node& node) {
  const View view = values.Constant(node.constant, node.is_uniform);
  return node.spread_shape ? view.Broadcast(*node.spread_shape) : view;
}

bool PassesInputsOn(const Node& node) {
  return node.op == ir::kResultOp ||
         (node.may_be_tuned &&
          ir::IsOneOf(node, {"Identity", "IdentityN", "NoOp", "PlaceholderWithDefault",
                             "PreventGradient", "StopGradient"}));
}

bool MakesList(const Node& node) {
  return ir::IsOneOf(node, {"EmptyTensorList", "TensorListFromTensor", "TensorListReserve"});
}

}  // namespace

Lowering::Lowering(const Function& function, const std::vector<TensorPtr>& slots, Backend& backend)
    : backend(backend), values(backend), slots_(slots), outermost_{&function} {}

void Lowering::Run(int start) {
  const Function& function = *outermost_.function;
  outermost_.start = start;
  outermost_.first_slot = function.first_slots[function.order[start]->id];
  for (end = start; end < static_cast<int>(function.order.size()); ++end) {
    if (LowerNode(*function.order[end]) == Outcome::kEndsPlan) break;
  }
  Export();
}

std::optional<std::vector<Operand>> Lowering::Inline(const Function& inner,
                                                     const std::vector<Operand>& arguments) {
  Walk walk{&inner, 0, 0};
  walk.of_arguments = ancestors_;
  walk.operands.resize(inner.first_slots[inner.order[0]->id]);
  for (size_t i = 0; i < inner.arguments.size(); ++i)
    walk.operands[inner.arguments[i]] = arguments[i];
  Walk* const outer = std::exchange(walk_, &walk);
  const Node* const outer_node = values.node;
  for (size_t i = 0; i < inner.order.size() && !gave_up_; ++i) {
    if (LowerNode(*inner.order[i]) == Outcome::kEndsPlan) gave_up_ = true;
  }
  walk_ = outer;
  values.node = outer_node;
  ancestors_ = {has_effects(0) ? LastEffect(0) : -1, walk.of_arguments.write};
  if (gave_up_) return std::nullopt;
  std::vector<Operand> results;
  for (const int slot : inner.results)
    results.push_back(slot < 0 ? DeadOperand() : walk.operands[slot]);
  return results;
}

Lowering::Outcome Lowering::LowerNode(const Node& node) {
  Op op{*this, values, node};
  values.node = &node;
  ancestors_ = walk_->of_arguments;
  bool is_dead = false;
  op.inputs.reserve(node.inputs.size());
  for (const Edge& input : node.inputs) {
    Operand operand = Read(input);
    is_dead |= operand.is_dead;
    if (!input.is_control()) op.inputs.push_back(std::move(operand));
    if (const int position = function().positions[input.node->id]; position >= walk_->start) {
      const Ancestors& theirs = walk_->ancestors[position - walk_->start];
      ancestors_ = {std::max(ancestors_.effect, theirs.effect),
                    std::max(ancestors_.write, theirs.write)};
    }
  }
  if (node.op == "Merge") {
    const auto live =
        std::find_if(op.inputs.begin(), op.inputs.end(), [](auto& in) { return !in.is_dead; });
    is_dead = live == op.inputs.end();
    if (!is_dead)
      op.outputs = {*live, values.Integers(DType::kInt32, {}, {live - op.inputs.begin()})};
  } else if (!is_dead && LowerLive(op) == Outcome::kEndsPlan) {
    return Outcome::kEndsPlan;
  }
  op.outputs.resize(node.output_types.size(), DeadOperand());
  walk_->operands.emplace_back().is_dead = is_dead;
  std::move(op.outputs.begin(), op.outputs.end(), std::back_inserter(walk_->operands));
  walk_->ancestors.push_back(ancestors_);
  return Outcome::kLowered;
}

Lowering::Outcome Lowering::LowerLive(Op& op) {
  const Node& node = op.node;
  if (node.constant) {
    op.Return(ConstantNode(values, node));
    return Outcome::kLowered;
  }
  if (node.op == "LoopCond" && loop && &loop->function() == &function()) {
    if (!loop->TakeTest(op)) GiveUpLoop();
    return Outcome::kLowered;
  }
  if (PassesInputsOn(node) || node.op == "LoopCond") {
    op.outputs = std::move(op.inputs);
    return Outcome::kLowered;
  }
  if (ir::IsOneOf(node, {"Switch", "_SwitchN"})) return LowerSwitch(op);
  const Rule* rule = FindRule(node);
  if (MustWaitForShapes(op, rule)) return Outcome::kEndsPlan;
  if (node.loop) return LowerLoop(op);
  if (loop && loop->LowerCounting(op, rule)) return Outcome::kLowered;
  const bool folds_first = !rule || rule->kind == Rule::kArithmetic;
  if ((folds_first && Fold(op)) || (rule && ApplyRule(op, *rule)) || (!folds_first && Fold(op)))
    return Outcome::kLowered;
  if (!LowerLargeIntegerConstants(op) && !LowerIndexArithmetic(op) && !LowerByteTable(op))
    op.outputs = AddHostStep(node, op.inputs);
  return Outcome::kLowered;
}

bool Lowering::MustWaitForShapes(const Op& op, const Rule* rule) {
  if (!rule && !op.node.loop) return false;
  const bool is_first = walk_ == &outermost_ && walk_->ancestors.empty();
  if (is_first) return false;
  if (op.node.op == "RandomUniform" && !op.Sizes(0)) return true;  // See random_rules.cc.
  // A list that passes to another plan becomes TensorFlow's, so it is better made there.
  if (MakesList(op.node) && has_unknown_shapes_ && !has_lists_ && !loop) return true;
  if (rule && rule->kind == Rule::kList && !MakesList(op.node) && !op.inputs[0].list) return false;
  for (const Operand& input : op.inputs) {
    if (input.view.value < 0) continue;
    const Value& value = values.Of(input.view);
    if (!value.has_shape && SizeOf(value.type)) return true;
    if (!rule || rule->kind != Rule::kVariable || value.type != DType::kResource) continue;
    if (const VariableState* variable = FindVariable(input);
        variable && (variable->is_lost || (variable->is_sparse && has_unknown_shapes_)))
      return true;
  }
  return false;
}

bool Lowering::ApplyRule(Op& op, const Rule& rule) {
  for (Operand& input : op.inputs) {
    if (!input.is_plain() && rule.kind != Rule::kList) input = Plain(input);
    if (input.view.value < 0) continue;
    Value& value = values.Of(input.view);
    if (!value.has_shape) return false;
    value.is_relied_on = true;
    const bool is_empty =
        !input.view.count() && !(IsIndexType(value.type) && input.view.rank() == 1);
    if (rule.kind == Rule::kArithmetic && is_empty && !rule.takes_empty_inputs) return false;
  }
  if (gave_up_ || !(rule.kind == Rule::kArithmetic ? LowerWidened(op, rule) : rule.lower(op))) {
    op.outputs.clear();
    return false;
  }
  has_lists_ |= MakesList(op.node);
  return true;
}

Lowering::Outcome Lowering::LowerSwitch(Op& op) {
  const Operand& choice = op.inputs[1];
  if (!choice.is_plain()) return Outcome::kEndsPlan;
  const Value& value = values.Of(choice.view);
  if (value.kind != Value::kConstant && (value.kind != Value::kInput || loop))
    return Outcome::kEndsPlan;
  if (choice.view.rank() != 0) {
    op.outputs = AddHostStep(op.node, op.inputs);  // It raises the error.
    return Outcome::kLowered;
  }
  if (value.kind == Value::kInput) GuardValue(static_cast<int>(value.index));
  const Tensor& tensor = value.kind == Value::kInput ? *slots_[value.index] : *value.constant;
  const uint64_t port = IntegerAt(tensor.type, tensor.data, choice.view.offset);
  op.outputs.assign(op.node.output_types.size(), DeadOperand());
  op.outputs[std::min<uint64_t>(port, op.outputs.size() - 1)] = op.inputs[0];
  return Outcome::kLowered;
}

Lowering::Outcome Lowering::LowerLoop(Op& op) {
  for (Operand& input : op.inputs) {
    if (!input.list) input = Plain(input);
    if (!input.list) values.Of(input.view).is_relied_on = true;
  }
  const int size = values.size();
  const EffectOrder order = order_;
  const Ancestors ancestors = ancestors_;
  const bool had_unknown_shapes = has_unknown_shapes_;
  if (!gave_up_ && PlannedLoop(op).Lower()) return Outcome::kLowered;
  if (loop) return Outcome::kEndsPlan;
  gave_up_ = false;
  has_unknown_shapes_ = had_unknown_shapes;
  values.Truncate(size);
  order_ = order;
  ancestors_ = ancestors;
  op.outputs = AddHostStep(op.node, op.inputs);
  return Outcome::kLowered;
}

View Lowering::Plain(const Operand& operand) {
  if (operand.is_plain()) return operand.view;
  if (!operand.list || operand.list->variable >= 0) {
    if (!operand.slope.empty() && loop->iterations() > 0) return loop->Item(loop->Table(operand));
    GiveUpLoop();
    return values.Scalar(0);
  }
  const List& list = *operand.list;
  Value value{Value::kList, DType::kVariant};
  if (list.items) {
    // One item that is repeated, such as a loop's weights, is shared and not copied.
    const View& items = *list.items;
    const bool repeats = items.strides[0] == 0;
    value.operands = {repeats ? values.Escape(items.At(0, 0)).Insert(0) : values.Escape(items)};
  }
  value.index = list.length;
  value.list_type = std::make_shared<const ListType>(list.type);
  return {values.Add(std::move(value))};
}

Operand Lowering::Read(const Edge& edge) {
  const int slot = function().Slot(edge);
  if (slot >= walk_->first_slot) return walk_->operands[slot - walk_->first_slot];
  const Node& source = *edge.node;
  if (edge.is_control() && !function().is_conditional[source.id]) return {};
  if (!edge.is_control() && source.constant) {
    const Operand ran = Read({edge.node, Edge::kControl});
    return ran.is_dead ? ran : ConstantNode(values, source);
  }
  const auto [entry, is_new] = walk_->earlier.try_emplace(slot);
  if (is_new) entry->second = Import(slot, edge.is_control());
  return entry->second;
}

Operand Lowering::Import(int slot, bool is_control) {
  const TensorPtr& tensor = slots_[slot];
  const bool is_dead = tensor == DeadTensor();
  slot_guards_[slot] = guards.slots.size();
  guards.slots.push_back({slot, is_dead, is_dead || is_control ? Shape() : tensor->shape});
  if (is_dead || is_control) return is_dead ? DeadOperand() : Operand();
  if (tensor->is_constant && (IsIndexType(tensor->type) || tensor->type == DType::kBool) &&
      ElementCount(tensor->shape) <= kMostKnownElements) {
    GuardValue(slot);
    return values.Constant(tensor);
  }
  Value value{Value::kInput, tensor->type, tensor->shape};
  value.index = slot;
  return View::Dense(values.Add(std::move(value)), tensor->shape);
}

void Lowering::Export() {
  for (int position = outermost_.start; position < end; ++position) {
    const Node& node = *function().order[position];
    // A copy that only a result needs is put down to the node that the result comes from.
    values.node = node.op == ir::kResultOp ? node.inputs[0].node : &node;
    while (values.node->op == "Identity") values.node = values.node->inputs[0].node;
    for (int port = Edge::kControl; port < static_cast<int>(node.output_types.size()); ++port) {
      const int slot = function().first_slots[node.id] + 1 + port;
      const Operand& operand = outermost_.operands[slot - outermost_.first_slot];
      if (function().last_uses[slot] < end) continue;
      if (operand.is_dead) {
        exports.emplace_back(slot, std::nullopt);
      } else if (port != Edge::kControl && !node.constant) {
        exports.emplace_back(slot, values.Escape(Plain(operand)));
        values.Of(*exports.back().second).is_sink = true;
      }
    }
  }
  for (const auto& [slot, operand] : outermost_.earlier) {
    if (function().last_uses[slot] < end) dropped_slots.push_back(slot);
  }
}

}  // namespace tenon::plan
