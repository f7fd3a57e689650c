// A fast path that treats NaN and infinity otherwise than stock does must first rule them out.

#ifndef TENON_PLUGIN_COMPUTE_FINITE_H_
#define TENON_PLUGIN_COMPUTE_FINITE_H_

#include <cstdint>

#include "plugin/compute/axis.h"

namespace tenon {

bool AllFinite(const float* data, int64_t size);

// NaN if an element is. The columns are one run.
float LargestMagnitude(const Matrix& matrix);

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_FINITE_H_
