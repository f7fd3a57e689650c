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

// Returns the output pixels whose tile holds a value far larger than any in their own window, in
// order; or nothing if they are so many that the whole convolution is better done directly.
std::optional<std::vector<int64_t>> FindOvershadowedPixels(const Workers& workers,
                                                           const WinogradTiles& tiles,
                                                           const float* input,
                                                           const float* weights);

// Whether a filter's gradient has both signs, and for no channel or feature a tap that is mere
// rounding beside the `points` that it was transformed from.
bool IsOrdinaryFilterGradient(const WinogradTiles& tiles, const float* points,
                              const float* gradient);

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_WINOGRAD_GUARD_H_
