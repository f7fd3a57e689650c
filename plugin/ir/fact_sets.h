// Numbers for sets of named facts, such as "this branch was taken". The empty set is 0.

#ifndef TENON_PLUGIN_IR_FACT_SETS_H_
#define TENON_PLUGIN_IR_FACT_SETS_H_

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace tenon::ir {

// Equal numbers mean equal sets. Equal sets have equal numbers too, unless they are very large.
class FactSets {
 public:
  FactSets() { Number({}); }

  int Only(const std::string& fact) {
    return Number({facts_.emplace(fact, facts_.size()).first->second});
  }

  int Join(int a, int b) {
    if (a == b || !a || !b) return std::max(a, b);
    std::set<size_t> both = *sets_[a];
    both.insert(sets_[b]->begin(), sets_[b]->end());
    const bool is_large = both.size() > kLargest;
    const int number = Number(std::move(both));
    return is_large ? Only("set " + std::to_string(number)) : number;
  }

  const std::set<size_t>& Facts(int number) const { return *sets_[number]; }

  int Number(std::set<size_t> set) {
    const auto [entry, is_new] = numbers_.emplace(std::move(set), sets_.size());
    if (is_new) sets_.push_back(&entry->first);
    return entry->second;
  }

 private:
  // A larger set becomes a fact of its own, or a long chain would take quadratic time and memory.
  static constexpr size_t kLargest = 64;

  std::map<std::string, size_t> facts_;
  std::map<std::set<size_t>, int> numbers_;
  std::vector<const std::set<size_t>*> sets_;
};

}  // namespace tenon::ir

#endif  // TENON_PLUGIN_IR_FACT_SETS_H_
