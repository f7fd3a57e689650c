// MatMul, and BatchMatMulV2 with its broadcast batches.

#include <optional>

#include "plugin/kernels/contraction.h"
#include "plugin/kernels/kernel.h"

namespace tenon {
namespace {

// The last two dimensions.
Matrix MatrixOf(const Input& input, bool transpose) {
  const Matrix matrix = Matrix::RowMajor(input.data, input.shape.end()[-2], input.shape.back());
  return transpose ? matrix.Transposed() : matrix;
}

// Broadcasts the batch dimensions against each other, and appends them to `shape`.
std::optional<Batches> Broadcast(const Input& a, const Input& b, int64_t result_size,
                                 Shape& shape) {
  const int rank = std::max(a.rank(), b.rank());
  if (rank - 2 >= Axis::kMaxLevels - 1) return std::nullopt;
  Batches batches;
  int64_t a_stride = a.size(), b_stride = b.size();
  for (int i = rank; i > 2; --i) {
    const int64_t a_size = i <= a.rank() ? a.shape.end()[-i] : 1;
    const int64_t b_size = i <= b.rank() ? b.shape.end()[-i] : 1;
    if (a_size != b_size && a_size != 1 && b_size != 1) return std::nullopt;
    shape.push_back(std::max(a_size, b_size));
    a_stride /= a_size, b_stride /= b_size;
    batches.a.Nest(shape.back(), a_size == 1 ? 0 : a_stride);
    batches.b.Nest(shape.back(), b_size == 1 ? 0 : b_stride);
  }
  batches.c = Axis(batches.a.size(), result_size);
  return batches;
}

Outcome MultiplyInputs(Context& context, const Input& left, const Input& right, bool transpose_a,
                       bool transpose_b) {
  if (left.rank() < 2 || right.rank() < 2 || !left.size() || !right.size())
    return Outcome::kDeclined;
  Contraction contraction{MatrixOf(left, transpose_a), MatrixOf(right, transpose_b)};
  Matrix& a = contraction.a;
  const int64_t m = a.rows.size(), n = contraction.b.columns.size(), k = contraction.b.rows.size();
  const std::optional<Batches> batches = Broadcast(left, right, m * n, contraction.shape);
  if (a.columns.size() != k || !batches) return Outcome::kDeclined;
  contraction.shape.insert(contraction.shape.end(), {m, n});
  if (right.size() == k * n) {  // With one B, the batches are only more rows.
    const int64_t step = a.rows.step();
    a.rows = batches->a;
    a.rows.Nest(m, step);
  } else {
    contraction.batches = *batches;
  }
  contraction.c_rows = Axis(a.rows.size(), n);
  return Contract(context, contraction);
}

struct MatMul : Kernel {
  explicit MatMul(const Attributes& attributes)
      : transpose_a(attributes.Bool("transpose_a")), transpose_b(attributes.Bool("transpose_b")) {}

  Outcome Compute(Context& context) const override {
    const Input a = context.input(0), b = context.input(1);
    if (a.rank() != 2 || b.rank() != 2) return Outcome::kDeclined;
    return MultiplyInputs(context, a, b, transpose_a, transpose_b);
  }

  const bool transpose_a, transpose_b;
};

struct BatchMatMul : Kernel {
  explicit BatchMatMul(const Attributes& attributes)
      : transpose_a(attributes.Bool("adj_x")), transpose_b(attributes.Bool("adj_y")) {}

  Outcome Compute(Context& context) const override {
    return MultiplyInputs(context, context.input(0), context.input(1), transpose_a, transpose_b);
  }

  const bool transpose_a, transpose_b;
};

TENON_KERNEL(MatMul, "MatMul");
TENON_KERNEL(BatchMatMul, "BatchMatMulV2");

}  // namespace
}  // namespace tenon
