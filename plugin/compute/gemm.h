// Matrix products: the core of MatMul, of convolutions and of their gradients.

#ifndef TENON_PLUGIN_COMPUTE_GEMM_H_
#define TENON_PLUGIN_COMPUTE_GEMM_H_

#include <cstdint>
#include <functional>

#include "plugin/compute/axis.h"
#include "plugin/compute/dtype.h"
#include "plugin/compute/epilogue.h"
#include "plugin/compute/workers.h"

namespace tenon {

// A B that the caller keeps packed.
struct PackedMatrix {
  // What Pack made, or null. Other packings go through ReadPacking.
  PackedMatrix(const float* panels = nullptr) : panels(panels) {}

  const float* panels;           // If not null, B's own data is not read.
  DType type = DType::kFloat32;  // Of the panels' elements.
  // In place of panels. Few rows of A cannot use it, so B's own data must be there too, except for
  // MultiplySeries.
  const float* scaled = nullptr;
};

// C = epilogue(A B). No dimension is 0, and C overlaps nothing else. In a product that does not
// accumulate, the addend may be C itself, and so may the residual if B SumsInOnePass.
struct Product {
  Matrix a, b;
  float* c;
  Axis c_rows;  // C's columns are contiguous.
  PackedMatrix packed_b = {};
  bool accumulate = false;  // Whether C's old values are added before the epilogue.
  Epilogue epilogue = {};
  DType sum_type = DType::kFloat32;  // Float64 and int32 are for gemm_types.h.
  bool may_copy_b = true;            // Whether all of B may be held as floats for a while.
  bool is_like_narrow = false;       // Whether to add as few terms in a row as for a narrow B.
};

// For one thread count, the result is the same on every run.
void Multiply(const Workers& workers, const Product& product);

// Whether Multiply may share the sum out by its depth. Only then can the last bits of a product of
// many rows depend on whether B is packed.
bool MaySplitDepth(const Matrix& a, const Matrix& b);

// Whether B's depth is one slice, so that a residual may be C itself.
bool SumsInOnePass(const Matrix& b);

// For at most kMostTogether products with one A, each block of which is then read once.
inline constexpr int kMostTogether = 3;
void MultiplyTogether(const Workers& workers, const Product* products, int count);

// Offsets into A, B and C for each of several products of one shape.
struct Batches {
  void Nest(int64_t size, int64_t a_stride, int64_t b_stride, int64_t c_stride) {
    a.Nest(size, a_stride), b.Nest(size, b_stride), c.Nest(size, c_stride);
  }
  // The product with this index, given the first.
  Product At(Product product, int64_t index) const {
    product.a.data += a.Offset(index), product.b.data += b.Offset(index);
    product.c += c.Offset(index);
    product.epilogue = product.epilogue.At(c.Offset(index), 0);
    return product;
  }
  Axis a, b, c;
};

void MultiplyBatches(const Workers& workers, const Product& first, const Batches& batches);

// Calls `multiply(workers, index)` for `count` products of `work` multiply-adds: each on one thread
// if they are enough for all, and otherwise one after another on all threads.
void ForEachProduct(const Workers& workers, int64_t count, int64_t work,
                    const std::function<void(const Workers&, int64_t)>& multiply);

// Products of one shape, each that many floats after the one before. `b` applies to a packed B too.
struct Series {
  int64_t count, a, b, c;
};

// For products with no epilogue, whose C is scratch. Small ones are planned once. Their operands
// are never taken for bfloat16.
void MultiplySeries(const Workers& workers, const Product& first, const Series& series);

// Returns B as the panels that the selected instruction set reads fastest, or null.
Scratch Pack(const Workers& workers, const Matrix& b);
void PackInto(const Workers& workers, const Matrix& b, float* packed);
// The floats that Pack allocates.
int64_t PackedSize(const Matrix& b);
// The columns of each panel but the last. A panel is all of its rows, padded to whole vectors.
int64_t PanelWidth(const Matrix& b);

// As Pack, but in 16 bits if every element is a bfloat16 or every one a float16, as in weights that
// were trained or stored so. The results are the same, and B is read in half the time.
Scratch PackCompactly(const Workers& workers, const Matrix& b);

// Whether products of these shapes run fastest on what PackScaled makes: see gemm_inner.h. One with
// few rows of A cannot use that, and reads B as it lies.
bool PrefersScaled(const Matrix& a, const Matrix& b);
// As PackCompactly, but weights that need 32 bits are scaled, if their values suit.
Scratch PackScaled(const Workers& workers, const Matrix& b);
int64_t ScaledSize(const Matrix& b);
// For MultiplySeries, whatever the values. It has no header.
void ScaleInto(const Workers& workers, const Matrix& b, float* scaled);

// For the result of PackCompactly or PackScaled.
PackedMatrix ReadPacking(const float* packed);

// Sets `sum` to the total of `parts` arrays of `size` floats, each written by
// `compute(part, array)` on some thread, and added in a fixed order.
void SumOfParts(const Workers& workers, int64_t parts, int64_t size, float* sum,
                const std::function<void(int64_t, float*)>& compute,
                DType sum_type = DType::kFloat32);

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_GEMM_H_
