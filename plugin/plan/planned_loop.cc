#include "plugin/plan/planned_loop.h"

#include <algorithm>
#include <utility>

#include "plugin/ir/ops.h"
#include "plugin/plan/lists.h"
#include "plugin/plan/loop_bodies.h"
#include "plugin/plan/number_types.h"

namespace tenon::plan {
namespace {

using ir::Edge, ir::Node;

// The test runs once more than the body, which a planned loop leaves out.
bool TestsWithEffects(const Function& function) {
  return std::any_of(function.order.begin(), function.order.end(), [&](const Node* node) {
    return node->is_stateful && !function.is_conditional[node->id] && !ir::OnlyReadsOrPasses(*node);
  });
}

}  // namespace

PlannedLoop::PlannedLoop(Op& op)
    : op_(op),
      lowering_(op.lowering),
      values_(op.values),
      loop_(*op.node.loop),
      function_(lowering_.function().Inner(op.node)),
      outer_(std::exchange(lowering_.loop, this)),
      scope_(values_.AddScope(outer_ ? outer_->scope() : 0)),
      first_value_(values_.size()) {}

PlannedLoop::~PlannedLoop() { lowering_.loop = outer_; }

bool PlannedLoop::Lower() {
  if (TestsWithEffects(function_)) return false;
  std::vector<Operand> arguments = op_.inputs;
  for (int i = 0; i < static_cast<int>(arguments.size()); ++i) {
    if (arguments[i].list && arguments[i].list->variable >= 0) return false;
    const std::optional<Operand> first = i < loop_.variables ? Enter(i) : arguments[i];
    if (!first) return false;
    arguments[i] = *first;
  }
  const std::optional<std::vector<Operand>> results = lowering_.Inline(function_, arguments);
  if (!results || iterations_ < 0) return false;
  if (iterations_ == 0) {
    op_.outputs.assign(op_.inputs.begin(), op_.inputs.begin() + loop_.variables);
    return !lowering_.has_effects(scope_);
  }
  std::vector<Later<std::optional<Operand>>> finals;
  for (int i = 0; i < loop_.variables; ++i) {
    const Operand& next = (*results)[i];
    if (next.is_dead || !finals.emplace_back(Leave(i, arguments[i], next))) return false;
  }
  if (lowering_.has_given_up()) return false;
  FindAccumulators();
  BatchAccumulators();
  lowering_.loop = outer_;
  AddLoop();
  for (const Later<void>& step : after_loop_) step();
  for (const auto& final : finals) {
    const std::optional<Operand> output = final();
    if (!output) return false;
    op_.Return(*output);
  }
  return true;
}

// What each iteration adds to the variable, if that is a known integer.
std::optional<int64_t> PlannedLoop::Increment(int variable) {
  const Node& sum = *Origin(loop_.results[variable]->inputs[0]).node;
  if (!ir::IsOneOf(sum, {"Add", "AddV2", "Sub"})) return std::nullopt;
  for (int side = 0; side < (sum.op == "Sub" ? 1 : 2); ++side) {
    if (Origin(sum.inputs[side]).node != loop_.switches[variable]) continue;
    const Node* other = Origin(sum.inputs[1 - side]).node;
    if (other->op == "Switch") other = other->inputs[0].node;
    Operand term;
    if (other->constant) {
      term = values_.Constant(other->constant);
    } else if (const int index = other->Get<int64_t>("index");
               other->op == ir::kArgumentOp &&
               (index >= loop_.variables || loop_.IsInvariant(index))) {
      term = op_.inputs[index];
    } else {
      break;
    }
    const std::optional<Shape> amount =
        term.view.rank() == 0 ? lowering_.Integers(term) : std::nullopt;
    if (amount && (*amount)[0] && (*amount)[0] > -INT32_MAX && (*amount)[0] < INT32_MAX)
      return sum.op == "Sub" ? -(*amount)[0] : (*amount)[0];
  }
  return std::nullopt;
}

// Returns what the variable is at the start of an iteration.
std::optional<Operand> PlannedLoop::Enter(int variable) {
  const Operand& initial = op_.inputs[variable];
  if (loop_.IsInvariant(variable)) return initial;
  if (initial.list) {
    List list = *initial.list;
    list.variable = variable;
    return Operand(std::make_shared<const List>(list));
  }
  const Value& value = values_.Of(initial.view);
  if (!SizeOf(value.type) || !value.has_shape || !initial.view.count()) return std::nullopt;
  if (IsIndexType(value.type) && initial.view.rank() == 0) {
    const std::optional<int64_t> increment = Increment(variable);
    // Where a counter starts may differ on every call, as an optimizer's count of steps does.
    if (const std::optional<Shape> start = increment ? lowering_.Position(initial) : std::nullopt) {
      Operand counter = values_.Integers(value.type, {}, *start);
      counter.slope = {*increment};
      return counter;
    }
  }
  carried_index_[variable] = Carry(initial.view);
  return Operand(View::Dense(carried_.back().in, initial.view.shape));
}

int PlannedLoop::Carry(const View& initial) {
  Value in{Value::kItem, values_.Of(initial).type, initial.shape};
  const View dense = values_.Dense(initial);
  in.after = {dense.value};
  in.scope = scope_;
  carried_.push_back({values_.Add(std::move(in)), initial, dense});
  return static_cast<int>(carried_.size()) - 1;
}

View PlannedLoop::CarryItem(int variable, const View& initial) {
  if (!initial.count()) return initial;
  int& index = lists_[variable].carried;
  if (index < 0) index = Carry(initial);
  return View::Dense(carried_[index].in, initial.shape);
}

bool PlannedLoop::NoteItemRead(int variable, const ListIndex& index) {
  std::optional<ListIndex>& read_at = lists_[variable].read_at;
  if (!read_at) read_at = index;
  return *read_at == index;
}

View PlannedLoop::Item(const View& sequence) {
  View item = sequence.At(0, 0);
  if (sequence.strides[0] == 0 || !item.count()) return item;
  Value value{Value::kItem, values_.Of(sequence).type, item.shape, {}, {sequence.value}};
  value.base = {sequence.value, {}, {}, sequence.offset};
  value.iteration_step = sequence.strides[0];
  value.scope = scope_;
  item.value = values_.Intern(std::move(value));
  item.offset = 0;
  return item;
}

// The reverse of Item, for what needs no storing.
std::optional<View> PlannedLoop::SequenceOf(const View& item) const {
  const Value& value = values_.Of(item);
  if (value.scope != scope_) return item.Insert(0, iterations_);
  if (!item.count()) return values_.Zeros(value.type, item.shape).Insert(0, iterations_);
  if (value.kind != Value::kItem || value.base.value < 0) return std::nullopt;
  View sequence = item.Insert(0, iterations_, value.iteration_step);
  sequence.value = value.base.value;
  sequence.offset += value.base.offset;
  return sequence;
}

// Gives the sequence of the item's values. If it has to be stored, `step` says in which direction.
// With a step of 0, only the last of them is of any use.
PlannedLoop::Later<View> PlannedLoop::Collect(const Operand& item, int64_t step) {
  const std::optional<View> known = item.slope.empty() ? SequenceOf(item.view) : Table(item);
  if (known) return [known] { return *known; };
  const auto is_same = [&](const Stored& other) {
    return other.item == item.view && other.step == step;
  };
  const size_t index = std::find_if(stored_.begin(), stored_.end(), is_same) - stored_.begin();
  if (index == stored_.size()) stored_.push_back({item.view, step});
  return [this, index] { return *stored_[index].sequence; };
}

// Returns null if the variable changes in a way that a planned loop cannot follow.
PlannedLoop::Later<std::optional<Operand>> PlannedLoop::Leave(int variable, const Operand& first,
                                                              const Operand& next) {
  if (loop_.IsInvariant(variable)) return [first] { return first; };
  if (first.list) return LeaveList(variable, next);
  if (!first.slope.empty()) {
    const uint64_t last =
        (*lowering_.Integers(first.view))[0] + static_cast<uint64_t>(iterations_ * first.slope[0]);
    const View final =
        values_.Integers(values_.Of(first.view).type, {}, {static_cast<int64_t>(last)});
    return [final] { return Operand(final); };
  }
  const int index = carried_index_.at(variable);
  const View view = lowering_.Plain(next);
  if (!values_.Of(view).has_shape || view.shape != first.view.shape) return nullptr;
  values_.Of(view).is_relied_on = true;
  carried_[index].next = view;
  return [this, index] { return Operand(*carried_[index].final); };
}

PlannedLoop::Later<std::optional<Operand>> PlannedLoop::LeaveList(int variable,
                                                                  const Operand& next) {
  if (!next.list || next.list->variable != variable) return nullptr;
  const List &change = *next.list, &entered = *op_.inputs[variable].list;
  const ListUse use = lists_[variable];
  const auto as_operand = [](const std::optional<List>& list) {
    return list ? std::optional(Operand(std::make_shared<const List>(*list))) : std::nullopt;
  };
  if (!change.written_at) {
    if (change.has_popped && use.is_length_read) return nullptr;
    if (use.carried >= 0)
      carried_[use.carried].next =
          View::Dense(carried_[use.carried].in, carried_[use.carried].initial.shape);
    List list = entered;
    if (change.has_popped) list.length -= iterations_;
    if (list.items)
      list.items = list.length ? std::optional(list.items->Slice(0, 0, list.length)) : std::nullopt;
    return [=] { return as_operand(list); };
  }
  const ListIndex at = *change.written_at;
  const int64_t last = at.first + (iterations_ - 1) * at.step;
  // An iteration must not read what an earlier one wrote, but for one item that all of them write.
  if ((use.read_at && !(*use.read_at == at)) ||
      (use.is_length_read && std::max(at.first, last) >= entered.length))
    return nullptr;
  Later<View> items;
  if (use.carried >= 0) {
    Carried& carried = carried_[use.carried];
    carried.next = lowering_.Plain(change.written);
    if (carried.next.shape != carried.initial.shape) return nullptr;
    items = [this, use] { return carried_[use.carried].final->Insert(0); };
  } else {
    Later<View> sequence = change.written.slope.empty() && at.step
                               ? BatchItems(change.written.view, at.step)
                               : nullptr;
    if (!sequence) sequence = Collect(change.written, at.step);
    items = [=] {
      return at.step > 0   ? sequence()
             : at.step < 0 ? sequence().Reversed()
                           : sequence().Slice(0, iterations_ - 1, 1);
    };
  }
  return [=] { return as_operand(WithItems(values_, entered, std::min(at.first, last), items())); };
}

int PlannedLoop::UsesInBody(int value) const {
  int uses = 0;
  for (int id = std::max(value, first_value_); id < values_.size(); ++id) {
    for (const View& operand : values_[id].operands) {
      // Most values of 16 bits are passed by, since their users take the float32 behind them.
      if (operand.value == value && (!IsNarrowed(values_, {id}) || UsesInBody(id))) ++uses;
    }
    for (const int earlier : values_[id].after) uses += earlier == value;
  }
  for (const Carried& carried : carried_) uses += carried.next.value == value;
  for (const Stored& stored : stored_) uses += stored.item.value == value;
  return uses;
}

void PlannedLoop::FindAccumulators() {
  for (Carried& carried : carried_) {
    // The variable must be a term of the sum that is its next value, and be used for nothing else.
    int term = carried.in;
    for (int id = term; id < values_.size() && term != carried.next.value; ++id) {
      const Value& sum = values_[id];
      const auto takes_term = [&](const View& operand) {
        return operand == View::Dense(term, sum.domain);
      };
      if (sum.kind == Value::kMap &&
          std::any_of(sum.operands.begin(), sum.operands.end(), takes_term) &&
          sum.function->name == "AddV2" && UsesInBody(term) == 1) {
        term = id;
      }
    }
    carried.is_accumulator = term == carried.next.value && term != carried.in &&
                             UsesInBody(term) == 1 &&
                             carried.next == View::Dense(term, carried.initial.shape) &&
                             values_[term].bytes() == values_[carried.in].bytes();
  }
}

void PlannedLoop::AddLoop() {
  Value loop{Value::kLoop, DType::kOther};
  loop.index = iterations_;
  loop.node = &op_.node;
  loop.scope = values_.ParentOf(scope_);
  const bool has_effects = lowering_.has_effects(scope_);
  if (has_effects) loop.keeps = {lowering_.LastEffect(scope_)};
  LoopBodies bodies(values_, scope_, first_value_, iterations_, carried_, stored_);
  const bool may_split = !has_effects && !outer_ && !lowering_.backend.is_checked();
  loop.bodies = bodies.Build(may_split ? lowering_.backend.threads() : 1);
  bodies.AddResults(has_effects ? lowering_.AddEffect(std::move(loop), true)
                                : values_.Add(std::move(loop)));
}

}  // namespace tenon::plan
