// Matrices times vectors, in the layouts that gemm.h would have to transpose, or would spread over
// one lane of each vector.

#ifndef TENON_PLUGIN_COMPUTE_GEMV_H_
#define TENON_PLUGIN_COMPUTE_GEMV_H_

#include "plugin/compute/gemm.h"

namespace tenon {

// Whether MultiplyByColumn has a fast way through these layouts. B has one column.
bool SuitsColumn(const Matrix& a, const Matrix& b, const Axis& c_rows);

// As MultiplyBatches, for a product that suits and neither accumulates nor has a packed B.
void MultiplyByColumn(const Workers& workers, const Product& first, const Batches& batches);

inline constexpr int64_t kMostDotRows = 8;
// Whether A has no more rows than that, and B is not packed and lies transposed.
bool SuitsDots(const Product& product);
// As Multiply, for a product that suits and does not accumulate. Its addend may be C.
void MultiplyByDots(const Workers& workers, const Product& product);

// Sets `count` columns of a row of C, from `left` on, to what the epilogue makes of their sums.
void FinishColumns(const Product& product, int64_t row, int64_t left, int64_t count,
                   const float* sums);

// Sets c[i * c_step + j] to the dot product of row i of A and row j of B. Rows are contiguous.
struct Dots {
  const float* a;
  const int64_t* a_rows;  // Offsets.
  int64_t a_count;
  const float* b;
  int64_t b_step, b_count, depth;
  float* c;
  int64_t c_step;
};
void DotRows(const Dots& dots);

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_GEMV_H_
