// A product that skips the zeros of A, which after a ReLU are about half of it. It adds the other
// terms in the order of the GEMM's usual tiles, so the results are theirs.

#ifndef TENON_PLUGIN_COMPUTE_GEMM_SPARSE_H_
#define TENON_PLUGIN_COMPUTE_GEMM_SPARSE_H_

#include "plugin/compute/gemm.h"

namespace tenon::gemm {

// Returns false, having done nothing, unless the instruction set, the shapes and a sample of A
// suit, and B is packed as float32.
bool MultiplySkippingZeros(const Workers& workers, const Product& p);

}  // namespace tenon::gemm

#endif  // TENON_PLUGIN_COMPUTE_GEMM_SPARSE_H_
