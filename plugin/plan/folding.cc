// Lowering's part that computes while planning. TensorFlow's own kernels do the arithmetic on
// shapes, so every op that a program may use for that is covered.

#include <algorithm>

#include "plugin/plan/lowering.h"
#include "plugin/plan/rules.h"

namespace tenon::plan {
namespace {

constexpr int64_t kMostFolded = 1024;  // Elements.
constexpr int64_t kMostGuarded = 64;   // Elements.
constexpr int kMostEvaluated = 64;     // Values, for one operand.

bool MayFold(const ir::Node& node) {
  return node.may_be_tuned && !node.is_stateful && !node.loop && !node.output_types.empty() &&
         std::all_of(node.output_types.begin(), node.output_types.end(), SizeOf);
}

bool IsInteger(DType type) { return IsIndexType(type) || type == DType::kInt16; }

Shape ElementsOf(const Tensor& tensor) {
  Shape elements(ElementCount(tensor.shape));
  for (size_t i = 0; i < elements.size(); ++i) elements[i] = IntegerAt(tensor.type, tensor.data, i);
  return elements;
}

}  // namespace

TensorPtr Lowering::ConstantOf(const View& view) {
  const Value& value = values.Of(view);
  const bool is_known =
      value.kind == Value::kConstant && SizeOf(value.type) && view.count() <= kMostFolded;
  return is_known ? values.Extract(value.constant, view) : nullptr;
}

bool Lowering::Fold(Op& op) {
  const auto is_constant = [&](const Operand& in) {
    return in.is_plain() && values.Of(in.view).kind == Value::kConstant;
  };
  if (!std::all_of(op.inputs.begin(), op.inputs.end(), is_constant) || !MayFold(op.node))
    return false;
  std::vector<TensorPtr> inputs, outputs;
  std::vector<Backend::KnownInput> known;
  for (const Operand& input : op.inputs) {
    if (!inputs.emplace_back(ConstantOf(input.view))) return false;
    known.push_back({input.view.shape, inputs.back()});
  }
  // Floats are worth computing now only on their way to becoming sizes, when they are few.
  const std::vector<std::optional<Shape>> shapes = backend.InferShapes(op.node, known);
  for (size_t i = 0; i < shapes.size(); ++i) {
    const bool is_integer = op.node.output_types[i] >= DType::kBool;
    if (shapes[i] ? ElementCount(*shapes[i]) > (is_integer ? kMostFolded : 8) : !is_integer)
      return false;
  }
  if (!backend.RunHost(op.node, inputs, outputs, Backend::HostRun::kFolding)) return false;
  const auto is_small = [](const TensorPtr& t) {
    return t && ElementCount(t->shape) <= kMostFolded;
  };
  if (!std::all_of(outputs.begin(), outputs.end(), is_small)) return false;
  for (const TensorPtr& output : outputs) {
    output->is_constant = true;
    op.Return(values.Constant(output));
  }
  return true;
}

void Lowering::GuardValue(int slot) {
  guards.slots[slot_guards_.at(slot)].elements = ElementsOf(*slots_[slot]);
}

// Adds to `slots` those whose values the result depends on.
TensorPtr Lowering::Evaluate(const View& view, std::vector<int>& slots, int& budget) {
  const Value& value = values.Of(view);
  if (value.kind == Value::kConstant) return ConstantOf(view);
  if (--budget < 0 || !value.has_shape || !IsInteger(value.type) ||
      std::max(view.count(), ElementCount(value.shape)) > kMostGuarded) {
    return nullptr;
  }
  TensorPtr whole;
  if (value.kind == Value::kInput) {
    slots.push_back(static_cast<int>(value.index));
    whole = slots_[value.index];
  } else if (value.kind == Value::kCall && value.index == Value::kCopyCall) {
    whole = Evaluate(value.operands[0], slots, budget);
  } else if (value.kind == Value::kResult && values[value.after[0]].kind == Value::kHost &&
             MayFold(*value.node)) {
    std::vector<TensorPtr> inputs, outputs;
    for (const View& operand : values[value.after[0]].operands) {
      if (!inputs.emplace_back(Evaluate(operand, slots, budget))) return nullptr;
    }
    if (backend.RunHost(*value.node, inputs, outputs, Backend::HostRun::kFolding))
      whole = outputs[value.index];
  }
  return whole && whole->shape == value.shape ? values.Extract(whole, view) : nullptr;
}

std::optional<Shape> Lowering::Integers(const Operand& operand) {
  if (!operand.is_plain()) return std::nullopt;
  std::vector<int> slots;
  int budget = kMostEvaluated;
  const TensorPtr tensor = Evaluate(operand.view, slots, budget);
  if (!tensor || (!IsInteger(tensor->type) && tensor->type != DType::kBool)) return std::nullopt;
  for (const int slot : slots) GuardValue(slot);
  return ElementsOf(*tensor);
}

std::optional<Shape> Lowering::Position(const Operand& operand) {
  const bool is_known = outermost_.function->is_single_op ||
                        (operand.is_plain() && values.Of(operand.view).kind == Value::kConstant);
  return is_known ? Integers(operand) : std::nullopt;
}

}  // namespace tenon::plan
