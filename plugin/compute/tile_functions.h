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

// A tile is `rows` contiguous rows of `columns` floats.
struct TileFunctions {
  static const TileFunctions& Get();

  // Rounding to an integer is left to TensorFlow, whose results out of range depend on the CPU.
  static constexpr bool CanStore(DType type) { return type <= DType::kBool; }

  // Adds column j's sum to sums[j].
  void (*sum_down)(const float* data, int64_t rows, int64_t columns, double* sums);
  // The same in float32.
  void (*add_rows)(const float* data, int64_t rows, int64_t columns, float* sums);
  // Adds row i's sum to sums[i * step].
  void (*sum_across)(const float* data, int64_t rows, int64_t columns, double* sums, int64_t step);
  // As the sums, for the maximum.
  void (*max_down)(const float* data, int64_t rows, int64_t columns, double* largest);
  void (*max_across)(const float* data, int64_t rows, int64_t columns, double* largest,
                     int64_t step);

  // By the buffer's DType. A load may write one vector past the tile's end.
  void (*load[static_cast<int>(DType::kInt64) + 1])(const void* from, const Walk& walk,
                                                    float* tile);
  void (*store[static_cast<int>(DType::kBool) + 1])(const float* tile, const Walk& walk, void* to);
};

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_TILE_FUNCTIONS_H_
