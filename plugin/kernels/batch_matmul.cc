// BatchMatMulV2, with its broadcast batches. With a single matrix on the right it is, like MatMul,
// lowered by plan/matmul_rules.cc, so that loops can rearrange it.

#include <algorithm>

#include "plugin/kernels/contraction.h"
#include "plugin/kernels/kernel.h"

namespace tenon::kernels {
namespace {

// The last two dimensions.
Matrix MatrixOf(const Input& input, bool transpose) {
  const Matrix matrix{nullptr, Axis(input.shape.end()[-2], input.strides.end()[-2]),
                      Axis(input.shape.back(), input.strides.back())};
  return transpose ? matrix.Transposed() : matrix;
}

std::optional<Step> BatchMatMul(const Request& request) {
  const Input &a = request.inputs[0], &b = request.inputs[1];
  const int rank = std::max(a.rank(), b.rank());
  if (a.rank() < 2 || b.rank() < 2 || rank > Axis::kMaxLevels) return std::nullopt;
  Contraction c{MatrixOf(a, request.node.Get<int64_t>("adj_x")),
                MatrixOf(b, request.node.Get<int64_t>("adj_y"))};
  const int64_t m = c.a.rows.size(), n = c.b.columns.size(), k = c.b.rows.size();
  if (c.a.columns.size() != k) return std::nullopt;
  for (int i = rank; i > 2; --i) {
    const int64_t a_size = i <= a.rank() ? a.shape.end()[-i] : 1;
    const int64_t b_size = i <= b.rank() ? b.shape.end()[-i] : 1;
    if (a_size != b_size && a_size != 1 && b_size != 1) return std::nullopt;
    c.shape.push_back(std::max(a_size, b_size));
    c.batches.a.Nest(c.shape.back(), a_size == 1 ? 0 : a.strides.end()[-i]);
    c.batches.b.Nest(c.shape.back(), b_size == 1 ? 0 : b.strides.end()[-i]);
  }
  c.batches.c = Axis(c.batches.a.size(), m * n);
  c.shape.insert(c.shape.end(), {m, n});
  if (b.size() == k * n) {  // With one B, the batches are only more rows.
    const int64_t step = c.a.rows.step();
    c.a.rows = c.batches.a;
    c.a.rows.Nest(m, step);
    c.batches = {};
  }
  c.c_rows = Axis(c.a.rows.size(), n);
  return Contract(c);
}

TENON_KERNEL("BatchMatMulV2", BatchMatMul, Kernel::kAnyStrides);

}  // namespace
}  // namespace tenon::kernels
