#include "plugin/kernels/contraction.h"

#include "plugin/compute/gemv.h"

namespace tenon {

std::shared_ptr<const float[]> CachedPanels(Context& context, int input, const Matrix& b) {
  return context.Cached(input, {"panels" + b.rows.Key() + b.columns.Key(), PackedSize(b),
                                [&] { return Pack(context.runtime(), b); }});
}

Outcome Contract(Context& context, const Contraction& c) {
  const int64_t columns = c.b.columns.size();
  if (columns == 1) {
    if (!SuitsColumn(c.a, c.b, c.c_rows)) return Outcome::kDeclined;
    if (const Target target = context.Result(c.shape, columns); target.data) {
      MultiplyByColumn(context.runtime(),
                       {c.a, c.b, target.data, c.c_rows, nullptr, false, target.epilogue},
                       c.batches);
    }
    return Outcome::kDone;
  }
  Target target = context.Result(c.shape, columns, /*can_add=*/true);
  if (!target.data) return Outcome::kDone;
  const bool adds = target.epilogue.residual == target.data;
  if (adds) target.epilogue.residual = nullptr;
  const auto panels = c.batches.c.size() == 1 ? CachedPanels(context, c.b_input, c.b) : nullptr;
  MultiplyBatches(context.runtime(),
                  {c.a, c.b, target.data, c.c_rows, panels.get(), adds, target.epilogue},
                  c.batches);
  return Outcome::kDone;
}

}  // namespace tenon
