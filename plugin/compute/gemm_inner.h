// The GEMM by Winograd's inner product (1968), which trades a multiplication for two additions:
//
//   a1 b1 + a2 b2 = (a1 + b2) (a2 + b1) - a1 a2 - b1 b2
//
// The last two terms, the cross terms, are summed once for each row of A and each column of B. A
// CPU with two adders beside its two multiply-add units can take two steps of the depth in this way
// and a third in the usual way, all in the time of two.
//
// It rounds about as a direct sum does if the a's and b's are of one size, so rows and columns are
// first scaled by powers of two. Where that is not enough, a row is summed directly; see
// gemm_inner_scaling-inl.h. A row's result depends neither on the values of other rows, nor on the
// threads, nor on whether B is packed.

#ifndef TENON_PLUGIN_COMPUTE_GEMM_INNER_H_
#define TENON_PLUGIN_COMPUTE_GEMM_INNER_H_

#include <cstdint>

#include "plugin/compute/gemm.h"

namespace tenon::gemm {

// For the whole process, before any product runs. It is used only with AVX-512.
void EnableInnerProduct(bool enabled);

// Whether it is the faster way for these shapes. No data is read.
bool InnerProductSuits(const Matrix& a, const Matrix& b);

// Multiplies products that have one A, unless it returns false. No addend is C itself.
bool MultiplyByInnerProducts(const Workers& workers, const Product* products, int count);

// For a B that exists only scaled, and an A whose step is 1. If A has few rows, all are summed
// directly.
void MultiplyByScaled(const Workers& workers, const Product& product);

}  // namespace tenon::gemm

#endif  // TENON_PLUGIN_COMPUTE_GEMM_INNER_H_
