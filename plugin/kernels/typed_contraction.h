// Contractions whose inputs are not both float32.

#ifndef TENON_PLUGIN_KERNELS_TYPED_CONTRACTION_H_
#define TENON_PLUGIN_KERNELS_TYPED_CONTRACTION_H_

#include "plugin/compute/stored_matrix.h"
#include "plugin/kernels/contraction.h"

namespace tenon::kernels {

Step ContractDoubles(const Contraction& contraction);

// Of int8. The sums are exact; `result` is int32, or float32 for the floats nearest to them.
Step ContractIntegers(const Contraction& contraction, DType result);

// Weights whose arrays are inputs of a step. A is input 0, and the codes are input 1.
struct StoredWeights {
  StoredMatrix matrix;                                   // It has no data.
  int zero = -1, scale = -1, divisor = -1, groups = -1;  // Inputs.
};

// For a contraction with no batch, and these weights in place of its B.
Step ContractStored(const Contraction& contraction, const StoredWeights& weights);

// A step that only packs: it makes `count` adjacent elements float32, and rounds them to a type.
Step WidenedWeights(DType type, int64_t count, DType rounding);

}  // namespace tenon::kernels

#endif  // TENON_PLUGIN_KERNELS_TYPED_CONTRACTION_H_
