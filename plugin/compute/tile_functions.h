// What a fused loop does with a tile apart from arithmetic: loading, storing and reducing it.

#ifndef TENON_PLUGIN_COMPUTE_TILE_FUNCTIONS_H_
#define TENON_PLUGIN_COMPUTE_TILE_FUNCTIONS_H_

#include <cstdint>

#include "plugin/compute/dtype.h"

namespace tenon {

// Element (i, j) of a tile lies `i * row_step + j * column_step` elements into a buffer.
struct Walk {
  int64_t rows, columns, row_step, column_step;
};

// A tile is `rows` contiguous rows of `columns` floats, or doubles.
template <typename Real>
struct TileFunctionsOf {
  static const TileFunctionsOf& Get();

  // Adds column j's sum to sums[j].
  void (*sum_down)(const Real* data, int64_t rows, int64_t columns, double* sums);
  // The same in the tile's own type.
  void (*add_rows)(const Real* data, int64_t rows, int64_t columns, Real* sums);
  // Adds row i's sum to sums[i * step].
  void (*sum_across)(const Real* data, int64_t rows, int64_t columns, double* sums, int64_t step);
  // As the sums, for the maximum.
  void (*max_down)(const Real* data, int64_t rows, int64_t columns, double* largest);
  void (*max_across)(const Real* data, int64_t rows, int64_t columns, double* largest,
                     int64_t step);

  // By the buffer's DType. A load may write one vector past the tile's end.
  void (*load[static_cast<int>(DType::kInt64) + 1])(const void* from, const Walk& walk, Real* tile);
  // Null for uint8 and int16. Out of range, an integer is what this CPU's own conversion to int32
  // gives, or the low bits of that.
  void (*store[static_cast<int>(DType::kInt32) + 1])(const Real* tile, const Walk& walk, void* to);
};

template <>
const TileFunctionsOf<float>& TileFunctionsOf<float>::Get();
template <>
const TileFunctionsOf<double>& TileFunctionsOf<double>::Get();

using TileFunctions = TileFunctionsOf<float>;

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_TILE_FUNCTIONS_H_
