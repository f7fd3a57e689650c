// The SIMD half of gemm_sparse.h, for AVX2. A tile is one row by several panels, so that it can
// take a step for each non-zero element of that row alone.

#ifndef TENON_PLUGIN_COMPUTE_GEMM_SPARSE_TILES_H_
#define TENON_PLUGIN_COMPUTE_GEMM_SPARSE_TILES_H_

#include <cstdint>

#include "plugin/compute/gemm_tiles.h"

namespace tenon::gemm {

inline constexpr int64_t kSparsePanel = 16;  // Columns.
// Of a tile. Fewer would wait on the latency of their sums, and more would not fit the registers.
inline constexpr int kLeastSparsePanels = 4, kMostSparsePanels = 7;
// A piece of the depth has a bit of a word for each element. Its B stays in the first-level cache.
inline constexpr int64_t kLongestPiece = 64;

// Where a piece of a group of B's panels lies.
struct PieceOfB {
  const float* data;
  int64_t length, panels;
  int64_t row_offsets[kLongestPiece], panel_offsets[kMostSparsePanels];
};

// Rows of A times a group of panels, over one piece of the depth.
struct SparseStrip {
  int64_t rows;
  const float* a;
  const int64_t* a_rows;
  uint64_t* nonzeros;   // For each row.
  bool finds_nonzeros;  // Or else they are known from another group.

  const PieceOfB *b, *next_b;  // The second is fetched meanwhile.
  bool is_b_packed;            // Or else the piece is copied.

  // Between the pieces of a slice, the sums wait here, row after row.
  float* sums;
  bool is_first, is_last;

  // As in a Strip, for the last piece.
  float* c;
  const int64_t* c_rows;
  bool accumulate;
  Epilogue epilogue;
  Lookahead* lookahead;
};

struct SparseTiles {
  // For the selected instruction set. `multiply` is null unless that is AVX2.
  static SparseTiles Get();

  void (*multiply)(const SparseStrip& strip) = nullptr;
};

}  // namespace tenon::gemm

#endif  // TENON_PLUGIN_COMPUTE_GEMM_SPARSE_TILES_H_
