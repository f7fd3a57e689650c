#include "plugin/compute/depthwise.h"

#include <cmath>

#include "plugin/compute/depthwise3.h"
#include "plugin/compute/depthwise_lines.h"
#include "plugin/compute/depthwise_wide.h"
#include "plugin/compute/finite.h"
#include "plugin/compute/gemm.h"
#include "plugin/compute/phases.h"
#include "plugin/compute/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugin/compute/depthwise.cc"
#include "hwy/foreach_target.h"
#include "plugin/compute/gemm_sums-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

// One row of outputs, with the taps in y that see inputs.
struct Row {
  const float *input, *filter;
  int64_t taps, input_step, filter_step;  // In y.
  int64_t filter_step_x;
  float* output;
  int64_t output_step;
  Epilogue epilogue;
};

// Sums kRows neighbouring pixels, which share each load of the filter, for kVectors vectors of
// channels from `channel` on. `input` and `filter` are at the first tap that sees an input.
template <int kRows, int kVectors, typename Access>
HWY_INLINE void Tile(const Row& row, const Extent& e, int64_t c, int64_t x, int64_t taps,
                     const float* input, const float* filter, int64_t channel, Access access) {
  const int64_t pixel = e.stride * c, tap = e.dilation * c, lanes = Lanes();
  TENON_ROWS(TENON_VECTORS, TENON_DECLARE)
  for (int64_t ty = 0; ty < row.taps; ++ty) {
    const float* from = input + ty * row.input_step + channel;
    const float* weights = filter + ty * row.filter_step + channel;
#pragma clang loop unroll(disable)
    for (int64_t tx = 0; tx < taps; ++tx, from += tap, weights += row.filter_step_x) {
      TENON_UPDATE(hn::MulAdd(access.Load(from + r * pixel + v * lanes),
                              access.Load(weights + v * lanes), sum))
    }
  }
  const int64_t step = row.output_step, corner = x * step + channel;
  const auto at = [&](int r, int v) TENON_INLINE { return corner + r * step + v * lanes; };
  TENON_EPILOGUE(row.epilogue, access.Load(data + channel + v * lanes),
                 access.Load(data + at(r, v)))
  float* const output = row.output;
  TENON_UPDATE((access.Store(sum, output + at(r, v)), sum))
}

// Fewer pixels take more channels at a time, to hide the latency of their sums.
template <int kPixels, int kVectors = kPixels == 4 ? 2 : 4>
HWY_INLINE void Pixels(const Row& row, const Extent& e, int64_t c, int64_t x) {
  const int64_t first = e.FirstTap(x), taps = e.EndTap(x) - first;
  const float* input = row.input + (e.First(x) + first * e.dilation) * c;
  const float* filter = row.filter + first * row.filter_step_x;
  int64_t done = 0;
  for (; done + kVectors * Lanes() <= c; done += kVectors * Lanes())
    Tile<kPixels, kVectors>(row, e, c, x, taps, input, filter, done, Whole());
  ForEachVector(c - done, [&](int64_t i, auto access) HWY_ATTR {
    Tile<kPixels, 1>(row, e, c, x, taps, input, filter, done + i, access);
  });
}

// The filter's taps are `step_y` and `step_x` apart.
void Rows(const Window& w, const float* input, const float* filter, int64_t step_y, int64_t step_x,
          const Epilogue& epilogue, const Destination& out, int64_t begin, int64_t end) {
  const Extent e = w.x;
  const int64_t c = w.channels, width = e.input * c;
  const int64_t inner_begin = e.FirstOutput(0), inner_end = e.EndOutput(e.taps - 1);
  for (int64_t i = begin; i < end; ++i) {
    const int64_t image = i / w.y.output, y = i % w.y.output, first = w.y.FirstTap(y);
    const int64_t offset = image * out.image + y * out.row;
    const Row row{input + (image * w.y.input + w.y.First(y) + first * w.y.dilation) * width,
                  filter + first * step_y,
                  w.y.EndTap(y) - first,
                  w.y.dilation * width,
                  step_y,
                  step_x,
                  out.data + offset,
                  out.pixel,
                  epilogue.At(offset, 0)};
    for (int64_t x = 0; x < e.output;) {
      if (x >= inner_begin && x + 4 <= inner_end) {
        Pixels<4>(row, e, c, x), x += 4;
      } else if (x >= inner_begin && x + 2 <= inner_end) {
        Pixels<2>(row, e, c, x), x += 2;
      } else {
        Pixels<1>(row, e, c, x), x += 1;
      }
    }
  }
}

