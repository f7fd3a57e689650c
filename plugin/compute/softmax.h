// Softmax over the rows of a matrix, and the cross-entropy that is built on it. A row that holds a
// NaN or +infinity, or only -infinity, becomes NaN. Each output may be its input.

#ifndef TENON_PLUGIN_COMPUTE_SOFTMAX_H_
#define TENON_PLUGIN_COMPUTE_SOFTMAX_H_

#include <cstdint>

#include "plugin/compute/workers.h"

namespace tenon {

void Softmax(const Workers& workers, const float* input, int64_t rows, int64_t columns,
             float* output);

// These run on the caller's thread, and rows start `pitch` floats apart.
void SoftmaxOfRows(const float* input, int64_t rows, int64_t columns, int64_t pitch, float* output);
// Fills each row with its sum.
void SpreadSumsOfRows(const float* input, int64_t rows, int64_t columns, int64_t pitch,
                      float* output);
// (gradient - the row's sum of gradient * softmax) * factor, which is the softmax or a multiple.
void SoftmaxGradientOfRows(const float* gradient, const float* softmax, const float* factor,
                           int64_t rows, int64_t columns, int64_t pitch, float* output);

// Return one row's loss, and write its gradient. The label is a column, or a weight for each.
float CrossEntropy(const float* logits, int64_t columns, int64_t label, float* gradient);
float CrossEntropy(const float* logits, int64_t columns, const float* labels, float* gradient);

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_SOFTMAX_H_
