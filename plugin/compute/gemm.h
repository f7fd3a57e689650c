// Matrix products: the core of MatMul, of convolutions and of their gradients.

#ifndef TENON_PLUGIN_COMPUTE_GEMM_H_
#define TENON_PLUGIN_COMPUTE_GEMM_H_

#include <cstdint>
#include <functional>

#include "plugin/compute/axis.h"
#include "plugin/compute/epilogue.h"
#include "plugin/compute/runtime.h"

namespace tenon {

// C = epilogue(A B). No dimension is 0, and C overlaps nothing else.
struct Product {
  Matrix a, b;
  float* c;
  Axis c_rows;  // C's columns are contiguous.
  // What Pack made of B, if the caller keeps it. B's data is then not read.
  const float* packed_b = nullptr;
  bool accumulate = false;  // Whether C's old values are added before the epilogue.
  Epilogue epilogue = {};
};

// For one thread count, the result is the same on every run.
void Multiply(const Runtime& runtime, const Product& product);

// Returns B as the panels that the selected instruction set reads fastest, or null.
Scratch Pack(const Runtime& runtime, const Matrix& b);
// The floats that Pack allocates.
int64_t PackedSize(const Matrix& b);

// Sets `sum` to the total of `parts` arrays of `size` floats, each written by
// `compute(part, array)` on some thread, and added in a fixed order.
void SumOfParts(const Runtime& runtime, int64_t parts, int64_t size, float* sum,
                const std::function<void(int64_t, float*)>& compute);

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_GEMM_H_
