#include "plugin/compute/softmax.h"

#include <limits>

#include "plugin/compute/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugin/compute/softmax.cc"
#include "hwy/foreach_target.h"
#include "plugin/compute/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

// Bounds how many terms each lane adds in float32.
constexpr int64_t kChunk = 512;

void Rows(const float* input, int64_t rows, int64_t columns, float* output, float scale) {
  const V lowest = Splat(-std::numeric_limits<float>::infinity());
  for (int64_t row = 0; row < rows; ++row, input += columns, output += columns) {
    V largest = lowest;
    ForEachVector(columns, [&](int64_t i, auto access) HWY_ATTR {
      largest = hn::Max(largest, access.Or(hn::Mul(access.Load(input + i), Splat(scale)), lowest));
    });
    largest = hn::MaxOfLanes(D(), largest);
    double total = 0;
    for (int64_t at = 0; at < columns; at += kChunk) {
      V sum = hn::Zero(D());
      ForEachVector(std::min(kChunk, columns - at), [&](int64_t i, auto access) HWY_ATTR {
        const V value = Exp(hn::Sub(hn::Mul(access.Load(input + at + i), Splat(scale)), largest));
        access.Store(value, output + at + i);
        sum = hn::Add(sum, access.Or(value, hn::Zero(D())));
      });
      total += hn::ReduceSum(D(), sum);
    }
    const V share = Splat(static_cast<float>(1 / total));
    ForEachVector(columns, [&](int64_t i, auto access) HWY_ATTR {
      access.Store(hn::Mul(access.Load(output + i), share), output + i);
    });
  }
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

HWY_EXPORT(Rows);

void Softmax(const Workers& workers, const float* input, int64_t rows, int64_t columns,
             float* output, float scale) {
  workers.ParallelRanges(rows, 4 * columns, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(Rows)(input + begin * columns, end - begin, columns,
                               output + begin * columns, scale);
  });
}

}  // namespace tenon
#endif
