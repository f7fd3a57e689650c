// What MatMul, BatchMatMulV2 and Einsum come down to.

#ifndef TENON_PLUGIN_KERNELS_CONTRACTION_H_
#define TENON_PLUGIN_KERNELS_CONTRACTION_H_

#include <optional>

#include "plugin/compute/gemm.h"
#include "plugin/kernels/kernel.h"

namespace tenon::kernels {

// The matrices have no data; A and B are the step's two inputs.
struct Contraction {
  Matrix a = {}, b = {};
  Axis c_rows = {};
  Batches batches = {};
  Shape shape = {};  // Of the result.
  int b_input = 1;
};

Step Contract(const Contraction& contraction);

// Multiplies [rows..., depth...] by [depth..., columns], where the depth has `depth_rank`
// dimensions. Either input has fewer than Axis::kMaxLevels dimensions.
Step MatMulStep(const Input& a, const Input& b, int depth_rank);

// The GEMM's panels of `b`, which is a view of that input.
Packing PanelsOf(int input, const Matrix& b);

inline Matrix WithData(Matrix matrix, const float* data) {
  matrix.data = data;
  return matrix;
}

}  // namespace tenon::kernels

#endif  // TENON_PLUGIN_KERNELS_CONTRACTION_H_
