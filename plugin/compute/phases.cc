#include "plugin/compute/phases.h"

#include <algorithm>
#include <optional>

namespace tenon {
namespace {

// Returns nothing if no tap reaches these inputs.
std::optional<Phase> FindPhase(const Extent& e, int64_t first) {
  int64_t taps = 0, last = 0, step = 0;
  for (int64_t tap = 0; tap < e.taps; ++tap) {
    if ((first + e.before - tap * e.dilation) % e.stride) continue;
    if (taps++) step = tap - last;
    last = tap;
  }
  if (!taps) return std::nullopt;
  const int64_t dilation = std::max<int64_t>(1, step * e.dilation / e.stride);
  const int64_t before = (last * e.dilation - first - e.before) / e.stride;
  return Phase{
      {e.output, CeilDiv(e.input - first, e.stride), taps, 1, dilation, before}, last, step};
}

}  // namespace

void ForEachPhase(
    const Workers& workers, const Window& w, float* input_gradient,
    const std::function<void(const Phase&, const Phase&, const Destination&)>& convolve) {
  const int64_t c = w.channels, row = w.x.input * c;
  for (int64_t y0 = 0; y0 < std::min(w.y.stride, w.y.input); ++y0) {
    for (int64_t x0 = 0; x0 < std::min(w.x.stride, w.x.input); ++x0) {
      const Destination out{input_gradient + y0 * row + x0 * c, w.y.input * row, w.y.stride * row,
                            w.x.stride * c};
      const std::optional<Phase> y = FindPhase(w.y, y0), x = FindPhase(w.x, x0);
      if (y && x) {
        convolve(*y, *x, out);
        continue;
      }
      const int64_t rows = CeilDiv(w.y.input - y0, w.y.stride);
      const int64_t pixels = CeilDiv(w.x.input - x0, w.x.stride);
      workers.ParallelRanges(w.batch * rows, pixels * c, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          float* to = out.data + i / rows * out.image + i % rows * out.row;
          for (int64_t j = 0; j < pixels; ++j) std::fill_n(to + j * out.pixel, c, 0.f);
        }
      });
    }
  }
}

}  // namespace tenon
