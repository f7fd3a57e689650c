// A product that skips the zeros of A, which after a ReLU are about half of it. It adds the other
// terms in the order of the GEMM's usual tiles, so the results are theirs.

#ifndef TENON_PLUGIN_COMPUTE_GEMM_SPARSE_H_
#define TENON_PLUGIN_COMPUTE_GEMM_SPARSE_H_

#include "plugin/compute/gemm.h"
#include "plugin/compute/gemm_panels.h"

namespace tenon::gemm {

// Sums these slices of the depth. Returns false, having done nothing, unless the instruction set,
// the layouts and a sample of A suit. The usual tiles would cut C into `usual_blocks`.
bool MultiplySkippingZeros(const Workers& workers, const Product& p, const Panels& panels,
                           Range slices, int64_t usual_blocks);

// Whether the selected instruction set has such tiles.
bool CanSkipZeros();

}  // namespace tenon::gemm

#endif  // TENON_PLUGIN_COMPUTE_GEMM_SPARSE_H_
