// Union-find over the numbers [0, size).

#ifndef TENON_PLUGIN_IR_DISJOINT_SETS_H_
#define TENON_PLUGIN_IR_DISJOINT_SETS_H_

#include <cstddef>
#include <numeric>
#include <vector>

namespace tenon::ir {

class DisjointSets {
 public:
  explicit DisjointSets(size_t size) : parents_(size) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  // Returns the set's largest member.
  int Find(int member) {
    while (parents_[member] != member) {
      parents_[member] = parents_[parents_[member]];
      member = parents_[member];
    }
    return member;
  }

  void Unite(int a, int b) {
    a = Find(a);
    b = Find(b);
    parents_[a < b ? a : b] = a < b ? b : a;
  }

 private:
  std::vector<int> parents_;
};

}  // namespace tenon::ir

#endif  // TENON_PLUGIN_IR_DISJOINT_SETS_H_
