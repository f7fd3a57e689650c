// A convolution's gradients, where its result's gradient is mostly zeros, as a max pool's is. Both
// take that gradient as the GEMM's A, whose zeros gemm_sparse.h skips. The usual forms have it as
// B, or mix it in Winograd's transform.

#ifndef TENON_PLUGIN_COMPUTE_SPARSE_GRADIENTS_H_
#define TENON_PLUGIN_COMPUTE_SPARSE_GRADIENTS_H_

#include <cstdint>

#include "plugin/compute/axis.h"
#include "plugin/compute/gemm.h"
#include "plugin/compute/window.h"
#include "plugin/compute/workers.h"

namespace tenon {

// Whether each takes the window, and is the fastest way if three quarters of the gradient are zero.
bool SuitsSparseInputGradient(const Window& window, int64_t features, int threads);
bool SuitsSparseFilterGradient(const Window& window, int64_t features, int threads);

// Turns each pixel of the gradient into a whole patch, and adds the patches up. `weights` is a
// transposed FilterMatrix, and need not be packed.
void SparseInputGradient(const Workers& workers, const Window& window, const Matrix& weights,
                         const PackedMatrix& packed, const float* output_gradient,
                         float* input_gradient);

void SparseFilterGradient(const Workers& workers, const Window& window, const float* input,
                          const float* output_gradient, int64_t features, float* filter_gradient);

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_SPARSE_GRADIENTS_H_
