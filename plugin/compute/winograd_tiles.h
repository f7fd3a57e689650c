// The SIMD half of Winograd's convolution: its transforms. winograd.cc does the planning.
//
// A tile is `size` outputs square, 2 or 4, and sees size + 2 inputs square. Transformed, it has
// that many points, each of at least kMaxLanes channels; a point's data for all tiles lie together.

#ifndef TENON_PLUGIN_COMPUTE_WINOGRAD_TILES_H_
#define TENON_PLUGIN_COMPUTE_WINOGRAD_TILES_H_

#include <cstdint>

#include "plugin/compute/epilogue.h"
#include "plugin/compute/gemm_tiles.h"
#include "plugin/compute/window.h"
#include "plugin/compute/workers.h"

namespace tenon {

struct WinogradTiles {
  int64_t points() const { return (size + 2) * (size + 2); }
  int64_t down() const { return CeilDiv(window.y.output, size); }
  int64_t across() const { return CeilDiv(window.x.output, size); }
  int64_t count() const { return window.batch * down() * across(); }

  // The floats that ToOutput skips from one tile to the next: whole vectors, which store faster.
  int64_t sum_width() const { return RoundUp(features, lanes); }

  // Each handles the tiles [begin, end), whose points are `step` floats apart.
  void FromInput(const float* input, int64_t begin, int64_t end, float* points, int64_t step) const;
  // Returns whether every sum was finite.
  bool ToOutput(const float* points, int64_t step, int64_t begin, int64_t end,
                const Epilogue& epilogue, float* output) const;
  void FromOutputGradient(const float* gradient, int64_t begin, int64_t end, float* points,
                          int64_t step) const;

  // Between `count` floats of each of the filter's nine taps, and of each point.
  void FromFilter(const float* taps, int64_t tap_step, int64_t count, float* points,
                  int64_t step) const;
  void ToFilterGradient(const float* points, int64_t count, float* taps) const;

  Window window;
  int64_t features;
  int size;
  int64_t lanes = GemmTiles::Get().lanes;
};

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_WINOGRAD_TILES_H_
