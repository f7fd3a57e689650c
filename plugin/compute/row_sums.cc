#include "plugin/compute/row_sums.h"

#include "plugin/compute/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugin/compute/row_sums.cc"
#include "hwy/foreach_target.h"
#include "plugin/compute/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

// Rows lie anywhere, so the hardware cannot fetch them ahead.
constexpr int64_t kTermsAhead = 8;

void AddTerms(const float* from, const RowTerm* terms, int64_t count, int64_t width, float* to) {
  for (int64_t i = 0; i < count; ++i) {
    const float* row = from + terms[i].from * width;
    float* sum = to + terms[i].to * width;
    if (width < 4) {  // A partial vector's store would stall the next load of it.
      for (int64_t j = 0; j < width; ++j) sum[j] += row[j] * terms[i].weight;
      continue;
    }
    const RowTerm& ahead = terms[std::min(i + kTermsAhead, count - 1)];
    const V weight = Splat(terms[i].weight);
    ForEachVector(width, [&](int64_t j, auto access) HWY_ATTR {
      Prefetch(from, ahead.from * width + j);
      Prefetch(to, ahead.to * width + j);
      access.Store(hn::Add(access.Load(sum + j), hn::Mul(access.Load(row + j), weight)), sum + j);
    });
  }
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

HWY_EXPORT(AddTerms);

void AddRows(const float* from, const RowTerm* terms, int64_t count, int64_t width, float* to) {
  HWY_DYNAMIC_DISPATCH(AddTerms)(from, terms, count, width, to);
}

}  // namespace tenon
#endif
