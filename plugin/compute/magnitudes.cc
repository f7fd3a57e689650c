#include "plugin/compute/magnitudes.h"

#include "plugin/compute/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugin/compute/magnitudes.cc"
#include "hwy/foreach_target.h"
#include "plugin/compute/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

// The larger of each pair of neighbouring lanes: those of `low`, and then those of `high`.
HWY_INLINE V Halve(V low, V high) {
  return hn::Max(hn::ConcatEven(D(), high, low), hn::ConcatOdd(D(), high, low));
}

void LargestOfRows(const float* data, int64_t rows, int64_t columns, const float* weights,
                   float* largest) {
  // Reducing each row's vector alone would cost more than reading the row. So the vectors of as
  // many rows as there are lanes are halved together, until each row has one lane.
  alignas(64) float partial[kMaxLanes / 4 * kMaxLanes] = {};
  for (int64_t first = 0; first < rows; first += Lanes()) {
    const int64_t count = std::min(Lanes(), rows - first);
    for (int64_t i = 0; i < count; i += 4) {
      const auto row = [&](int r) { return data + std::min(first + i + r, rows - 1) * columns; };
      const float *const row0 = row(0), *const row1 = row(1), *const row2 = row(2),
                         *const row3 = row(3);
      V most0 = hn::Zero(D()), most1 = most0, most2 = most0, most3 = most0;
      ForEachWholeVector(columns, [&](int64_t j, auto access) TENON_INLINE {
        const auto raise = [&](V& most, const float* from) TENON_INLINE {
          most = hn::Max(most, hn::Abs(hn::Mul(access.Load(from + j), access.Load(weights + j))));
        };
        raise(most0, row0), raise(most1, row1), raise(most2, row2), raise(most3, row3);
      });
      Whole().Store(Halve(Halve(most0, most1), Halve(most2, most3)), partial + i / 4 * Lanes());
    }
    for (int64_t vectors = Lanes() / 8; vectors > 0; vectors /= 2) {
      for (int64_t i = 0; i < vectors; ++i) {
        const float* const pair = partial + 2 * i * Lanes();
        Whole().Store(Halve(Whole().Load(pair), Whole().Load(pair + Lanes())),
                      partial + i * Lanes());
      }
    }
    ForEachVector(count, [&](int64_t, auto access) TENON_INLINE {
      access.Store(Whole().Load(partial), largest + first);
    });
  }
}

int64_t Survey(const float* data, int64_t rows, int64_t columns, float* low, float* high,
               float* largest) {
  int64_t zeros = 0;
  for (int64_t i = 0; i < rows; ++i, data += columns) {
    V most = hn::Zero(D());
    ForEachVector(columns, [&](int64_t j, auto access) HWY_ATTR {
      const V value = access.Load(data + j);
      access.Store(hn::Min(access.Load(low + j), value), low + j);
      access.Store(hn::Max(access.Load(high + j), value), high + j);
      most = hn::Max(most, hn::Abs(value));
      zeros += hn::CountTrue(D(), hn::Eq(access.Or(value, Splat(1)), hn::Zero(D())));
    });
    largest[i] = std::max(largest[i], hn::ReduceMax(D(), most));
  }
  return zeros;
}

void LargestOfColumns(const float* data, int64_t rows, int64_t step, int64_t columns,
                      float* largest) {
  ForEachWholeVector(columns, [&](int64_t j, auto access) HWY_ATTR {
    V most = hn::Zero(D());
    for (int64_t i = 0; i < rows; ++i)
      most = hn::Max(most, hn::Abs(access.Load(data + i * step + j)));
    access.Store(most, largest + j);
  });
}

void Sum(const float* data, int64_t rows, int64_t columns, float* of_rows, float* of_columns) {
  for (int64_t i = 0; i < rows; ++i, data += columns) {
    V sum = hn::Zero(D());
    ForEachVector(columns, [&](int64_t j, auto access) HWY_ATTR {
      const V value = hn::Abs(access.Load(data + j));
      access.Store(hn::Add(access.Load(of_columns + j), value), of_columns + j);
      sum = hn::Add(sum, value);
    });
    of_rows[i] += hn::ReduceSum(D(), sum);
  }
}

Magnitudes Describe() { return {LargestOfRows, Survey, LargestOfColumns, Sum}; }

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

HWY_EXPORT(Describe);

Magnitudes Magnitudes::Get() { return HWY_DYNAMIC_DISPATCH(Describe)(); }

}  // namespace tenon
#endif
