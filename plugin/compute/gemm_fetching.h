// What the GEMM's tiles fetch into the cache while they multiply.

#ifndef TENON_PLUGIN_COMPUTE_GEMM_FETCHING_H_
#define TENON_PLUGIN_COMPUTE_GEMM_FETCHING_H_

#include <algorithm>
#include <cstdint>

#include "plugin/compute/gemm_tiles.h"
#include "plugin/compute/workers.h"

namespace tenon::gemm {

// What a tile fetches into the second-level cache: one address for each step of the depth.
struct Ahead {
  const char* address;
  int64_t step;
  // If not null, lines of A to fetch as well: one offset from `a` for every two steps.
  const int64_t* a_lines = nullptr;
  const float* a = nullptr;

  [[gnu::always_inline]] void FetchTwoLinesOfA() {
    __builtin_prefetch(a + *a_lines++, 0, 2);
    __builtin_prefetch(a + *a_lines++, 0, 2);
  }
};

// The tiles of a strip share out the fetching of the next panel, since memory is slower than any
// one of them. If it is contiguous each takes a part, and if not a cache line of some rows. Tiles
// that are left over serve the lookahead.
class Fetching {
 public:
  // Unrolled tiles fetch once in `period` steps, and the others at each.
  Fetching(const Strip& strip, int64_t tiles, int64_t width, int64_t period)
      : strip_(strip),
        next_(strip.next_b == strip.b ? nullptr : reinterpret_cast<const char*>(strip.next_b)),
        lines_(CeilDiv(width, 16)),
        parts_(tiles >= period * lines_ ? period : 1),
        takers_(!next_                                          ? 0
                : strip.next_b_step != width || has_lookahead() ? parts_ * lines_
                                                                : tiles),
        share_(next_ && strip.next_b_step == width
                   ? std::min<int64_t>(64, CeilDiv(4 * width, takers_))
                   : 0),
        is_light_(!next_ || parts_ == period || (share_ && share_ * period <= 64)) {}

  // Whether unrolled tiles fetch often enough.
  bool is_light() const { return is_light_; }

  // For a tile that fetches once in `period` steps.
  [[gnu::always_inline]] Ahead Of(int64_t tile, int64_t period) const {
    if (tile < takers_) {
      if (share_) return {next_ + tile * strip_.depth * share_, period * share_};
      const int64_t row_bytes = 4 * strip_.next_b_step, step = period * row_bytes;
      // Consecutive tiles fetch neighbouring lines, which memory serves faster.
      if (period == parts_) {
        const int64_t row = tile / lines_ * (strip_.depth / period) - 1;
        return {next_ + row * row_bytes + tile % lines_ * 64, row_bytes};
      }
      if (tile < lines_) return {next_ + tile * 64 - step, step};
    }
    if (!has_lookahead()) return {reinterpret_cast<const char*>(strip_.b), 0};
    const Lookahead::Column column = strip_.lookahead->Take(strip_.depth / period);
    return {column.address - column.step, column.step};
  }

 private:
  bool has_lookahead() const { return strip_.lookahead && !strip_.lookahead->is_empty(); }

  const Strip& strip_;
  const char* const next_;
  const int64_t lines_, parts_;  // Of a row of the panel, and the tiles that share each.
  const int64_t takers_;         // The tiles that fetch the panel.
  const int64_t share_;          // The bytes of a contiguous panel that each fetches in a step.
  const bool is_light_;
};

// Writes `count` offsets from a row of A: its cache lines and those of the rows after it, `rows` in
// all. The last one is repeated if they are too few.
inline void ListLinesOfA(const Strip& strip, int64_t rows, int64_t* line, int64_t count) {
  int64_t* const end = line + count;
  for (int64_t row = 0; row < rows; ++row) {
    for (const Strip::Run* run = strip.runs; run != strip.runs + strip.run_count; ++run) {
      for (int64_t i = 0; i < run->length && line != end; i += 16)
        *line++ = strip.a_rows[row] - strip.a_rows[0] + run->offset + i;
    }
  }
  std::fill(line, end, line[-1]);
}

// After the strip's last row of A comes the first of the next slice.
[[gnu::always_inline]] inline const float* RowToFetch(const Strip& strip, int64_t row) {
  return strip.a + (row < strip.rows ? strip.a_rows[row] : strip.a_rows[0] + strip.depth);
}

// The first panel's tiles each fetch the next one's part of A, one row after another. Column by
// column, rows that are a multiple of 4 KiB apart would evict those being read from their one set
// of the first-level cache.
class FetchingOfA {
 public:
  FetchingOfA(const Strip& strip, int64_t tile_rows)
      : strip_(strip),
        is_needed_(strip.fetches_a && strip.a_step == 1 && strip.rows >= 16 && strip.depth >= 64) {
    if (is_needed_) ListLinesOfA(strip, tile_rows, lines_, CeilDiv(strip.depth, 2));
  }

  bool is_needed() const { return is_needed_; }

  // For the tile that ends at this row.
  [[gnu::always_inline]] void AddTo(Ahead& ahead, int64_t end) const {
    ahead.a_lines = lines_;
    ahead.a = RowToFetch(strip_, end);
  }

 private:
  const Strip& strip_;
  const bool is_needed_;
  int64_t lines_[kMaxDepth / 2];
};

}  // namespace tenon::gemm

#endif  // TENON_PLUGIN_COMPUTE_GEMM_FETCHING_H_
