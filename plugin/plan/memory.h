// Decides where buffers lie and how long they live. Two share memory only if their lives do not
// overlap, or if a step may write the one over the other.

#ifndef TENON_PLUGIN_PLAN_MEMORY_H_
#define TENON_PLUGIN_PLAN_MEMORY_H_

#include <cstdint>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "plugin/plan/plan.h"

namespace tenon::plan {

// Hands out aligned offsets in a workspace that grows as needed: the smallest gap that fits. A
// large block first tries the latest free place of its own size. Blocks of one size are split
// between the threads in the same way, so each thread then writes lines that its own core holds.
class OffsetAllocator {
 public:
  static constexpr int64_t kSharedOut = 128 << 10;  // The bytes of a large block.

  int64_t Allocate(int64_t bytes);
  void Free(int64_t offset, int64_t bytes);
  int64_t size() const { return size_; }

 private:
  bool TakeIfFree(int64_t offset, int64_t bytes);
  void AddGap(int64_t offset, int64_t bytes);
  void RemoveGap(std::map<int64_t, int64_t>::iterator gap);

  std::map<int64_t, int64_t> gaps_;                // The bytes at each offset.
  std::set<std::pair<int64_t, int64_t>> by_size_;  // The same, as bytes and offset.
  std::map<int64_t, std::vector<int64_t>> freed_;  // By bytes, the offsets in order of freeing.
  int64_t size_ = 0;
};

// Sets the outermost block's offsets, allocations and releases.
void PlaceBuffers(Plan& plan);
// The same for a loop's body, whose variables are updated in place where they can be.
void PlaceLoopBody(LoopStep::Body& body, int scope, std::vector<Buffer>& buffers);

}  // namespace tenon::plan

#endif  // TENON_PLUGIN_PLAN_MEMORY_H_
