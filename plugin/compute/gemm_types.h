// The GEMM for doubles and for int8. Their axes count elements, as those of floats do.

#ifndef TENON_PLUGIN_COMPUTE_GEMM_TYPES_H_
#define TENON_PLUGIN_COMPUTE_GEMM_TYPES_H_

#include <cstdint>

#include "plugin/compute/gemm.h"

namespace tenon {

template <typename T>
struct MatrixOf {
  const T* data;
  Axis rows, columns;
};

Scratch PackDoubles(const Workers& workers, const MatrixOf<double>& b);
int64_t PackedDoublesSize(int64_t rows, int64_t columns);  // In floats.

// C's columns are contiguous. `packed_b` is null, or what PackDoubles made of B.
void MultiplyDoubles(const Workers& workers, const MatrixOf<double>& a, const MatrixOf<double>& b,
                     const float* packed_b, double* c, const Axis& c_rows);

// Returns B as MultiplyIntegers takes it, in about a byte for each element, or null.
Scratch PackIntegers(const Workers& workers, const MatrixOf<int8_t>& b);
int64_t PackedIntegersSize(int64_t rows, int64_t columns);  // In floats.

// The sums are exact, and wrap as int32 does. `c_type` is int32, or float32 for the nearest floats.
void MultiplyIntegers(const Workers& workers, const MatrixOf<int8_t>& a, const float* packed_b,
                      int64_t columns, DType c_type, void* c, const Axis& c_rows);

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_GEMM_TYPES_H_
