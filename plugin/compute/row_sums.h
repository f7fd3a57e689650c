// Adds chosen rows of one matrix to chosen rows of another.

#ifndef TENON_PLUGIN_COMPUTE_ROW_SUMS_H_
#define TENON_PLUGIN_COMPUTE_ROW_SUMS_H_

#include <cstdint>

namespace tenon {

struct RowTerm {
  int64_t from, to;
  float weight;
};

// For each term in turn, adds `weight` times a row of `from` to a row of `to`. The product is
// rounded before the sum, as by two ops.
void AddRows(const float* from, const RowTerm* terms, int64_t count, int64_t width, float* to);

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_ROW_SUMS_H_
