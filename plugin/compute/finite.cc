#include "plugin/compute/finite.h"

#include <cmath>

#include "plugin/compute/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugin/compute/finite.cc"
#include "hwy/foreach_target.h"
#include "plugin/compute/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

float Scan(const Matrix& matrix) {
  // Magnitudes are ordered as their bits are, with NaN above infinity.
  const hn::RebindToSigned<D> integers;
  auto largest = hn::Zero(integers);
  const auto add = [&](V value) HWY_ATTR {
    largest = hn::Max(largest, hn::BitCast(integers, hn::Abs(value)));
  };
  const int64_t columns = matrix.columns.size(), step = matrix.columns.step();
  for (int64_t i = 0; i < matrix.rows.size(); ++i) {
    const float* const row = matrix.data + matrix.rows.Offset(i);
    if (step == 1)
      ForEachVector(columns, [&](int64_t j, auto access) HWY_ATTR { add(access.Load(row + j)); });
    for (int64_t j = 0; step != 1 && j < columns; ++j) add(Splat(row[j * step]));
  }
  return hwy::BitCastScalar<float>(hn::ReduceMax(integers, largest));
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

HWY_EXPORT(Scan);

float LargestMagnitude(const Matrix& matrix) {
  return HWY_DYNAMIC_DISPATCH(Scan)(
      matrix.rows.is_contiguous() && matrix.rows.size() > 1 ? matrix.Transposed() : matrix);
}

bool AllFinite(const float* data, int64_t size) {
  return std::isfinite(LargestMagnitude(Matrix::RowMajor(data, 1, size)));
}

}  // namespace tenon
#endif
