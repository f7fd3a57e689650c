// The SIMD half of gemm_inner.h, for AVX-512. A step takes three consecutive elements of the depth,
// and pairs the first two.

#ifndef TENON_PLUGIN_COMPUTE_GEMM_INNER_TILES_H_
#define TENON_PLUGIN_COMPUTE_GEMM_INNER_TILES_H_

#include <cstdint>

#include "plugin/compute/gemm_tiles.h"
#include "plugin/compute/workers.h"

namespace tenon::gemm {

inline constexpr int kInnerRows = 8, kInnerColumns = 32;  // Of a tile.
// From here on, any number of rows is a sum of 7s and 8s.
inline constexpr int64_t kLeastInnerRows = 42;
inline constexpr int64_t kMostInnerRows = 256;

// A slice of a block's rows of A. Each row is divided by a power of two near its root mean square.
struct alignas(64) ScaledRows {
  // After a row's values comes room to list a quarter of them. The pitch is an odd number of cache
  // lines.
  static constexpr int64_t kPitch = kMaxDepth + kMaxDepth / 4 + 16;
  static constexpr int64_t Floats(int64_t rows) { return sizeof(ScaledRows) / 4 + rows * kPitch; }

  float* Row(int64_t row) { return reinterpret_cast<float*>(this + 1) + row * kPitch; }

  float scale[kMostInnerRows];
  float cross[kMostInnerRows];  // Minus the sum of the cross terms.
  // About how many elements count: the square of the sum of magnitudes, over the sum of squares. It
  // is 1 for a row of zeros, and 0 for one that cannot be scaled.
  float terms[kMostInnerRows];
  // A tile's results in this row are kept only if one of them is at least so large.
  float least_result[kMostInnerRows];
  float grain[kMostInnerRows];     // The largest power of two that may divide all its elements.
  int32_t listed[kMostInnerRows];  // See gemm_inner_direct-inl.h.
  // Where many rows are summed directly, they are sorted so that the rest fill whole tiles.
  enum { kAsGiven, kToSort, kSorted } state;
  int32_t order[kMostInnerRows];  // Once sorted, which row of the strip each one is.
};

// A slice of a tile's columns of B, scaled in the same way. The last rows may be left out.
struct alignas(64) ScaledColumns {
  static constexpr int64_t Floats(int64_t depth) {
    return sizeof(ScaledColumns) / 4 - (kMaxDepth - RoundUp(depth, 3)) * kInnerColumns;
  }

  float scale[kInnerColumns];
  float cross[kInnerColumns];
  float least_terms;  // Of a row that may be multiplied by them. It is NaN if none may.
  float exact_grain;  // With a row of this grain or a coarser one, a direct sum may be exact.
  alignas(64) float rows[kMaxDepth][kInnerColumns];
};

// Where those columns lie before they are scaled, as two vectors. Unused columns are zeros.
struct ColumnSource {
  const float* data[2];
  int64_t step[2];  // In floats, whatever the type.
  DType type = DType::kFloat32;
};

// What a strip's tiles fetch meanwhile: `rows` runs of `lines` cache lines, `step` bytes apart.
struct Upcoming {
  const void* data = nullptr;
  int64_t lines = 0, rows = 1, step = 0;
};

struct InnerTiles {
  // For the selected instruction set. The functions are null unless that is AVX-512.
  static InnerTiles Get();

  void (*scale_columns)(const ColumnSource& from, int64_t depth, ScaledColumns& to) = nullptr;
  // As GemmTiles::multiply, with `b` for the strip's B. A's step is 1. If the strip `fetches_a`,
  // this fills `a`, and otherwise reads it.
  void (*multiply)(const Strip& strip, ScaledRows& a, const ScaledColumns& b,
                   const Upcoming& upcoming) = nullptr;
};

}  // namespace tenon::gemm

#endif  // TENON_PLUGIN_COMPUTE_GEMM_INNER_TILES_H_
