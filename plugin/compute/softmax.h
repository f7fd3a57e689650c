// Softmax over the rows of a matrix.

#ifndef TENON_PLUGIN_COMPUTE_SOFTMAX_H_
#define TENON_PLUGIN_COMPUTE_SOFTMAX_H_

#include <cstdint>

#include "plugin/compute/workers.h"

namespace tenon {

// The input is first multiplied by `scale`. `output` may be `input`. A row that holds a NaN or
// +infinity, or only -infinity, becomes NaN.
void Softmax(const Workers& workers, const float* input, int64_t rows, int64_t columns,
             float* output, float scale = 1);

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_SOFTMAX_H_
