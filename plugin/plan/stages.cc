// Schedule's part that gives each value a stage. Stages never fall along an edge, and rise wherever
// one pass over memory has to end before the next can begin. Neighbours on one stage and of one
// shape can then share a fused loop, and no path leaves that loop and comes back.

#include <algorithm>
#include <climits>

#include "plugin/plan/schedule.h"

namespace tenon::plan {
namespace {

// The most arithmetic, in additions, that is done twice to spare a value from being stored.
constexpr int kMostRecomputed = 4;
// Going past one step, to the next loop, holds a value's operands only while that step runs.
constexpr int kShortMove = 2;

bool IsHeldAnyway(const Value& value) {
  return value.kind == Value::kInput || value.kind == Value::kSnapshot ||
         value.kind == Value::kConstant || value.kind == Value::kItem ||
         value.kind == Value::kCurrent;
}

// What computing a value again would take.
struct Recipe {
  int cost = INT_MAX / 4;
  std::vector<int> sources;  // The large values that it starts from.
};

}  // namespace

bool Schedule::MayInline(const Value& user, const View& operand) const {
  const Value& value = values_[operand.value];
  return (user.kind == Value::kMap || user.kind == Value::kReduce) &&
         (value.kind == Value::kMap || value.kind == Value::kLookup) && value.scope == user.scope &&
         value.is_held_by_tiles() && value.precision() == user.precision() && operand.offset == 0 &&
         operand.shape == value.domain && operand.is_dense() &&
         (value.kind != Value::kLookup || user.kind == Value::kMap);
}

// How many stages must lie between a stored value and its user. A smaller loop can come first
// within one stage, so factors for each channel do not cut a large loop in two.
int Schedule::Gap(int from, int to) const {
  const Value &source = values_[from], &user = values_[to];
  if (IsHeldAnyway(source)) return 0;
  return source.is_fusible() && user.is_fusible() &&
                 ElementCount(source.domain) < ElementCount(user.domain)
             ? 0
             : 1;
}

void Schedule::FindUses() {
  std::vector<int> loops(values_.scopes(), -1);
  for (const int id : live_) {
    for (const LoopBody& body : values_[id].bodies) loops[body.scope] = id;
  }
  for (const int id : live_) {
    const Value& value = values_[id];
    const auto add = [&](int input, bool may_inline) {
      // What a loop's body takes from outside, the loop does.
      int user = id;
      while (values_[user].scope != values_[input].scope) user = loops[values_[user].scope];
      inputs_[user].push_back(input);
      uses_[input].push_back({user, may_inline});
      if (!may_inline) is_stored_[input] = true;
    };
    for (const View& operand : value.operands) add(operand.value, MayInline(value, operand));
    for (const int earlier : value.after) add(earlier, false);
    if (value.is_sink || value.home || !value.is_fusible()) is_stored_[id] = true;
  }
}

void Schedule::PlaceEarly() {
  for (const int id : live_) {
    for (const Use& use : uses_[id]) {
      stage_[use.user] =
          std::max(stage_[use.user], stage_[id] + (use.may_inline ? 0 : Gap(id, use.user)));
    }
  }
}

// What only later values need, such as a factor of a gradient, is better computed among them than
// stored until then, unless that keeps more memory alive than it frees.
void Schedule::MoveToUsers() {
  for (const int id : live_) {
    for (const Use& use : uses_[id]) last_use_[id] = std::max(last_use_[id], stage_[use.user]);
  }
  for (auto at = live_.rbegin(); at != live_.rend(); ++at) {
    const int id = *at;
    int latest = INT_MAX, joined = INT_MAX;
    for (const Use& use : uses_[id]) {
      latest = std::min(latest, stage_[use.user] - (use.may_inline ? 0 : Gap(id, use.user)));
      if (use.may_inline) joined = std::min(joined, stage_[use.user]);
    }
    if (joined == INT_MAX || joined != latest || latest == stage_[id]) continue;
    int64_t prolonged = 0;
    for (const int input : inputs_[id]) {
      const Value& value = values_[input];
      const bool is_large = value.kind != Value::kLookup && 8 * value.bytes() > values_[id].bytes();
      if (is_large && !IsHeldAnyway(value) && last_use_[input] < latest && marks_[input] != id)
        prolonged += value.bytes();
      marks_[input] = id;
    }
    if (latest > stage_[id] + kShortMove && prolonged > values_[id].bytes()) continue;
    stage_[id] = latest;
    for (const int input : inputs_[id]) last_use_[input] = std::max(last_use_[input], latest);
  }
}

// A value that a later stage needs too, as a gradient needs x - mean beside x, is computed again
// there if that is cheap and keeps no more alive. Writing and reading it would cost far more.
void Schedule::ChooseStoredValues() {
  std::vector<Recipe> recipes(values_.size());
  for (const int id : live_) {
    const Value& value = values_[id];
    if (is_stored_[id]) continue;
    Recipe& recipe = recipes[id];
    recipe.cost = value.kind == Value::kMap ? value.function->cost : 0;
    for (const View& operand : value.operands) {
      if (value.kind == Value::kLookup ||
          8 * values_[operand.value].bytes() <= ElementCount(value.shape) * 4)
        continue;
      const Recipe& inner = recipes[operand.value];
      if (MayInline(value, operand) && !is_stored_[operand.value] && inner.cost < kMostRecomputed) {
        recipe.cost += inner.cost;
        recipe.sources.insert(recipe.sources.end(), inner.sources.begin(), inner.sources.end());
      } else {
        recipe.sources.push_back(operand.value);
      }
    }
    std::sort(recipe.sources.begin(), recipe.sources.end());
    recipe.sources.erase(std::unique(recipe.sources.begin(), recipe.sources.end()),
                         recipe.sources.end());
    if (last_use_[id] <= stage_[id]) continue;
    int64_t prolonged = 0;
    for (const int source : recipe.sources) {
      if (last_use_[source] < last_use_[id] && !IsHeldAnyway(values_[source]))
        prolonged += values_[source].bytes();
    }
    if (recipe.cost > kMostRecomputed || recipe.sources.size() > (prolonged ? 1u : 2u) ||
        prolonged > value.bytes()) {
      is_stored_[id] = true;
      continue;
    }
    for (const int source : recipe.sources) {
      is_stored_[source] = true;
      last_use_[source] = std::max(last_use_[source], last_use_[id]);
    }
  }
}

}  // namespace tenon::plan
