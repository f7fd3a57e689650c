// How the GEMM cuts its operands.

#ifndef TENON_PLUGIN_COMPUTE_GEMM_PANELS_H_
#define TENON_PLUGIN_COMPUTE_GEMM_PANELS_H_

#include <algorithm>
#include <cstdint>

#include "plugin/compute/gemm_tiles.h"
#include "plugin/compute/workers.h"

namespace tenon::gemm {

// With kMaxDepth, a block's share of A is at most 312 KiB.
inline constexpr int64_t kMaxBlockRows = 208;

// An operand of this many floats stays in the first-level cache however it is laid out.
inline constexpr int64_t kSmallOperand = 4 << 10;

// The depth of a narrow B's slices.
inline constexpr int64_t kShortSlice = 64;

// How B is cut: into panels of `width` columns, and each into slices of at most `depth` rows.
struct Panels {
  explicit Panels(const Matrix& b, int64_t deepest = kMaxDepth)
      : rows(b.rows.size()), columns(b.columns.size()) {
    const int64_t vectors = CeilDiv(columns, tiles.lanes);
    // A last panel of one vector would run at half the speed of the rest.
    const bool narrower = tiles.panel_vectors == 4 && vectors % 4 == 1;
    width = (narrower ? 3 : tiles.panel_vectors) * tiles.lanes;
    count = CeilDiv(columns, width);
    // Stock adds fewer terms in a row where it can use a narrow B's depth as its vector, or takes a
    // filter tap by tap. Shorter slices keep the rounding near its own.
    const int64_t most = std::min(
        deepest, columns < 16 ? kShortSlice : std::max(4 * b.rows.run_length(), kShortSlice));
    slices = CeilDiv(rows, most);
    depth = std::min(rows, RoundUp(CeilDiv(rows, slices), 4));  // Tiles take four steps at a time.
    slices = CeilDiv(rows, depth);
  }

  int64_t Columns(int64_t panel) const { return std::min(width, columns - panel * width); }
  int64_t PaddedColumns(int64_t panel) const { return RoundUp(Columns(panel), tiles.lanes); }
  int64_t Rows(int64_t slice) const { return std::min(depth, rows - slice * depth); }
  int64_t PackedOffset(int64_t panel, int64_t slice) const {
    return panel * width * rows + slice * depth * PaddedColumns(panel);
  }
  void Pack(const Matrix& b, int64_t panel, int64_t slice, float* to) const {
    if (b.writer) return (*b.writer)(slice * depth, Rows(slice), panel * width, Columns(panel), to);
    tiles.pack(b, slice * depth, Rows(slice), panel * width, Columns(panel), to);
  }

  const GemmTiles tiles = GemmTiles::Get();
  const int64_t rows, columns;
  int64_t width, count, depth, slices;
};

struct Range {
  // Part `index` of [0, count) in `parts` even parts.
  static Range Part(int64_t count, int64_t index, int64_t parts) {
    return {count * index / parts, count * (index + 1) / parts};
  }
  int64_t begin, end;
};

}  // namespace tenon::gemm

#endif  // TENON_PLUGIN_COMPUTE_GEMM_PANELS_H_