// Sums over a few rows at a time, which stay in the cache from one tap to the next.
void FilterGradientRows(const Window& w, const float* input, const float* gradient, float* sums,
                        int64_t begin, int64_t end) {
  const int64_t c = w.channels, pixel = w.x.stride * c;
  const int64_t band = std::max<int64_t>(1, 32 / w.x.output);
  std::fill_n(sums, w.taps() * c, 0.f);
  for (int64_t i = begin, rows; i < end; i += rows) {
    const int64_t image = i / w.y.output, top = i % w.y.output;
    rows = std::min({band, end - i, w.y.output - top});
    for (int64_t tap = 0, ty = 0; ty < w.y.taps; ++ty) {
      const int64_t y0 = std::max(top, w.y.FirstOutput(ty)),
                    y1 = std::min(top + rows, w.y.EndOutput(ty));
      for (int64_t tx = 0; tx < w.x.taps; ++tx, ++tap) {
        const int64_t x0 = w.x.FirstOutput(tx), count = w.x.EndOutput(tx) - x0;
        const float* inputs =
            input + ((image * w.y.input + w.y.First(y0) + ty * w.y.dilation) * w.x.input +
                     w.x.First(x0) + tx * w.x.dilation) *
                        c;
        const float* gradients = gradient + ((image * w.y.output + y0) * w.x.output + x0) * c;
        ForEachVector(c, [&](int64_t j, auto access) HWY_ATTR {
          V even = hn::Zero(D()), odd = even;
          for (int64_t y = 0; y < y1 - y0; ++y) {
            const float* a = inputs + y * w.y.stride * w.x.input * c + j;
            const float* b = gradients + y * w.x.output * c + j;
            int64_t left = count;
#pragma clang loop unroll(disable)
            for (; left >= 2; left -= 2, a += 2 * pixel, b += 2 * c) {
              even = hn::MulAdd(access.Load(a), access.Load(b), even);
              odd = hn::MulAdd(access.Load(a + pixel), access.Load(b + c), odd);
            }
            if (left > 0) even = hn::MulAdd(access.Load(a), access.Load(b), even);
          }
          float* sum = sums + tap * c + j;
          access.Store(hn::Add(access.Load(sum), hn::Add(even, odd)), sum);
        });
      }
    }
  }
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

HWY_EXPORT(Rows);
HWY_EXPORT(FilterGradientRows);

namespace {

int64_t RowCost(const Window& w) { return w.x.output * w.channels * (2 + w.taps() / 4); }

void Run(const Workers& workers, const Window& w, const float* input, const float* filter,
         int64_t step_y, int64_t step_x, const Epilogue& epilogue, const Destination& out) {
  workers.ParallelRanges(w.batch * w.y.output, RowCost(w), [&](int64_t begin, int64_t end) {
    const auto rows = depthwise_lines::Suits(w)       ? depthwise_lines::Convolve
                      : depthwise3::Suits(w)          ? depthwise3::Convolve
                      : depthwise_wide::TapsAtOnce(w) ? depthwise_wide::Convolve
                                                      : HWY_DYNAMIC_POINTER(Rows);
    rows(w, input, filter, step_y, step_x, epilogue, out, begin, end);
  });
}

// Padding was skipped, but a zero times a weight that is not finite is NaN.
void MultiplyPadding(const Window& w, const float* filter, float* output) {
  for (int64_t i = 0; i < w.taps() * w.channels; ++i) {
    if (std::isfinite(filter[i])) continue;
    const int64_t tap = i / w.channels, ty = tap / w.x.taps, tx = tap % w.x.taps;
    for (int64_t pixel = 0; pixel < w.batch * w.output_pixels(); ++pixel) {
      const int64_t y = pixel / w.x.output % w.y.output, x = pixel % w.x.output;
      if (y < w.y.FirstOutput(ty) || y >= w.y.EndOutput(ty) || x < w.x.FirstOutput(tx) ||
          x >= w.x.EndOutput(tx)) {
        output[pixel * w.channels + i % w.channels] = NAN;
      }
    }
  }
}

}  // namespace

void Depthwise(const Workers& workers, const Window& w, const float* input, const float* filter,
               const Epilogue& epilogue, float* output) {
  const int64_t c = w.channels;
  Run(workers, w, input, filter, w.x.taps * c, c, epilogue, Destination::Dense(w, c, output));
  if (w.is_padded() && !AllFinite(filter, w.taps() * c)) MultiplyPadding(w, filter, output);
}

void DepthwiseInputGradient(const Workers& workers, const Window& w, const float* filter,
                            const float* output_gradient, float* input_gradient) {
  const int64_t c = w.channels;
  if (depthwise3::Suits(w) && w.y.stride == 2 && w.x.stride == 2) {
    return workers.ParallelRanges(
        w.batch * w.y.input, 2 * w.x.input * c, [&](int64_t begin, int64_t end) {
          depthwise3::StridedInputGradient(w, filter, output_gradient, input_gradient, begin, end);
        });
  }
  ForEachPhase(workers, w, input_gradient, [&](const Phases& phases, const Destination& out) {
    const Phase &y = phases.y, &x = phases.x;
    Run(workers, {w.batch, y.extent, x.extent, c}, output_gradient,
        filter + (y.last_tap * w.x.taps + x.last_tap) * c, -y.tap_step * w.x.taps * c,
        -x.tap_step * c, {}, out);
  });
}

void DepthwiseFilterGradient(const Workers& workers, const Window& w, const float* input,
                             const float* output_gradient, float* filter_gradient) {
  const int64_t rows = w.batch * w.y.output;
  // Many rows to a part would add too many terms in sequence, and few would not repay its sums.
  const int64_t parts = std::clamp<int64_t>(
      rows * w.x.output / 64, 1, std::min(rows, std::max(workers.most_tasks(), rows / 64)));
  const auto sum_with = [&](auto function) {
    SumOfParts(
        workers, parts, w.taps() * w.channels, filter_gradient, [&](int64_t part, float* sums) {
          function(w, input, output_gradient, sums, rows * part / parts, rows * (part + 1) / parts);
        });
  };
  if (depthwise3::Suits(w) || depthwise_wide::TapsAtOnce(w)) {
    sum_with(depthwise3::Suits(w) ? depthwise3::FilterGradient : depthwise_wide::FilterGradient);
    if (AllFinite(filter_gradient, w.taps() * w.channels)) return;
  }
  sum_with(HWY_DYNAMIC_POINTER(FilterGradientRows));
}

}  // namespace tenon
#endif
