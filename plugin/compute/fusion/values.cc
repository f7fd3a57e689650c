#include "plugin/compute/fusion/values.h"

#include <algorithm>
#include <map>
#include <utility>

#include "plugin/compute/elementwise.h"

namespace tenon::fusion {
namespace {

Shape Trimmed(const Shape& shape) {
  return {std::find_if(shape.begin(), shape.end(), [](int64_t size) { return size != 1; }),
          shape.end()};
}

std::string Text(const Shape& shape) {
  std::string text;
  for (const int64_t size : shape) text += (text.empty() ? "" : ",") + std::to_string(size);
  return "[" + text + "]";
}

// Whether no size is negative and the element count is far from overflow.
bool IsValid(const Shape& shape) {
  double count = 1;
  for (const int64_t size : shape) count *= size < 0 ? 0x1p62 : std::max<int64_t>(size, 1);
  return count < 0x1p60;
}

// Widens `shape` to hold `other`, and returns whether the two are compatible.
bool Broadcast(Shape& shape, const Shape& other) {
  if (other.size() > shape.size()) shape.insert(shape.begin(), other.size() - shape.size(), 1);
  auto size = shape.end() - other.size();
  for (const int64_t wanted : other) {
    if (*size == 1) *size = wanted;
    if (*size++ != wanted && wanted != 1) return false;
  }
  return true;
}

// What an op sees. `value` is broadcast to `shape` only when something needs it that large.
struct Slot {
  Shape shape;
  int value = -1;
  std::vector<int64_t> integers = {};
  int variable = -1;
};

using Slots = std::vector<Slot>;

// Each rule gives an op's result, or calls Fail. Its arguments have been checked against its
// signature: `t` for a tensor of floats or booleans, `i` for integers, `v` for a variable.
class Builder {
 public:
  struct Rule {
    std::string signature;
    Slot (Builder::*apply)(const Slots&);
  };

  static const Rule* Find(const std::string& op) {
    static const auto& rules = *new std::map<std::string, Rule>{
        {"Add", {"tt", &Builder::Plus}},
        {"AddN", {"t+", &Builder::AddN}},
        {"AssignAddVariableOp", {"vt", &Builder::Adjust}},
        {"AssignSubVariableOp", {"vt", &Builder::Adjust}},
        {"AssignVariableOp", {"vt", &Builder::Assign}},
        {"BiasAdd", {"tt", &Builder::BiasAdd}},
        {"BiasAddGrad", {"t", &Builder::BiasAddGrad}},
        {"BroadcastTo", {"ti", &Builder::BroadcastTo}},
        {"Cast", {"t", &Builder::Pass}},
        {"ExpandDims", {"ti", &Builder::ExpandDims}},
        {"Identity", {"t", &Builder::Pass}},
        {"LeakyRelu", {"t", &Builder::Leaky}},
        {"LeakyReluGrad", {"tt", &Builder::Leaky}},
        {"Mean", {"ti", &Builder::Reduce}},
        {"ReadVariableOp", {"v", &Builder::Read}},
        {"Relu6Grad", {"tt", &Builder::Alike}},
        {"ReluGrad", {"tt", &Builder::Alike}},
        {"Reshape", {"ti", &Builder::Reshape}},
        {"RsqrtGrad", {"tt", &Builder::EquallyMany}},
        {"Shape", {"t", &Builder::ShapeOf}},
        {"SigmoidGrad", {"tt", &Builder::EquallyMany}},
        {"SqrtGrad", {"tt", &Builder::EquallyMany}},
        {"Squeeze", {"t", &Builder::Squeeze}},
        {"StopGradient", {"t", &Builder::Pass}},
        {"Sum", {"ti", &Builder::Reduce}},
        {"TanhGrad", {"tt", &Builder::EquallyMany}},
        {"Tile", {"ti", &Builder::Tile}},
    };
    const auto found = rules.find(op);
    return found == rules.end() ? nullptr : &found->second;
  }

