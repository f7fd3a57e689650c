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

int64_t PhaseCount(const Extent& e) { return std::min(e.stride, e.input); }

}  // namespace

bool HasIdlePhase(const Window& w) {
  for (const Extent& e : {w.z, w.y, w.x}) {
    for (int64_t first = 0; first < PhaseCount(e); ++first) {
      if (!FindPhase(e, first)) return true;
    }
  }
  return false;
}

std::vector<Phases> PhasesOf(const Window& w) {
  std::vector<Phases> all;
  for (int64_t z0 = 0; z0 < PhaseCount(w.z); ++z0) {
    for (int64_t y0 = 0; y0 < PhaseCount(w.y); ++y0) {
      for (int64_t x0 = 0; x0 < PhaseCount(w.x); ++x0) {
        const std::optional<Phase> z = FindPhase(w.z, z0), y = FindPhase(w.y, y0),
                                   x = FindPhase(w.x, x0);
        if (z && y && x) all.push_back({*z, *y, *x});
      }
    }
  }
  return all;
}

void ForEachPhase(const Workers& workers, const Window& w, float* input_gradient,
                  const std::function<void(const Phases&, const Destination&)>& convolve) {
  const int64_t c = w.channels, row = w.x.input * c, plane = w.y.input * row;
  // One long run of zeros is faster to write than only the pixels that need them.
  if (HasIdlePhase(w)) {
    workers.ParallelRanges(w.batch * w.z.input * w.y.input, row, [&](int64_t begin, int64_t end) {
      std::fill(input_gradient + begin * row, input_gradient + end * row, 0.f);
    });
  }
  for (int64_t z0 = 0; z0 < PhaseCount(w.z); ++z0) {
    for (int64_t y0 = 0; y0 < PhaseCount(w.y); ++y0) {
      for (int64_t x0 = 0; x0 < PhaseCount(w.x); ++x0) {
        const Destination out{input_gradient + z0 * plane + y0 * row + x0 * c, w.z.input * plane,
                              w.y.stride * row, w.x.stride * c, w.z.stride * plane};
        const std::optional<Phase> z = FindPhase(w.z, z0), y = FindPhase(w.y, y0),
                                   x = FindPhase(w.x, x0);
        if (z && y && x) convolve({*z, *y, *x}, out);
      }
    }
  }
}

}  // namespace tenon
