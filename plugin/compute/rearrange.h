// Moves floats without arithmetic: transposes, slices, padding and concatenation.

#ifndef TENON_PLUGIN_COMPUTE_REARRANGE_H_
#define TENON_PLUGIN_COMPUTE_REARRANGE_H_

#include <cstdint>

#include "plugin/compute/axis.h"
#include "plugin/compute/workers.h"

namespace tenon {

// Copies a matrix that has elements to `to`, where the rows start at `to_rows` and are contiguous.
void CopyMatrix(const Workers& workers, const Matrix& from, float* to, const Axis& to_rows);

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_REARRANGE_H_
