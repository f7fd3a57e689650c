// Fetches a loop's next tile while it works on the present one. Most instructions touch no memory,
// and the hardware fetches ahead only during those that do.

#ifndef TENON_PLUGIN_COMPUTE_PREFETCHER_H_
#define TENON_PLUGIN_COMPUTE_PREFETCHER_H_

#include <algorithm>
#include <cstdint>

#include "plugin/compute/fused_loop.h"

namespace tenon {

template <typename Real = float>
class Prefetcher {
 public:
  static constexpr int64_t kLeast = 32 << 10;  // A smaller tensor is likely to be in the cache.

  // `corner` is the index at which the task starts.
  Prefetcher(const FusedLoop& loop, void* const* buffers, const int64_t* corner, int64_t block)
      : size_(loop.elements()) {
    if (loop.chain_prefetches || (size_ < kLeast && !block)) return;
    const int64_t tile = loop.tile_rows * loop.tile_columns;
    share_ = RoundUp(CeilDiv(tile, loop.passes.size()), kLine);
    for (size_t i = 0; i < loop.sizes.size(); ++i) target_ = target_ * loop.sizes[i] + corner[i];
    target_ += tile;
    fetched_ = target_;
    const auto add = [&](const FusedLoop::Access& access) {
      if (count_ == kMostStreams || !loop.IsStream(access)) return;
      const Real* data = static_cast<const Real*>(buffers[access.buffer]) + access.offset +
                         block * access.block_step;
      if (!std::count(streams_, streams_ + count_, data)) streams_[count_++] = data;
    };
    for (const FusedLoop::Load& load : loop.loads) {
      if (load.row_numbers < 0) add(load.from);
    }
    for (const FusedLoop::Access& store : loop.stores) add(store);
  }

  void BeforeTile(int64_t floats) {
    if (count_) target_ = std::min(target_ + floats, size_);
  }

  void BeforePass() {
    for (const int64_t end = std::min(fetched_ + share_, target_); fetched_ < end;
         fetched_ += kLine) {
#pragma clang loop unroll(disable)
      for (int i = 0; i < count_; ++i) __builtin_prefetch(streams_[i] + fetched_);
    }
  }

 private:
  static constexpr int64_t kLine = 64 / sizeof(Real);
  static constexpr int kMostStreams = 16;

  const Real* streams_[kMostStreams];
  int count_ = 0;
  const int64_t size_;
  int64_t share_ = 0, target_ = 0, fetched_ = 0;  // In a stream's elements.
};

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_PREFETCHER_H_
