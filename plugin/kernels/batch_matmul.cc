// BatchMatMulV2 and V3, with its broadcast batches. With a single matrix on the right it is, like
// MatMul, lowered by plan/kernel_rules.cc, so that loops can rearrange it.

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
  const Matrix left = MatrixOf(a, request.node.Get<int64_t>("adj_x")),
               right = MatrixOf(b, request.node.Get<int64_t>("adj_y"));
  const int64_t m = left.rows.size(), n = right.columns.size(), k = right.rows.size();
  if (left.columns.size() != k) return std::nullopt;
  Contraction c;
  for (int i = rank; i > 2; --i) {
    const int64_t a_size = i <= a.rank() ? a.shape.end()[-i] : 1;
    const int64_t b_size = i <= b.rank() ? b.shape.end()[-i] : 1;
    if (a_size != b_size && a_size != 1 && b_size != 1) return std::nullopt;
    c.shape.push_back(std::max(a_size, b_size));
    // Where B is the same for all, a batch is only more rows.
    c.dimensions.push_back({b_size == 1 ? Contraction::kRow : Contraction::kBatch, c.shape.back(),
                            a_size == 1 ? 0 : a.strides.end()[-i],
                            b_size == 1 ? 0 : b.strides.end()[-i]});
  }
  c.shape.insert(c.shape.end(), {m, n});
  c.dimensions.push_back({Contraction::kRow, m, left.rows.step(), 0});
  c.dimensions.push_back({Contraction::kColumn, n, 0, right.columns.step()});
  if (!IsReasonable(c.shape)) return std::nullopt;
  const Shape strides = DenseStrides(c.shape);
  for (int i = 0; i < rank; ++i) c.dimensions[i].c = strides[i];
  c.dimensions.push_back({Contraction::kDepth, k, left.columns.step(), right.rows.step()});
  return Contract(c, a.type);
}

TENON_KERNEL("BatchMatMulV2", BatchMatMul, Kernel::kAnyStrides);
TENON_KERNEL("BatchMatMulV3", BatchMatMul, Kernel::kAnyStrides);

}  // namespace
}  // namespace tenon::kernels
