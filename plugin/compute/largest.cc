#include "plugin/compute/largest.h"

#include <algorithm>
#include <numeric>

#include "plugin/compute/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugin/compute/largest.cc"
#include "hwy/foreach_target.h"
#include "plugin/compute/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

// The first column from `column` on that is above the bar or NaN, or else `columns`.
HWY_INLINE int64_t NextAbove(const float* row, int64_t column, int64_t columns, float bar) {
  for (; column + Lanes() <= columns; column += Lanes()) {
    const auto above = hn::Not(hn::Le(Whole().Load(row + column), Splat(bar)));
    if (!hn::AllFalse(D(), above)) return column + hn::FindKnownFirstTrue(D(), above);
  }
  while (column < columns && row[column] <= bar) ++column;
  return column;
}

int64_t One(const float* row, int64_t columns) {
  V largest = Splat(row[0]), nans = hn::Zero(D());
  ForEachVector(columns, [&](int64_t i, auto access) HWY_ATTR {
    const V value = access.Or(access.Load(row + i), largest);
    largest = hn::Max(largest, value);
    nans = hn::Or(nans, hn::IfThenElseZero(hn::IsNaN(value), Splat(1)));
  });
  if (hn::ReduceMax(D(), nans) > 0) return -1;
  const float wanted = hn::ReduceMax(D(), largest);
  int64_t column = 0;
  while (column + Lanes() < columns &&
         hn::AllFalse(D(), hn::Eq(Whole().Load(row + column), Splat(wanted)))) {
    column += Lanes();
  }
  return std::find(row + column, row + columns, wanted) - row;
}

// A heap has the best so far, with the least of them on top. Few later ones get past that.
bool Several(const float* row, int64_t columns, int64_t count, int32_t* found) {
  const auto is_larger = [row](int32_t a, int32_t b) {
    return row[a] > row[b] || (row[a] == row[b] && a < b);
  };
  if (std::any_of(row, row + count, [](float value) { return value != value; })) return false;
  std::iota(found, found + count, 0);
  if (count < columns) std::make_heap(found, found + count, is_larger);
  for (int64_t column = count; (column = NextAbove(row, column, columns, row[found[0]])) < columns;
       ++column) {
    if (row[column] != row[column]) return false;
    std::pop_heap(found, found + count, is_larger);
    found[count - 1] = static_cast<int32_t>(column);
    std::push_heap(found, found + count, is_larger);
  }
  std::sort(found, found + count, is_larger);
  return true;
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

HWY_EXPORT(One);
HWY_EXPORT(Several);

int64_t FindLargest(const float* row, int64_t columns) {
  return HWY_DYNAMIC_DISPATCH(One)(row, columns);
}

bool FindLargest(const float* row, int64_t columns, int64_t count, int32_t* found) {
  return HWY_DYNAMIC_DISPATCH(Several)(row, columns, count, found);
}

}  // namespace tenon
#endif
