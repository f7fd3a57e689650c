#include "plugin/compute/depthwise_lines.h"

#include <iterator>

#include "plugin/compute/simd.h"
#include "plugin/compute/workers.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugin/compute/depthwise_lines.cc"
#include "hwy/foreach_target.h"
#include "plugin/compute/gemm_sums-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

using depthwise_lines::kLine;

// Images of no more floats are a band, or are in the second-level cache for another reason.
constexpr int64_t kCached = 96 << 10;

// A few neighbouring outputs of one row. Of their columns, only the outer two can be padding.
struct Pixels {
  const float *input, *filter;  // At the first row of taps that sees an input.
  int64_t rows, channels, input_row, filter_row, filter_column;
  bool has_first, has_last;
  float* output;
  int64_t offset, pixel;  // In the output.
  // Null, or their share of what the next row needs. The channels are read in too scattered an
  // order for the hardware to fetch ahead.
  const float *next_input, *next_output;
};

// Each input that it loads serves all the outputs that see it.
template <int kRows, int kStride>
void LineTiles(const Pixels& p, const Epilogue& epilogue) {
  constexpr int kVectors = 2, kColumns = (kRows - 1) * kStride + 3;
  const int64_t c = p.channels, lanes = Lanes();
  for (int64_t j = 0; j < c; j += kLine) {
    TENON_ROWS(TENON_VECTORS, TENON_DECLARE)
    const float *row = p.input + j, *weights = p.filter + j;
#pragma clang loop unroll(disable)
    for (int64_t ty = 0; ty < p.rows; ++ty, row += p.input_row, weights += p.filter_row) {
      if (p.next_input) {
        constexpr int kInputs = kRows * kStride * kStride;
        for (int i = 0, third = CeilDiv(kInputs, 3); i < third; ++i)
          Prefetch(p.next_input, j * kInputs + (ty * third + i) * kLine);
        for (int i = 0, third = CeilDiv(kRows, 3); i < third; ++i)
          Prefetch(p.next_output, j * kRows + (ty * third + i) * kLine);
      }
#pragma unroll
      for (int vector = 0; vector < kVectors; ++vector) {
        const auto weight = [&](int tx) TENON_INLINE {
          return Whole().Load(weights + tx * p.filter_column + vector * lanes);
        };
        const V w0 = weight(0), w1 = weight(1), w2 = weight(2);
        const float* from = row + vector * lanes;
#pragma unroll
        for (int x = 0; x < kColumns; ++x, from += c) {
          asm volatile("" : "+r"(from)::"memory");  // Or the compiler loads all columns first.
          if ((x == 0 && !p.has_first) || (x == kColumns - 1 && !p.has_last)) continue;
          const V value = Whole().Load(from);
          const auto add = [&](V sum, int tx) TENON_INLINE {
            if (tx < 0 || tx > 2) return sum;
            return InOrder(hn::MulAdd(value, tx == 0 ? w0 : tx == 1 ? w1 : w2, sum));
          };
          TENON_UPDATE(v == vector ? add(sum, x - r * kStride) : sum)
        }
      }
    }
    const int64_t corner = p.offset + j, pixel = p.pixel;
    TENON_EPILOGUE(epilogue, Whole().Load(data + j + v * lanes),
                   Whole().Load(data + corner + r * pixel + v * lanes))
    float* const to = p.output + corner;
    TENON_UPDATE((Whole().Store(sum, to + r * pixel + v * lanes), sum))
  }
}

template <int kStride>
constexpr void (*kByPixels[])(const Pixels&, const Epilogue&) = {
    LineTiles<1, kStride>, LineTiles<2, kStride>, LineTiles<3, kStride>,
    LineTiles<4, kStride>, LineTiles<5, kStride>, LineTiles<6, kStride>};

void ConvolveByLines(const Window& w, const float* input, const float* filter, int64_t step_y,
                     int64_t step_x, const Epilogue& epilogue, const Destination& out,
                     int64_t begin, int64_t end) {
  const int64_t c = w.channels, width = w.x.input * c, stride = w.x.stride;
  const auto* const functions = stride == 1 ? kByPixels<1> : kByPixels<2>;
  const EvenTiles tiles(w.x.output, std::size(kByPixels<1>));
  const bool fetches = w.batch * w.y.input * width > kCached;
  for (int64_t i = begin; i < end; ++i) {
    const int64_t image = i / w.y.output, y = i % w.y.output, first = w.y.FirstTap(y);
    const float* const row = input + (image * w.y.input + w.y.First(y) + first) * width;
    Pixels p{nullptr, filter + first * step_y, w.y.EndTap(y) - first, c, width, step_y, step_x};
    p.output = out.data, p.pixel = out.pixel;
    for (int64_t tile = 0, x = 0; tile < tiles.count; ++tile) {
      const int64_t count = tiles.height + (tile < tiles.taller);
      p.input = row + w.x.First(x) * c;
      p.has_first = w.x.First(x) >= 0, p.has_last = w.x.First(x + count - 1) + 2 < w.x.input;
      p.offset = image * out.image + y * out.row + x * out.pixel;
      if (fetches) {
        p.next_input = row + (3 - first) * width + x * c * stride * stride;
        p.next_output = out.data + p.offset + out.row;
      }
      functions[count - 1](p, epilogue);
      x += count;
    }
  }
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

HWY_EXPORT(ConvolveByLines);

void depthwise_lines::Convolve(const Window& w, const float* input, const float* filter,
                               int64_t step_y, int64_t step_x, const Epilogue& epilogue,
                               const Destination& out, int64_t begin, int64_t end) {
  HWY_DYNAMIC_DISPATCH(ConvolveByLines)(w, input, filter, step_y, step_x, epilogue, out, begin,
                                        end);
}

}  // namespace tenon
#endif
