// The SIMD half of Winograd's convolution: its transforms. winograd.cc does the planning.
//
// A tile has `size` outputs along each dimension in which the filter has several taps. That is 2,
// or 4 for a 3 by 3 filter. Transformed, it has as many points as it sees inputs, each of at least
// kMaxLanes channels; a point's data for all tiles lie together.

#ifndef TENON_PLUGIN_COMPUTE_WINOGRAD_TILES_H_
#define TENON_PLUGIN_COMPUTE_WINOGRAD_TILES_H_

#include <algorithm>
#include <cstdint>

#include "plugin/compute/epilogue.h"
#include "plugin/compute/gemm_tiles.h"
#include "plugin/compute/window.h"
#include "plugin/compute/workers.h"

namespace tenon {

struct WinogradTiles {
  // Filters of 2 or 3 by 2 or 3, or of 5 by 5, or one row or column of 3, 5 or 7 taps.
  static bool Suit(const Window& w) {
    const auto is_plain = [](const Extent& e) {
      return e.stride == 1 && (e.taps == 1 || e.dilation == 1);
    };
    const auto [fewer, more] = std::minmax(w.y.taps, w.x.taps);
    return w.is_flat() && w.groups == 1 && is_plain(w.y) && is_plain(w.x) &&
           (fewer == 1 ? more == 3 || more == 5 || more == 7
                       : more <= 3 || (fewer == 5 && more == 5));
  }

  int64_t height() const { return window.y.taps > 1 ? size : 1; }
  int64_t width() const { return window.x.taps > 1 ? size : 1; }
  int64_t points() const { return (height() + window.y.taps - 1) * (width() + window.x.taps - 1); }
  int64_t down() const { return CeilDiv(window.y.output, height()); }
  int64_t across() const { return CeilDiv(window.x.output, width()); }
  int64_t count() const { return window.batch * down() * across(); }

  // The floats that ToOutput skips from one tile to the next: whole vectors, which store faster.
  int64_t sum_width() const { return RoundUp(features, lanes); }

  // Each handles the tiles [begin, end), whose points are `step` floats apart.
  void FromInput(const float* input, int64_t begin, int64_t end, float* points, int64_t step) const;
  // Returns whether every sum was finite.
  bool ToOutput(const float* points, int64_t step, int64_t begin, int64_t end,
                const Epilogue& epilogue, const Destination& output) const;
  void FromOutputGradient(const float* gradient, int64_t begin, int64_t end, float* points,
                          int64_t step) const;

  // Between `count` floats of each of the filter's taps, and of each point.
  void FromFilter(const float* taps, int64_t tap_step, int64_t count, float* points,
                  int64_t step) const;
  // The taps are those of a whole filter, channels * features apart.
  void ToFilterGradient(const float* points, int64_t step, int64_t count, float* taps) const;

  Window window;
  int64_t features;
  int size;
  int64_t lanes = GemmTiles::Get().lanes;
  const float* zeros = nullptr;    // A pixel of the padding, for FromInput and FromOutputGradient.
  Lookahead* lookahead = nullptr;  // What to fetch while images are transformed, on one thread.
};

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_WINOGRAD_TILES_H_
