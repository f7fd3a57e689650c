#include "plugin/kernels/contraction.h"

#include "plugin/compute/gemv.h"

namespace tenon::kernels {
namespace {

Product ProductOf(const Contraction& c, const Call& call) {
  return {WithData(c.a, call.input(1 - c.b_input)),
          WithData(c.b, call.input(c.b_input)),
          call.floats(),
          c.c_rows,
          call.packed,
          false,
          call.epilogue};
}

}  // namespace

Packing PanelsOf(int input, const Matrix& b) {
  return {
      input, "panels" + b.rows.Key() + b.columns.Key(), PackedSize(b),
      [b](const Workers& workers, const float* data) { return Pack(workers, WithData(b, data)); }};
}

Step Contract(const Contraction& c) {
  Step step{DType::kFloat32, c.shape};
  step.epilogue_columns = c.b.columns.size();
  if (step.epilogue_columns == 1 && SuitsColumn(c.a, c.b, c.c_rows)) {
    step.run = [c](const Call& call) {
      MultiplyByColumn(call.workers, ProductOf(c, call), c.batches);
      return true;
    };
    return step;
  }
  step.run = [c](const Call& call) {
    Product product = ProductOf(c, call);
    if (product.epilogue.addend == product.c) {
      product.accumulate = true;
      product.epilogue.addend = nullptr;
    }
    c.batches.c.size() == 1 ? Multiply(call.workers, product)
                            : MultiplyBatches(call.workers, product, c.batches);
    return true;
  };
  if (c.batches.c.size() == 1) step.packing = PanelsOf(c.b_input, c.b);
  step.takes_addend = true;
  step.reports_finished = true;
  return step;
}

Step MatMulStep(const Input& a, const Input& b, int depth_rank) {
  Contraction c;
  const int row_rank = a.rank() - depth_rank;
  for (int i = 0; i < a.rank(); ++i)
    (i < row_rank ? c.a.rows : c.a.columns).Nest(a.shape[i], a.strides[i]);
  for (int i = 0; i < b.rank(); ++i)
    (i < depth_rank ? c.b.rows : c.b.columns).Nest(b.shape[i], b.strides[i]);
  c.shape.assign(a.shape.begin(), a.shape.begin() + row_rank);
  c.shape.push_back(b.shape.back());
  c.c_rows = Axis(c.a.rows.size(), b.shape.back());
  return Contract(c);
}

}  // namespace tenon::kernels
