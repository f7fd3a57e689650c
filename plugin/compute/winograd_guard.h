// Finds the cases in which Winograd's convolution would lose a property that the direct sum has.
//
// Its transforms add terms that cancel later. What is left of them is rounding at the scale of the
// largest value in the tile, where the direct sum may be exactly zero, or at least of a known sign.

#ifndef TENON_PLUGIN_COMPUTE_WINOGRAD_GUARD_H_
#define TENON_PLUGIN_COMPUTE_WINOGRAD_GUARD_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "plugin/compute/winograd_tiles.h"

namespace tenon {

// Whether the filter looks learned: it has no zeros, and every feature has weights of both signs
// and ignores no channel that the others use. Sets weights[c] to the largest magnitude that channel
// c is multiplied by.
bool IsOrdinaryFilter(const WinogradTiles& tiles, const float* filter, float* weights);

// Output pixels whose tile holds a value far larger than any in their own window.
struct Overshadowed {
  std::vector<int64_t> faint;  // In order.
  std::vector<int64_t> blank;  // Their window has only zeros.
};

// Returns nothing if so many are faint that the whole convolution is better done directly.
std::optional<Overshadowed> FindOvershadowedPixels(const Workers& workers,
                                                   const WinogradTiles& tiles, const float* input,
                                                   const float* weights);

// Transforms `points`, `step` apart, into a filter's gradient, and looks for channels and features
// with a tap that is mere rounding beside them. As a rule those are behind a ReLU that is seldom
// active, and their few terms are summed again directly. Returns false if the terms are many, or if
// the gradient has one sign or is not finite.
bool FinishFilterGradient(const Workers& workers, const WinogradTiles& tiles, const float* points,
                          int64_t step, const float* input, const float* output_gradient,
                          float* gradient);

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_WINOGRAD_GUARD_H_
