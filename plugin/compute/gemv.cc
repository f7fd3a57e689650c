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

// Four rows of B at a time share each load of A, and are four streams from memory.
void AllDots(const Dots& dots) {
  const int64_t chunk = 64 * Lanes();  // The most that is added in one chain.
  for (int64_t j = 0; j < dots.b_count; j += 4) {
    const int64_t count = std::min<int64_t>(4, dots.b_count - j);
    const auto row = [&](int64_t r) { return dots.b + (j + std::min(r, count - 1)) * dots.b_step; };
    const float *b0 = row(0), *b1 = row(1), *b2 = row(2), *b3 = row(3);
    for (int64_t i = 0; i < dots.a_count; ++i) {
      const float* const a = dots.a + dots.a_rows[i];
      float sums[4] = {};
      for (int64_t at = 0; at < dots.depth; at += chunk) {
        V s0 = hn::Zero(D()), s1 = s0, s2 = s0, s3 = s0;
        ForEachVector(std::min(chunk, dots.depth - at), [&](int64_t k, auto access) HWY_ATTR {
          const V x = access.Load(a + at + k);
          s0 = hn::MulAdd(x, access.Load(b0 + at + k), s0);
          s1 = hn::MulAdd(x, access.Load(b1 + at + k), s1);
          s2 = hn::MulAdd(x, access.Load(b2 + at + k), s2);
          s3 = hn::MulAdd(x, access.Load(b3 + at + k), s3);
        });
        sums[0] += hn::ReduceSum(D(), s0);
        sums[1] += hn::ReduceSum(D(), s1);
        sums[2] += hn::ReduceSum(D(), s2);
        sums[3] += hn::ReduceSum(D(), s3);
      }
      for (int64_t r = 0; r < 4; ++r) {
        if (r < count) dots.c[i * dots.c_step + j + r] = sums[r];
      }
    }
  }
}

void FinishPiece(const Product& p, int64_t row, int64_t left, int64_t count, const float* sums) {
  const int64_t offset = p.c_rows.Offset(row) + left;
  ForEachVector(count, [&](int64_t j, auto access) HWY_ATTR {
    const V sum = access.Load(sums + j);
    access.Store(Finish(sum, p.epilogue, offset + j, left + j, access), p.c + offset + j);
  });
  if (p.epilogue.on_finished) (*p.epilogue.on_finished)(p.c + offset, {count});
}

// Sets columns [begin, end) of C.
void DotColumns(const Product& p, int64_t begin, int64_t end) {
  constexpr int64_t kPiece = 256;
  const int64_t rows = p.a.rows.size(), step = p.b.columns.step();
  int64_t a_rows[kMostDotRows];
  float sums[kMostDotRows * kPiece];
  p.a.rows.Offsets(0, rows, a_rows);
  for (int64_t left = begin; left < end; left += kPiece) {
    const int64_t count = std::min(kPiece, end - left);
    AllDots({p.a.data, a_rows, rows, p.b.data + left * step, step, count, p.b.rows.size(), sums,
             kPiece});
    for (int64_t i = 0; i < rows; ++i) FinishPiece(p, i, left, count, sums + i * kPiece);
  }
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

HWY_EXPORT(AllDots);
HWY_EXPORT(DotColumns);
HWY_EXPORT(FinishPiece);
HWY_EXPORT(FinishRows);

bool HasContiguousDepth(const Matrix& a, const Matrix& b) {
  return a.columns.is_contiguous() && b.rows.is_contiguous();
}

}  // namespace

void FinishColumns(const Product& p, int64_t row, int64_t left, int64_t count, const float* sums) {
  HWY_DYNAMIC_DISPATCH(FinishPiece)(p, row, left, count, sums);
}

void DotRows(const Dots& dots) { HWY_DYNAMIC_DISPATCH(AllDots)(dots); }

bool SuitsDots(const Product& p) {
  // Each dot ends in a sum across a vector, which a shorter one would not repay.
  constexpr int64_t kLeastDepthPerRow = 32;
  return !p.packed_b.panels && p.a.rows.size() <= kMostDotRows && HasContiguousDepth(p.a, p.b) &&
         p.b.columns.is_one_run() && p.b.rows.size() >= kLeastDepthPerRow * p.a.rows.size();
}

void MultiplyByDots(const Workers& workers, const Product& p) {
  workers.ParallelRanges(p.b.columns.size(), p.b.rows.size(), [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(DotColumns)(p, begin, end);
  });
}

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
