// Depthwise convolution with a 3 by 3 filter, where a cache line is two vectors. depthwise3.h would
// then load each line twice. Here a tile is one line of channels for several neighbouring outputs.

#ifndef TENON_PLUGIN_COMPUTE_DEPTHWISE_LINES_H_
#define TENON_PLUGIN_COMPUTE_DEPTHWISE_LINES_H_

#include <cstdint>

#include "plugin/compute/depthwise3.h"
#include "plugin/compute/gemm_tiles.h"

namespace tenon::depthwise_lines {

inline constexpr int64_t kLine = 16;

// A pixel must be several whole lines, and a row have at most one column of padding on each side.
inline bool Suits(const Window& w) {
  return depthwise3::Suits(w) && 2 * GemmTiles::Get().lanes == kLine && w.channels % kLine == 0 &&
         w.channels > kLine && w.x.before <= 1 && w.x.span() - w.x.before <= w.x.input + 1;
}

// As depthwise3::Convolve, but padding is not multiplied.
void Convolve(const Window& window, const float* input, const float* filter, int64_t step_y,
              int64_t step_x, const Epilogue& epilogue, const Destination& out, int64_t begin,
              int64_t end);

}  // namespace tenon::depthwise_lines

#endif  // TENON_PLUGIN_COMPUTE_DEPTHWISE_LINES_H_
