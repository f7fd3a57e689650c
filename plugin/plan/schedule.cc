#include "plugin/plan/schedule.h"

#include <algorithm>
#include <map>
#include <utility>

#include "plugin/ir/disjoint_sets.h"

namespace tenon::plan {
namespace {

// By id, but with each after what it reads.
std::vector<int> InOrder(const Values& values, const std::vector<bool>& is_live) {
  std::vector<int> order;
  std::vector<bool> is_seen(values.size());
  std::vector<std::pair<int, size_t>> path;  // Each with its next input.
  for (int root = 0; root < values.size(); ++root) {
    if (is_live[root] && !is_seen[root]) path.emplace_back(root, 0);
    while (!path.empty()) {
      const auto [id, next] = path.back();
      const Value& value = values[id];
      const size_t operands = value.operands.size();
      is_seen[id] = true;
      if (path.back().second++ == operands + value.after.size()) {
        order.push_back(id);
        path.pop_back();
        continue;
      }
      const int input = next < operands ? value.operands[next].value : value.after[next - operands];
      if (!is_seen[input]) path.emplace_back(input, 0);
    }
  }
  return order;
}

}  // namespace

Schedule::Schedule(const Values& values, const std::vector<bool>& is_live)
    : orders(values.scopes()),
      values_(values),
      is_live_(is_live),
      live_(InOrder(values, is_live)),
      inputs_(values.size()),
      uses_(values.size()),
      stage_(values.size()),
      last_use_(values.size()),
      unit_of_(values.size(), -1),
      marks_(values.size(), -1),
      is_stored_(values.size()) {
  FindUses();
  PlaceEarly();
  MoveToUsers();
  ChooseStoredValues();
  FormUnits();
  PutReadsBeforeWrites();
  for (const int unit : OrderUnits(units, Sinks()))
    orders[values[units[unit].values[0]].scope].push_back(unit);
}

bool Schedule::Computes(int unit, const Value& user, const View& operand) const {
  return (!is_stored_[operand.value] || unit_of_[operand.value] == unit) &&
         MayInline(user, operand);
}

void Schedule::FormUnits() {
  ir::DisjointSets sets(values_.size());
  for (const int id : live_) {
    // Two loops that read the same tensor read it once if they are one.
    int previous = -1;
    for (const Use& use : uses_[id]) {
      const Value& user = values_[use.user];
      if (use.may_inline && stage_[use.user] == stage_[id]) sets.Unite(id, use.user);
      if ((user.kind != Value::kMap && user.kind != Value::kReduce) || user.domain.empty() ||
          ElementCount(user.domain) != ElementCount(values_[id].shape) ||
          values_[id].kind == Value::kConstant) {
        continue;
      }
      if (previous >= 0 && stage_[previous] == stage_[use.user] &&
          values_[previous].domain == user.domain &&
          values_[previous].precision() == user.precision() &&
          (user.variable < 0 || use.may_inline) &&
          (values_[previous].variable < 0 || use.may_inline)) {
        sets.Unite(previous, use.user);
      }
      previous = use.user;
    }
  }
  std::vector<int> unit_of_set(values_.size(), -1);
  for (const int id : live_) {
    if (!is_stored_[id]) continue;
    int& unit = unit_of_set[sets.Find(id)];
    if (unit < 0) {
      unit = static_cast<int>(units.size());
      units.push_back({{}, {}, stage_[id]});
    }
    unit_of_[id] = unit;
    units[unit].values.push_back(id);
    const Value& value = values_[id];
    if (value.kind > Value::kCurrent && value.kind != Value::kItem && value.variable < 0)
      units[unit].bytes += value.bytes();
    units[unit].is_late |=
        value.kind == Value::kHost || value.kind == Value::kLoop || value.kind == Value::kPack;
    units[unit].is_step =
        value.is_fusible() || (value.kind >= Value::kCall && value.kind <= Value::kLoop);
  }
  marks_.assign(values_.size(), -1);
  for (int unit = 0; unit < static_cast<int>(units.size()); ++unit) {
    FillLoop(unit);
    AddNeeds(unit);
  }
}

// Adds to what a loop stores everything that it computes on the way.
void Schedule::FillLoop(int unit) {
  std::vector<int>& members = units[unit].values;
  for (size_t i = 0; i < members.size(); ++i) {
    for (const View& operand : values_[members[i]].operands) {
      if (!is_stored_[operand.value] && std::exchange(marks_[operand.value], unit) != unit)
        members.push_back(operand.value);
    }
  }
  std::sort(members.begin(), members.end());
}

void Schedule::AddNeeds(int unit) {
  std::vector<int>& needs = units[unit].needs;
  for (const int member : units[unit].values) {
    for (const int input : inputs_[member]) {
      if (is_stored_[input] && unit_of_[input] != unit) needs.push_back(unit_of_[input]);
    }
  }
  std::sort(needs.begin(), needs.end());
  needs.erase(std::unique(needs.begin(), needs.end()), needs.end());
}

// A variable can be updated in place once nothing needs its old value.
void Schedule::PutReadsBeforeWrites() {
  std::map<int, std::vector<int>> writers;  // By the unit of the old value.
  for (const int id : live_) {
    for (const int old : values_[id].overwrites) {
      if (is_live_[old]) writers[unit_of_[old]].push_back(unit_of_[id]);
    }
  }
  for (int reader = 0; reader < static_cast<int>(units.size()) && !writers.empty(); ++reader) {
    for (const int need : units[reader].needs) {
      const auto found = writers.find(need);
      for (size_t i = 0; found != writers.end() && i < found->second.size(); ++i) {
        // An earlier stage cannot be waiting for the writer.
        const int writer = found->second[i];
        if (units[reader].stage < units[writer].stage) {
          units[writer].waits_for.push_back(reader);
        } else if (reader != writer) {
          units[writer].is_late = true;
          units[writer].is_last_sink = true;
        }
      }
    }
  }
}

std::vector<int> Schedule::Sinks() const {
  std::vector<int> sinks;
  for (const int id : live_) {
    if (values_[id].is_sink) sinks.push_back(unit_of_[id]);
  }
  return sinks;
}

}  // namespace tenon::plan
