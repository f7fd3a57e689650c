#include "plugin/compute/softmax.h"

#include <cmath>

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
// Short rows go through each pass together, so that one's latency hides behind the next one's work.
constexpr int64_t kRowsTogether = 8;

HWY_INLINE float Largest(const float* row, int64_t columns) {
  const V lowest = Splat(-Epilogue::kInfinity);
  V even = lowest, odd = lowest;
  int64_t at = 0;
  for (; at + 2 * Lanes() <= columns; at += 2 * Lanes()) {
    even = hn::Max(even, Whole().Load(row + at));
    odd = hn::Max(odd, Whole().Load(row + at + Lanes()));
  }
  ForEachVector(columns - at, [&](int64_t i, auto access) HWY_ATTR {
    even = hn::Max(even, access.Or(access.Load(row + at + i), lowest));
  });
  return hn::ReduceMax(D(), hn::Max(even, odd));
}

// Adds up `term(index, access)` over a row.
template <typename Term>
HWY_INLINE double Total(int64_t columns, const Term& term) {
  double total = 0;
  for (int64_t at = 0; at < columns; at += kChunk) {
    V sum = hn::Zero(D());
    ForEachVector(std::min(kChunk, columns - at), [&](int64_t i, auto access) HWY_ATTR {
      sum = hn::Add(sum, access.Or(term(at + i, access), hn::Zero(D())));
    });
    total += hn::ReduceSum(D(), sum);
  }
  return total;
}

// Writes exp(row - largest), and returns its sum. Meanwhile it fetches the row `ahead`.
HWY_INLINE double Exponentials(const float* row, int64_t columns, float largest, int64_t ahead,
                               float* output) {
  return Total(columns, [&](int64_t i, auto access) HWY_ATTR {
    Prefetch(row, ahead + i);
    const V value = ExpOfNonPositive(hn::Sub(access.Load(row + i), Splat(largest)));
    access.Store(value, output + i);
    return value;
  });
}

HWY_INLINE void Scale(float* row, int64_t columns, float factor) {
  ForEachVector(columns, [&](int64_t i, auto access) HWY_ATTR {
    access.Store(hn::Mul(access.Load(row + i), Splat(factor)), row + i);
  });
}

void Rows(const float* input, int64_t rows, int64_t columns, int64_t pitch, float* output) {
  const int64_t together = columns <= kChunk ? kRowsTogether : 1;
  for (; rows > 0; rows -= together, input += together * pitch, output += together * pitch) {
    const int64_t count = std::min(together, rows);
    float numbers[kRowsTogether];
    for (int64_t r = 0; r < count; ++r) numbers[r] = Largest(input + r * pitch, columns);
    for (int64_t r = 0; r < count; ++r) {
      numbers[r] = 1 / static_cast<float>(Exponentials(input + r * pitch, columns, numbers[r],
                                                       together * pitch, output + r * pitch));
    }
    for (int64_t r = 0; r < count; ++r) Scale(output + r * pitch, columns, numbers[r]);
  }
}

void SpreadSums(const float* input, int64_t rows, int64_t columns, int64_t pitch, float* output) {
  for (; rows > 0; --rows, input += pitch, output += pitch) {
    const V sum = Splat(static_cast<float>(
        Total(columns, [&](int64_t i, auto access) HWY_ATTR { return access.Load(input + i); })));
    ForEachVector(columns, [&](int64_t i, auto access) HWY_ATTR { access.Store(sum, output + i); });
  }
}

void GradientRows(const float* gradient, const float* softmax, const float* factor, int64_t rows,
                  int64_t columns, int64_t pitch, float* output) {
  for (int64_t top = 0; top < rows; top += kRowsTogether) {
    const int64_t count = std::min(kRowsTogether, rows - top);
    float sums[kRowsTogether];
    for (int64_t r = 0, at = top * pitch; r < count; ++r, at += pitch) {
      sums[r] = static_cast<float>(Total(columns, [&](int64_t i, auto access) HWY_ATTR {
        return hn::Mul(access.Load(gradient + at + i), access.Load(softmax + at + i));
      }));
    }
    for (int64_t r = 0, at = top * pitch; r < count; ++r, at += pitch) {
      const V sum = Splat(sums[r]);
      ForEachVector(columns, [&](int64_t i, auto access) HWY_ATTR {
        const V difference = hn::Sub(access.Load(gradient + at + i), sum);
        access.Store(hn::Mul(difference, access.Load(factor + at + i)), output + at + i);
      });
    }
  }
}

float SparseLoss(const float* logits, int64_t columns, int64_t label, float* gradient) {
  const float largest = Largest(logits, columns), chosen = logits[label] - largest;
  const double total = Exponentials(logits, columns, largest, columns, gradient);
  Scale(gradient, columns, static_cast<float>(1 / total));
  gradient[label] -= 1;
  return static_cast<float>(std::log(total) - chosen);
}

float DenseLoss(const float* logits, int64_t columns, const float* labels, float* gradient) {
  const float largest = Largest(logits, columns);
  const auto shifted = [&](int64_t i, auto access)
                           HWY_ATTR { return hn::Sub(access.Load(logits + i), Splat(largest)); };
  const double total = Total(columns, [&](int64_t i, auto access) HWY_ATTR {
    return ExpOfNonPositive(shifted(i, access));
  });
  const V logarithm = Splat(static_cast<float>(std::log(total)));
  const V share = Splat(static_cast<float>(1 / total));
  return static_cast<float>(Total(columns, [&](int64_t i, auto access) HWY_ATTR {
    const V x = shifted(i, access), label = access.Load(labels + i);
    access.Store(hn::MulSub(ExpOfNonPositive(x), share, label), gradient + i);
    return hn::Mul(label, hn::Sub(logarithm, x));
  }));
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

HWY_EXPORT(Rows);
HWY_EXPORT(SpreadSums);
HWY_EXPORT(GradientRows);
HWY_EXPORT(SparseLoss);
HWY_EXPORT(DenseLoss);

void Softmax(const Workers& workers, const float* input, int64_t rows, int64_t columns,
             float* output) {
  workers.ParallelRanges(rows, 4 * columns, [&](int64_t begin, int64_t end) {
    SoftmaxOfRows(input + begin * columns, end - begin, columns, columns, output + begin * columns);
  });
}

void SoftmaxOfRows(const float* input, int64_t rows, int64_t columns, int64_t pitch,
                   float* output) {
  HWY_DYNAMIC_DISPATCH(Rows)(input, rows, columns, pitch, output);
}

void SpreadSumsOfRows(const float* input, int64_t rows, int64_t columns, int64_t pitch,
                      float* output) {
  HWY_DYNAMIC_DISPATCH(SpreadSums)(input, rows, columns, pitch, output);
}

void SoftmaxGradientOfRows(const float* gradient, const float* softmax, const float* factor,
                           int64_t rows, int64_t columns, int64_t pitch, float* output) {
  HWY_DYNAMIC_DISPATCH(GradientRows)(gradient, softmax, factor, rows, columns, pitch, output);
}

float CrossEntropy(const float* logits, int64_t columns, int64_t label, float* gradient) {
  return HWY_DYNAMIC_DISPATCH(SparseLoss)(logits, columns, label, gradient);
}

float CrossEntropy(const float* logits, int64_t columns, const float* labels, float* gradient) {
  return HWY_DYNAMIC_DISPATCH(DenseLoss)(logits, columns, labels, gradient);
}

}  // namespace tenon
#endif