  Values Build(const Program& program, const std::vector<Argument>& arguments,
               const std::vector<Argument::Type>& output_types) && {
    Slots slots;
    for (const Argument& argument : arguments) slots.push_back(Input(argument, slots.size()));
    for (const Instruction& instruction : program.instructions) {
      Slots operands;
      for (const int slot : instruction.arguments) operands.push_back(slots[slot]);
      slots.push_back(Apply(instruction, operands));
      if (!values_.error.empty()) return std::move(values_);
    }
    for (int i = 0; i < static_cast<int>(program.outputs.size()); ++i) {
      const Slot& slot = slots[program.outputs[i]];
      if ((slot.value < 0) != (output_types[i] == Argument::kIntegers) ||
          (slot.value < 0 && Count(slot.shape) != static_cast<int64_t>(slot.integers.size()))) {
        values_.error = "An output of the fused program has the wrong type";
        return std::move(values_);
      }
      const int value =
          slot.value < 0 ? -1 : InMemory(slot, output_types[i] == Argument::kBool, arguments);
      values_.outputs.push_back({i, slot.shape, value, slot.integers});
    }
    // A variable's buffer is its alone, so it gets a value of its own unless nothing else keeps
    // one.
    for (const auto& [index, slot] : assigned_) {
      values_.variables.push_back({index, slot.shape, IsFresh(slot) ? slot.value : Copy(slot)});
    }
    return std::move(values_);
  }

 private:
  int Add(Value value) {
    value.shape = Trimmed(value.shape);
    values_.list.push_back(std::move(value));
    return static_cast<int>(values_.list.size()) - 1;
  }

  Slot Fail(const std::string& problem) {
    if (values_.error.empty()) values_.error = problem + " (in a fused " + instruction_->op + ")";
    return {{}, Add({Value::kConstant})};
  }

  Slot Mismatch(const Shape& a, const Shape& b) {
    return Fail("Incompatible shapes: " + Text(a) + " vs. " + Text(b));
  }

  int64_t Attribute() const {
    return instruction_->attribute.empty() ? 0 : instruction_->attribute[0];
  }

  Slot Input(const Argument& argument, int index) {
    if (argument.type == Argument::kIntegers) return {argument.shape, -1, argument.integers};
    if (argument.type == Argument::kVariable && argument.same_as != index)
      return {{}, -1, {}, argument.same_as};
    const Slot slot{
        argument.shape,
        Add({Value::kInput, argument.shape, {}, "", index, argument.type == Argument::kBool})};
    if (argument.type != Argument::kVariable) return slot;
    variables_[index] = slot;
    return {{}, -1, {}, index};
  }

  Slot Apply(const Instruction& instruction, const Slots& operands) {
    instruction_ = &instruction;
    std::string signature;
    for (const Slot& slot : operands)
      signature += slot.value >= 0 ? 't' : slot.variable >= 0 ? 'v' : 'i';
    const auto tensors = [&](size_t count) {
      return count && signature == std::string(count, 't');
    };
    if (const Rule* rule = Find(instruction.op)) {
      if (rule->signature == "t+" ? tensors(operands.size()) : signature == rule->signature) {
        return (this->*rule->apply)(operands);
      }
    } else if (const auto function = Elementwise::Find(instruction.op);
               function && tensors(function->arity)) {
      return Map(instruction.op, operands);
    }
    return Fail("Malformed instruction");
  }

  Slot Map(const std::string& function, const Slots& operands) {
    Shape shape;
    Value value{Value::kFunction, {}, {}, function};
    for (const Slot& operand : operands) {
      if (const Shape before = shape; !Broadcast(shape, operand.shape) || !IsValid(shape)) {
        return Mismatch(before, operand.shape);
      }
      Broadcast(value.shape, values_.list[operand.value].shape);
      value.operands.push_back(operand.value);
    }
    return {shape, Add(std::move(value))};
  }

  int Copy(const Slot& slot, bool is_bool = false) {
    return Add({Value::kFunction, slot.shape, {slot.value}, "Identity", 0, is_bool});
  }

  bool IsWhole(const Slot& slot) const {
    return values_.list[slot.value].shape == Trimmed(slot.shape);
  }

  const Value& Storage(int value) const {
    const Value& v = values_.list[value];
    return v.kind == Value::kView ? Storage(v.operands[0]) : v;
  }

  bool IsFresh(const Slot& slot) const {
    const auto shares = [&](const Result& r) {
      return r.value >= 0 && &Storage(r.value) == &Storage(slot.value);
    };
    return IsWhole(slot) && values_.list[slot.value].kind == Value::kFunction &&
           std::none_of(values_.outputs.begin(), values_.outputs.end(), shares) &&
           std::none_of(values_.variables.begin(), values_.variables.end(), shares);
  }

