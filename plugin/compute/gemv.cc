#include "plugin/compute/gemv.h"

#include "plugin/compute/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugin/compute/gemv.cc"
#include "hwy/foreach_target.h"
#include "plugin/compute/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

HWY_INLINE float Dot(const float* a, const float* b, int64_t size) {
  // Each lane of each chain adds at most 16 terms in float32.
  const int64_t chunk = 32 * Lanes();
  double total = 0;
  for (int64_t at = 0; at < size; at += chunk) {
    V even = hn::Zero(D()), odd = even;
    ForEachVector(std::min(chunk, size - at), [&](int64_t i, auto access) HWY_ATTR {
      const V sum = hn::MulAdd(access.Load(a + at + i), access.Load(b + at + i), even);
      even = odd;
      odd = sum;
    });
    total += hn::ReduceSum(D(), hn::Add(even, odd));
  }
  return static_cast<float>(total);
}

// Sets rows [begin, end) of C, from the sums that it holds unless `multiplies`.
void FinishRows(const Product& p, int64_t begin, int64_t end, bool multiplies) {
  const Partial one{1};
  for (int64_t i = begin; i < end; ++i) {
    const int64_t offset = p.c_rows.Offset(i);
    if (multiplies) p.c[offset] = Dot(p.a.data + p.a.rows.Offset(i), p.b.data, p.b.rows.size());
    if (p.epilogue.has_terms())
      one.Store(Finish(Splat(p.c[offset]), p.epilogue, offset, 0, one), p.c + offset);
  }
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {
namespace {

HWY_EXPORT(FinishRows);

bool HasContiguousDepth(const Matrix& a, const Matrix& b) {
  return a.columns.is_contiguous() && b.rows.is_contiguous();
}

}  // namespace

bool SuitsColumn(const Matrix& a, const Matrix& b, const Axis& c_rows) {
  return HasContiguousDepth(a, b) || c_rows.is_contiguous();
}

void MultiplyByColumn(const Workers& workers, const Product& first, const Batches& batches) {
  const bool by_dots = HasContiguousDepth(first.a, first.b);
  if (!by_dots) {
    // The transposed product has one row, and its result lies in the same place.
    MultiplyBatches(workers, {first.b.Transposed(), first.a.Transposed(), first.c, Axis()},
                    {batches.b, batches.a, batches.c});
    if (!first.epilogue.has_terms()) return;
  }
  const int64_t rows = first.a.rows.size(), cost = 16 + (by_dots ? first.b.rows.size() : 0);
  workers.ParallelRanges(batches.c.size() * rows, cost, [&](int64_t begin, int64_t end) {
    for (int64_t batch = begin / rows; batch * rows < end; ++batch) {
      const int64_t top = batch * rows;
      HWY_DYNAMIC_DISPATCH(FinishRows)(batches.At(first, batch), std::max(begin, top) - top,
                                       std::min(end - top, rows), by_dots);
    }
  });
}

}  // namespace tenon
#endif
