// MatMul, and BatchMatMulV2 with its broadcast batches.

#include <optional>

#include "plugin/compute/gemm.h"
#include "plugin/kernels/kernel.h"

namespace tenon {
namespace {

// The last two dimensions.
Matrix MatrixOf(const Input& input, bool transpose) {
  const Matrix matrix = Matrix::RowMajor(input.data, input.shape.end()[-2], input.shape.back());
  return transpose ? matrix.Transposed() : matrix;
}

// The batch dimensions of two operands, broadcast against each other.
struct Batches {
  Shape shape;
  Axis a, b;
};

std::optional<Batches> Broadcast(const Input& a, const Input& b) {
  const int rank = std::max(a.rank(), b.rank());
  if (rank - 2 >= Axis::kMaxLevels - 1) return std::nullopt;
  Batches batches;
  int64_t a_stride = a.size(), b_stride = b.size();
  for (int i = rank; i > 2; --i) {
    const int64_t a_size = i <= a.rank() ? a.shape.end()[-i] : 1;
    const int64_t b_size = i <= b.rank() ? b.shape.end()[-i] : 1;
    if (a_size != b_size && a_size != 1 && b_size != 1) return std::nullopt;
    batches.shape.push_back(std::max(a_size, b_size));
    a_stride /= a_size, b_stride /= b_size;
    batches.a.Nest(batches.shape.back(), a_size == 1 ? 0 : a_stride);
    batches.b.Nest(batches.shape.back(), b_size == 1 ? 0 : b_stride);
  }
  return batches;
}

Outcome MultiplyInputs(Context& context, const Input& left, const Input& right, bool transpose_a,
                       bool transpose_b) {
  if (left.rank() < 2 || right.rank() < 2 || !left.size() || !right.size())
    return Outcome::kDeclined;
  Matrix a = MatrixOf(left, transpose_a);
  const Matrix b = MatrixOf(right, transpose_b);
  const int64_t m = a.rows.size(), n = b.columns.size(), k = b.rows.size();
  const std::optional<Batches> batches = Broadcast(left, right);
  // One column would use one lane of each vector. Stock runs along the depth instead, which is
  // both faster and more accurate.
  if (a.columns.size() != k || !batches || n == 1) return Outcome::kDeclined;
  Shape shape = batches->shape;
  shape.insert(shape.end(), {m, n});
  float* c = context.Output(0, shape);
  if (!c) return Outcome::kDone;

  const Runtime& runtime = context.runtime();
  const int64_t count = batches->a.size();
  if (right.size() == k * n) {  // With one B, the batches are only more rows.
    const int64_t step = a.rows.step();
    a.rows = batches->a;
    a.rows.Nest(m, step);
    Multiply(runtime, {a, b, c, Axis(count * m, n)});
    return Outcome::kDone;
  }
  const auto multiply = [&](const Runtime& inner, int64_t begin, int64_t end) {
    Product product{a, b, c, Axis(m, n)};
    for (int64_t i = begin; i < end; ++i) {
      product.a.data = a.data + batches->a.Offset(i);
      product.b.data = b.data + batches->b.Offset(i);
      product.c = c + i * m * n;
      Multiply(inner, product);
    }
  };
  if (count < 2 * runtime.threads()) {
    multiply(runtime, 0, count);
  } else {
    runtime.ParallelRanges(count, m * n * k / 16 + 256, [&](int64_t begin, int64_t end) {
      multiply(runtime.Serial(), begin, end);
    });
  }
  return Outcome::kDone;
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