  // Returns a value whose memory can be the output.
  int InMemory(const Slot& slot, bool is_bool, const std::vector<Argument>& arguments) {
    const Value& storage = Storage(slot.value);
    const bool is_variable =
        storage.kind == Value::kInput && arguments[storage.index].type == Argument::kVariable;
    const bool fits =
        IsWhole(slot) && storage.is_bool == is_bool && storage.kind != Value::kConstant;
    return fits && !is_variable ? slot.value : Copy(slot, is_bool);
  }

  Slot View(const Slot& slot, const Shape& shape) {
    if (Trimmed(shape) == Trimmed(slot.shape) || values_.list[slot.value].shape.empty())
      return {shape, slot.value};
    const int source = IsWhole(slot) ? slot.value : Copy(slot);
    return {shape, Add({Value::kView, shape, {source}, "", 0, values_.list[source].is_bool})};
  }

  Slot Pass(const Slots& x) { return x[0]; }
  Slot Plus(const Slots& x) { return Map("AddV2", x); }
  Slot ShapeOf(const Slots& x) {
    return {{static_cast<int64_t>(x[0].shape.size())}, -1, x[0].shape};
  }

  Slot Alike(const Slots& x) {
    return x[0].shape == x[1].shape ? Map(instruction_->op, x) : Mismatch(x[0].shape, x[1].shape);
  }

  Slot EquallyMany(const Slots& x) {
    if (Count(x[0].shape) != Count(x[1].shape)) return Mismatch(x[0].shape, x[1].shape);
    return Map(instruction_->op, {x[0], View(x[1], x[0].shape)});
  }

  Slot Leaky(const Slots& x) {
    if (x[0].shape != x.back().shape) return Mismatch(x[0].shape, x.back().shape);
    Slots operands = x;
    operands.push_back({{}, Add({Value::kConstant, {}, {}, "", Attribute()})});
    return Map(instruction_->op, operands);
  }

  Slot AddN(const Slots& x) {
    Slot sum = x[0];
    for (size_t i = 1; i < x.size(); ++i) {
      sum = x[i].shape == x[0].shape ? Plus({sum, x[i]}) : Mismatch(x[0].shape, x[i].shape);
    }
    return sum;
  }

  Slot BiasAdd(const Slots& x) {
    const bool fits = x[0].shape.size() >= 2 && x[1].shape == Shape{x[0].shape.back()};
    return fits ? Plus(x) : Mismatch(x[0].shape, x[1].shape);
  }

  Slot Read(const Slots& x) { return variables_[x[0].variable]; }

  Slot Write(int variable, const Slot& slot) {
    assigned_[variable] = variables_[variable] = slot;
    return {};
  }

  Slot Assign(const Slots& x) {
    if (Attribute() && Read(x).shape != x[1].shape) return Mismatch(Read(x).shape, x[1].shape);
    return Write(x[0].variable, x[1]);
  }

  Slot Adjust(const Slots& x) {
    if (Read(x).shape != x[1].shape) return Mismatch(Read(x).shape, x[1].shape);
    const char* function = instruction_->op == "AssignAddVariableOp" ? "AddV2" : "Sub";
    return Write(x[0].variable, Map(function, {Read(x), x[1]}));
  }

  Slot Sum(const Slot& x, const Shape& kept, const Shape& shape, bool is_mean) {
    if (kept == x.shape) return View(x, shape);
    double terms = 1;
    for (size_t i = 0; i < kept.size(); ++i) terms *= kept[i] == x.shape[i] ? 1 : x.shape[i];
    Value sum{Value::kSum, shape, {x.value}};
    sum.domain = Trimmed(x.shape), sum.kept = Trimmed(kept), sum.divisor = is_mean ? terms : 1;
    return {shape, Add(std::move(sum))};
  }

  Slot BiasAddGrad(const Slots& x) {
    if (x[0].shape.size() < 2) return Fail("Input tensor must be at least 2D: " + Text(x[0].shape));
    Shape kept(x[0].shape.size(), 1);
    kept.back() = x[0].shape.back();
    return Sum(x[0], kept, {kept.back()}, false);
  }

