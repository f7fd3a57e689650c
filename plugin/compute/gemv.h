// A matrix times one column, which gemm.h would spread over one lane of each vector.

#ifndef TENON_PLUGIN_COMPUTE_GEMV_H_
#define TENON_PLUGIN_COMPUTE_GEMV_H_

#include "plugin/compute/gemm.h"

namespace tenon {

// Whether MultiplyByColumn has a fast way through these layouts. B has one column.
bool SuitsColumn(const Matrix& a, const Matrix& b, const Axis& c_rows);

// As MultiplyBatches, for a product that suits and neither accumulates nor has a packed B.
void MultiplyByColumn(const Workers& workers, const Product& first, const Batches& batches);

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_GEMV_H_
