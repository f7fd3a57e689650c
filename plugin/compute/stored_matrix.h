// Weights as a model stores them, in 4, 8 or 16 bits. They are decoded a panel at a time, or for a
// few rows of A in registers. Only those of 16 bits may be copied whole.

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
      return static_cast<const char*>(data) +
             (row * row_step + column * column_step) * SizeOf(type);
    }

    DType type = DType::kFloat32;
    int64_t row_step = 0, column_step = 0;
    const void* data = nullptr;
  };

  // Whether each byte has two codes, the first in its low half. The steps count codes regardless.
  enum Nibbles {
    kNone,
    kAlongLines,   // The step between lines is then even.
    kAcrossLines,  // Two lines share their bytes.
  };

  // Where the code at `place` in a line lies, in bytes.
  int64_t ByteOf(int64_t line, int64_t place) const {
    const int64_t step = codes.column_step == 1 ? codes.row_step : codes.column_step;
    return nibbles == kAlongLines    ? (line * step + place) / 2
           : nibbles == kAcrossLines ? line / 2 * step + place
                                     : (line * step + place) * SizeOf(codes.type);
  }

  // For the GEMM. This object must outlive the writer, and that the operand.
  PanelWriter Writer() const;
  Matrix AsOperand(const PanelWriter& writer) const {
    return {nullptr, Axis(rows, codes.row_step), Axis(columns, codes.column_step), &writer};
  }

  int64_t rows, columns;
  Array codes = {};  // One of its steps is 1. The other leads from one *line* to the next.
  Nibbles nibbles = kNone;
  Array zero = {}, scale = {}, divisor = {};
  bool divides = false;              // By the scale.
  Array groups = {};                 // Contiguous integers.
  DType rounding = DType::kFloat32;  // The type that each element is rounded to at the end.
};

// As Multiply, for a product whose B is left out and that does not accumulate. Its addend may be C.
void MultiplyStored(const Workers& workers, Product product, const StoredMatrix& b);

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_STORED_MATRIX_H_
