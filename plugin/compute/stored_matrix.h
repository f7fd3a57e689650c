// Weights as a model stores them, in 4, 8 or 16 bits. They are decoded a panel at a time, or for a
// few rows of A in registers, and never into a copy of the whole.

#ifndef TENON_PLUGIN_COMPUTE_STORED_MATRIX_H_
#define TENON_PLUGIN_COMPUTE_STORED_MATRIX_H_

#include <cstdint>

#include "plugin/compute/gemm.h"

namespace tenon {

// Element (i, j) is (codes(i, j) - zero(g, j)) * scale(g, j) / divisor(i, 0), where g is groups[i],
// or 0. An array without data leaves its term out.
struct StoredMatrix {
  struct Array {
    const void* At(int64_t row, int64_t column) const {
      return static_cast<const char*>(data) + (row * row_step + column * column_step) * SizeOf(type);
    }

    DType type = DType::kFloat32;
    int64_t row_step = 0, column_step = 0;
    const void* data = nullptr;
  };

  // For the GEMM. This object must outlive the writer, and that the operand.
  PanelWriter Writer() const;
  Matrix AsOperand(const PanelWriter& writer) const {
    return {nullptr, Axis(rows, codes.row_step), Axis(columns, codes.column_step), &writer};
  }

  int64_t rows, columns;
  Array codes = {};  // One of its steps is 1.
  // Whether each byte has two codes, the first in its low half. The steps then count codes, and
  // the other one is even.
  bool has_nibbles = false;
  Array zero = {}, scale = {}, divisor = {};
  bool divides = false;  // By the scale.
  Array groups = {};     // Contiguous integers.
  DType rounding = DType::kFloat32;  // The type that each element is rounded to at the end.
};

// As Multiply, for a product whose B is left out and that does not accumulate. Its addend may be C.
void MultiplyStored(const Workers& workers, Product product, const StoredMatrix& b);

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_STORED_MATRIX_H_
