// The SIMD half of a matrix product. gemm.cc and gemm_block.cc do the planning.

#ifndef TENON_PLUGIN_COMPUTE_GEMM_TILES_H_
#define TENON_PLUGIN_COMPUTE_GEMM_TILES_H_

#include <algorithm>
#include <cstdint>

#include "plugin/compute/axis.h"
#include "plugin/compute/dtype.h"
#include "plugin/compute/epilogue.h"
#include "plugin/compute/isa.h"
#include "plugin/compute/lookahead.h"

namespace tenon {

// The most rows of B in a strip. Each strip sums from zero, so this also bounds how many terms
// are added one after another, and with that the rounding error.
inline constexpr int kMaxDepth = 384;
inline constexpr int kMaxPanelVectors = 4;
inline constexpr int64_t kWidestPanel = kMaxPanelVectors * kMaxLanes;
// A transposed A is copied in groups of this many rows, one group for each tile.
inline constexpr int kPackedRows = 8;

// Cuts rows into tiles of nearly one height, the taller ones first. A last tile of a row or two
// would wait on the latency of its few sums.
struct EvenTiles {
  EvenTiles(int64_t rows, int64_t tallest)
      : count((rows + tallest - 1) / tallest), height(rows / count), taller(rows % count) {}

  int64_t Start(int64_t tile) const { return tile * height + std::min(tile, taller); }

  const int64_t count, height, taller;
};

// Some rows of A times one panel of B. A is read where it lies, one broadcast at a time.
struct Strip {
  struct Run {
    int64_t offset, length;
  };

  int64_t rows;
  const float* a;
  const int64_t* a_rows;  // Offsets.
  const Run* runs;        // The depth, as offsets from a row's start.
  int run_count;
  int64_t a_step;

  const float* b;  // Rows of whole vectors, `b_step` apart.
  int64_t b_step;
  int64_t depth;
  const float* next_b;  // Null, or a panel to fetch into the cache meanwhile.
  int64_t next_b_step;

  float* c;
  const int64_t* c_rows;
  int64_t columns;
  bool accumulate;  // Whether to add what is in C, before the epilogue.
  Epilogue epilogue;
  // With 16 bits, B is packed and has whole vectors of columns. Its steps still count floats.
  DType b_type = DType::kFloat32;
  bool fetches_a = false, fetches_c = true;  // Whether each is yet to come into the cache.
  Lookahead* lookahead = nullptr;            // What else to fetch, when there is time.
  bool sums_in_order = false;  // Whether a sum's last bits must not depend on the strip's size.
  // If not 0, the distance between rows. For A, that need only hold within each of its groups.
  int64_t a_pitch = 0, c_pitch = 0;

  // If not null, the tiles are to copy the operand from there: see GemmTiles::CopyAsTheyGo. The
  // strip has one run and the widest panel. A's rows are adjacent at the source, and go into
  // groups.
  struct Source {
    const float* data = nullptr;
    int64_t step = 0;  // Along the depth.
  };
  Source a_source = {}, b_source = {};
};

struct GemmTiles {
  // For the selected instruction set.
  static GemmTiles Get();

  // Whether the tiles of so many rows can copy the operands of a panel so wide as they first read
  // them, which hides the copy behind the arithmetic.
  bool CopyAsTheyGo(int64_t rows, int64_t width) const {
    return can_copy && width == lanes * panel_vectors && rows >= 20;
  }

  int64_t lanes;
  int64_t panel_vectors;  // The widest panel that the registers hold.
  int64_t tile_rows;      // For such a panel.
  bool can_copy;
  void (*multiply)(const Strip& strip);
  // Copies rows of one panel, padding each with zeros to whole vectors.
  void (*pack)(const Matrix& b, int64_t row, int64_t rows, int64_t column, int64_t columns,
               float* panel);
  // Copies `count` neighbouring panels of the widest kind, from rows `step` apart to `pitch` apart.
  void (*pack_group)(const float* from, int64_t rows, int64_t step, int64_t count, float* to,
                     int64_t pitch);
  // Convert whole vectors to and from a type of 16 bits. The first fails if a bit would be lost.
  bool (*narrow)(const float* from, int64_t count, DType type, float* to);
  void (*widen)(const float* from, int64_t count, DType type, float* to);
};

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_GEMM_TILES_H_