  Slot Reduce(const Slots& x) {
    const int64_t rank = x[0].shape.size();
    std::vector<bool> reduced(rank);
    for (const int64_t axis : x[1].integers) {
      if (axis < -rank || axis >= rank || reduced[(axis + rank) % rank]) {
        return Fail("Invalid reduction dimensions " + Text(x[1].integers) + " for shape " +
                    Text(x[0].shape));
      }
      reduced[(axis + rank) % rank] = true;
    }
    Shape kept, shape;
    for (int64_t i = 0; i < rank; ++i) {
      kept.push_back(reduced[i] ? 1 : x[0].shape[i]);
      if (!reduced[i] || Attribute()) shape.push_back(kept.back());
    }
    return Sum(x[0], kept, shape, instruction_->op == "Mean");
  }

  Slot Reshape(const Slots& x) {
    Shape shape = x[1].integers;
    if (const auto unknown = std::find(shape.begin(), shape.end(), -1); unknown != shape.end()) {
      // Beside a size of 0, TensorFlow infers the unknown size from the sizes that are not 0.
      *unknown = 1;
      const bool has_zero = IsValid(shape) && Count(shape) == 0;
      const auto count = [&](Shape sizes) {
        if (has_zero) std::replace(sizes.begin(), sizes.end(), 0, 1);
        return Count(sizes);
      };
      if (IsValid(shape)) *unknown = count(x[0].shape) / count(shape);
    }
    if (x[1].shape.size() > 1 || !IsValid(shape) || Count(shape) != Count(x[0].shape)) {
      return Fail("Cannot reshape a tensor of shape " + Text(x[0].shape) + " to " +
                  Text(x[1].integers));
    }
    return View(x[0], shape);
  }

  Slot ExpandDims(const Slots& x) {
    Shape shape = x[0].shape;
    const int64_t places = shape.size() + 1;
    if (x[1].integers.size() != 1 || x[1].integers[0] < -places || x[1].integers[0] >= places) {
      return Fail("Cannot expand dimension " + Text(x[1].integers) + " of shape " + Text(shape));
    }
    shape.insert(shape.begin() + (x[1].integers[0] + places) % places, 1);
    return View(x[0], shape);
  }

  Slot Squeeze(const Slots& x) {
    const std::vector<int64_t>& axes = instruction_->attribute;
    const int64_t rank = x[0].shape.size();
    std::vector<bool> named(rank, axes.empty());
    for (const int64_t axis : axes) {
      if (axis < -rank || axis >= rank || x[0].shape[(axis + rank) % rank] != 1) {
        return Fail("Cannot squeeze dimensions " + Text(axes) + " of shape " + Text(x[0].shape));
      }
      named[(axis + rank) % rank] = true;
    }
    Shape shape;
    for (int64_t i = 0; i < rank; ++i) {
      if (!named[i] || x[0].shape[i] != 1) shape.push_back(x[0].shape[i]);
    }
    return View(x[0], shape);
  }

  Slot BroadcastTo(const Slots& x) {
    Shape shape = x[1].integers;
    const bool fits = x[1].shape.size() == 1 && IsValid(shape) && Broadcast(shape, x[0].shape) &&
                      shape == x[1].integers;
    return fits ? Slot{shape, x[0].value} : Mismatch(x[0].shape, x[1].integers);
  }

  // Each dimension is split in two, the copies and the original, and the first is broadcast.
  Slot Tile(const Slots& x) {
    const Shape& multiples = x[1].integers;
    if (x[1].shape != Shape{static_cast<int64_t>(x[0].shape.size())})
      return Mismatch(x[0].shape, multiples);
    Shape narrow, wide, shape;
    for (size_t i = 0; i < multiples.size(); ++i) {
      narrow.insert(narrow.end(), {1, x[0].shape[i]});
      wide.insert(wide.end(), {multiples[i], x[0].shape[i]});
      if (!IsValid(wide)) return Fail("Cannot tile by " + Text(multiples));
      shape.push_back(multiples[i] * x[0].shape[i]);
    }
    if (Shape same = shape; Broadcast(same, x[0].shape) && same == shape)
      return {shape, x[0].value};
    return View({wide, View(x[0], narrow).value}, shape);
  }

  Values values_;
  const Instruction* instruction_ = nullptr;
  std::map<int, Slot> variables_, assigned_;  // Their present values, by input.
};

}  // namespace

bool IsSupported(const std::string& op) { return Builder::Find(op) || Elementwise::Find(op); }

Values Values::Of(const Program& program, const std::vector<Argument>& arguments,
                  const std::vector<Argument::Type>& output_types) {
  return Builder().Build(program, arguments, output_types);
}

}  // namespace tenon::fusion
