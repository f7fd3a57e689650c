// Fetches a loop's next tile while it works on the present one. Most steps touch no memory, and
// the hardware fetches ahead only during those that do.

#ifndef TENON_PLUGIN_COMPUTE_FUSION_PREFETCHER_H_
#define TENON_PLUGIN_COMPUTE_FUSION_PREFETCHER_H_

#include <algorithm>
#include <cstdint>
#include <vector>

#include "plugin/compute/fusion/loop.h"

namespace tenon::fusion {

class Prefetcher {
 public:
  // `corner` is the index at which the task starts, and `tile` the floats in a whole tile.
  Prefetcher(const Loop& loop, void* const* buffers, const std::vector<int64_t>& corner,
             int64_t tile)
      : share_(RoundUp(CeilDiv(tile, loop.steps.size()), kLine)) {
    for (size_t i = 0; i < corner.size(); ++i) {
      size_ *= loop.sizes[i];
      target_ = target_ * loop.sizes[i] + corner[i];
    }
    fetched_ = target_ += tile;
    if (size_ < kLeast) return;
    for (const auto* accesses : {&loop.loads, &loop.stores}) {
      for (const Loop::Access& access : *accesses) {
        const auto* data = static_cast<const float*>(buffers[access.buffer]);
        if (IsWhole(loop, access) && !std::count(streams_.begin(), streams_.end(), data))
          streams_.push_back(data);
      }
    }
  }

  void BeforeTile(int64_t floats) { target_ = std::min(target_ + floats, size_); }

  void BeforeStep() {
    for (const int64_t end = std::min(fetched_ + share_, target_); fetched_ < end;
         fetched_ += kLine) {
      for (const float* stream : streams_) __builtin_prefetch(stream + fetched_);
    }
  }

 private:
  static constexpr int64_t kLine = 16;
  static constexpr int64_t kLeast = 32 << 10;  // A smaller tensor is likely to be in the cache.

  // Whether the loop walks this buffer of floats from end to end.
  static bool IsWhole(const Loop& loop, const Loop::Access& access) {
    for (size_t i = 0; i < loop.sizes.size(); ++i) {
      if (loop.sizes[i] > 1 && !access.strides[i]) return false;
    }
    return !access.is_bool;
  }

  std::vector<const float*> streams_;
  const int64_t share_;
  int64_t size_ = 1, target_ = 0, fetched_;  // In a stream's floats.
};

}  // namespace tenon::fusion

#endif  // TENON_PLUGIN_COMPUTE_FUSION_PREFETCHER_H_
