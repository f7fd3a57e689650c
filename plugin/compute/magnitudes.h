// Passes over filters and images that tell how large their values are, for winograd_guard.h.

#ifndef TENON_PLUGIN_COMPUTE_MAGNITUDES_H_
#define TENON_PLUGIN_COMPUTE_MAGNITUDES_H_

#include <cstdint>

namespace tenon {

// Each takes `rows` contiguous rows of `columns` floats, with at least kMaxLanes columns.
struct Magnitudes {
  static Magnitudes Get();

  // Sets largest[i] to the largest of row i's magnitudes, each times its column's weight.
  void (*largest_of_rows)(const float* data, int64_t rows, int64_t columns, const float* weights,
                          float* largest);
  // Widens [low[j], high[j]] to hold column j, raises largest[i] to the largest magnitude in row i,
  // and returns the number of zeros.
  int64_t (*survey)(const float* data, int64_t rows, int64_t columns, float* low, float* high,
                    float* largest);
  // Sets largest[j] to the largest magnitude in column j, of rows that are `step` apart.
  void (*largest_of_columns)(const float* data, int64_t rows, int64_t step, int64_t columns,
                             float* largest);
  // Adds each magnitude to the sums of its row and of its column.
  void (*sum)(const float* data, int64_t rows, int64_t columns, float* of_rows, float* of_columns);
};

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_MAGNITUDES_H_
