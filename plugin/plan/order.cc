#include "plugin/plan/order.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace tenon::plan {
namespace {

constexpr int64_t kSmallShare = 16;

class Orderer {
 public:
  explicit Orderer(const std::vector<Unit>& units) : units_(units), states_(units.size()) {
    for (int unit = 0; unit < static_cast<int>(units.size()); ++unit) {
      State& state = states_[unit];
      state.before = units[unit].needs;
      state.before.insert(state.before.end(), units[unit].waits_for.begin(),
                          units[unit].waits_for.end());
      // The deepest first, so that the others' results do not wait for it. Small ones wait at no
      // cost, and go first so that a large result is read while it is in the cache.
      int64_t largest = 0;
      for (const int earlier : state.before) largest = std::max(largest, units[earlier].bytes);
      const auto rank = [&](int earlier) {
        const Unit& other = units[earlier];
        return std::tuple(!other.is_step || !other.bytes || kSmallShare * other.bytes > largest,
                          -other.stage, earlier);
      };
      std::sort(state.before.begin(), state.before.end(),
                [&](int a, int b) { return rank(a) < rank(b); });
      state.missing = static_cast<int>(state.before.size());
      for (const int earlier : state.before) states_[earlier].followers.push_back(unit);
      for (const int need : units[unit].needs) ++states_[need].readers;
    }
    for (int unit = 0; unit < static_cast<int>(units.size()); ++unit) {
      if (!units[unit].is_step && states_[unit].before.empty()) MarkDone(unit);
    }
    candidates_.clear();
  }

  void Visit(int sink) {
    std::vector<std::pair<int, size_t>> path = {
        {sink, 0}};  // Each with the next that it waits for.
    while (!path.empty()) {
      auto& [unit, next] = path.back();
      if (states_[unit].is_done) {
        path.pop_back();
      } else if (next < states_[unit].before.size()) {
        path.emplace_back(states_[unit].before[next++], 0);
      } else {
        MarkDone(unit);
        RunWhatFreesMemory();
      }
    }
  }

  std::vector<int> order;

 private:
  struct State {
    std::vector<int> before, followers;
    int missing = 0, readers = 0;  // Those that are not done yet.
    bool is_done = false;
  };

  void MarkDone(int unit) {
    states_[unit].is_done = true;
    order.push_back(unit);
    for (const int need : units_[unit].needs) {
      // Its last reader now frees it.
      if (--states_[need].readers == 1 && units_[need].bytes)
        candidates_.insert(candidates_.end(), states_[need].followers.begin(),
                           states_[need].followers.end());
    }
    for (const int follower : states_[unit].followers) {
      if (--states_[follower].missing == 0) candidates_.push_back(follower);
    }
  }

  bool FreesMemory(const Unit& unit) const {
    int64_t freed = 0;
    for (const int need : unit.needs) freed += states_[need].readers == 1 ? units_[need].bytes : 0;
    return !unit.is_step || (!unit.is_late && freed > 0 && freed >= unit.bytes);
  }

  void RunWhatFreesMemory() {
    while (!candidates_.empty()) {
      const int unit = candidates_.back();
      candidates_.pop_back();
      if (!states_[unit].is_done && !states_[unit].missing && FreesMemory(units_[unit]))
        MarkDone(unit);
    }
  }

  const std::vector<Unit>& units_;
  std::vector<State> states_;
  std::vector<int> candidates_;
};

}  // namespace

std::vector<int> OrderUnits(const std::vector<Unit>& units, std::vector<int> sinks) {
  std::stable_partition(sinks.begin(), sinks.end(),
                        [&](int sink) { return !units[sink].is_last_sink; });
  Orderer orderer(units);
  for (const int sink : sinks) orderer.Visit(sink);
  return std::move(orderer.order);
}

}  // namespace tenon::plan
