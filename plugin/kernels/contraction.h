// What MatMul, BatchMatMulV2 and Einsum come down to.

#ifndef TENON_PLUGIN_KERNELS_CONTRACTION_H_
#define TENON_PLUGIN_KERNELS_CONTRACTION_H_

#include <memory>

#include "plugin/compute/gemm.h"
#include "plugin/kernels/kernel.h"

namespace tenon {

struct Contraction {
  Matrix a, b;
  Axis c_rows = {};
  Batches batches = {};
  Shape shape = {};  // Of the result.
  int b_input = 1;
};

// Sets output 0.
Outcome Contract(Context& context, const Contraction& contraction);

// Returns what Pack makes of `b`, a view of the input, if that is kept between runs.
std::shared_ptr<const float[]> CachedPanels(Context& context, int input, const Matrix& b);

}  // namespace tenon

#endif  // TENON_PLUGIN_KERNELS_CONTRACTION_H_
