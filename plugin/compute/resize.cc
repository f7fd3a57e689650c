#include "plugin/compute/resize.h"

#include <algorithm>
#include <utility>

#include "plugin/compute/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugin/compute/resize.cc"
#include "hwy/foreach_target.h"
#include "plugin/compute/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

// A pixel of no more channels than this goes through scalar code.
constexpr int64_t kFewChannels = 4;

// Rounds at each step, as stock does.
HWY_INLINE void Mix(const float* low, const float* high, float fraction, int64_t count, float* to) {
  if (count <= kFewChannels) {
#pragma clang loop vectorize(disable) unroll(disable)
    for (int64_t i = 0; i < count; ++i) to[i] = low[i] + (high[i] - low[i]) * fraction;
    return;
  }
  ForEachVector(count, [&](int64_t i, auto access) HWY_ATTR {
    const V from = access.Load(low + i);
    access.Store(hn::Add(from, hn::Mul(hn::Sub(access.Load(high + i), from), Splat(fraction))),
                 to + i);
  });
}

HWY_INLINE void AddTimes(const float* from, float weight, int64_t count, float* to) {
  if (count <= kFewChannels) {
#pragma clang loop vectorize(disable) unroll(disable)
    for (int64_t i = 0; i < count; ++i) to[i] += from[i] * weight;
    return;
  }
  ForEachVector(count, [&](int64_t i, auto access) HWY_ATTR {
    access.Store(hn::MulAdd(access.Load(from + i), Splat(weight), access.Load(to + i)), to + i);
  });
}

HWY_INLINE void ResizeRow(const Resizing& r, const float* row, float* to) {
  const int64_t c = r.channels;
  for (const Resizing::Source& column : r.columns) {
    if (r.interpolates) {
      Mix(row + column.low * c, row + column.high * c, column.fraction, c, to);
    } else {
      ForEachVector(c, [&](int64_t i, auto access) HWY_ATTR {
        access.Store(access.Load(row + column.low * c + i), to + i);
      });
    }
    to += c;
  }
}

// `scratch` has room for two output rows. Each input row is resized across once, and kept there.
void Rows(const Resizing& r, const float* input, float* output, float* scratch, int64_t begin,
          int64_t end) {
  const int64_t height = r.rows.size(), length = r.columns.size() * r.channels;
  int64_t held[2] = {-1, -1};
  const auto across = [&](int64_t row) HWY_ATTR {
    float* const to = scratch + row % 2 * length;
    if (std::exchange(held[row % 2], row) != row)
      ResizeRow(r, input + row * r.width * r.channels, to);
    return to;
  };
  for (int64_t i = begin; i < end; ++i) {
    const Resizing::Source& source = r.rows[i % height];
    const int64_t first = i / height * r.height;
    const float* const low = across(first + source.low);
    if (r.interpolates) {
      Mix(low, across(first + source.high), source.fraction, length, output + i * length);
    } else {
      std::copy_n(low, length, output + i * length);
    }
  }
}

// The rows are the input's. `sum` has room for one output row.
void GradientRows(const Resizing& r, const float* gradient, float* result, float* sum,
                  int64_t begin, int64_t end) {
  const int64_t c = r.channels, length = r.columns.size() * c;
  for (int64_t i = begin; i < end; ++i) {
    const int64_t y = i % r.height;
    std::fill_n(sum, length, 0.f);
    auto source = std::partition_point(r.rows.begin(), r.rows.end(),
                                       [y](const Resizing::Source& s) { return s.high < y; });
    for (; source != r.rows.end() && source->low <= y; ++source) {
      const float* const row =
          gradient + (i / r.height * r.rows.size() + (source - r.rows.begin())) * length;
      if (source->low == y) AddTimes(row, 1 - source->fraction, length, sum);
      if (source->high == y && r.interpolates) AddTimes(row, source->fraction, length, sum);
    }
    float* const to = result + i * r.width * c;
    std::fill_n(to, r.width * c, 0.f);
    const float* from = sum;
    for (const Resizing::Source& column : r.columns) {
      AddTimes(from, 1 - column.fraction, c, to + column.low * c);
      if (r.interpolates) AddTimes(from, column.fraction, c, to + column.high * c);
      from += c;
    }
  }
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

HWY_EXPORT(Rows);
HWY_EXPORT(GradientRows);

void Resize(const Workers& workers, const Resizing& r, const float* input, float* output) {
  const int64_t length = r.columns.size() * r.channels;
  workers.ParallelRanges(r.batch * r.rows.size(), 8 * length, [&](int64_t begin, int64_t end) {
    if (const Scratch scratch = workers.Allocate(2 * length))
      HWY_DYNAMIC_DISPATCH(Rows)(r, input, output, scratch.get(), begin, end);
  });
}

void ResizeGradient(const Workers& workers, const Resizing& r, const float* gradient,
                    float* result) {
  const int64_t length = r.columns.size() * r.channels;
  workers.ParallelRanges(r.batch * r.height, 8 * length, [&](int64_t begin, int64_t end) {
    if (const Scratch sum = workers.Allocate(length))
      HWY_DYNAMIC_DISPATCH(GradientRows)(r, gradient, result, sum.get(), begin, end);
  });
}

}  // namespace tenon
#endif
