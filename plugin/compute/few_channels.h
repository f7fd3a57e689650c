// Convolutions whose result has few channels, such as an image at the end of a decoder. A GEMM into
// that result would leave most of each vector idle. One from each source pixel into a whole patch
// does not, and the patches are then added to the pixels that they cover.

#ifndef TENON_PLUGIN_COMPUTE_FEW_CHANNELS_H_
#define TENON_PLUGIN_COMPUTE_FEW_CHANNELS_H_

#include <cstdint>
#include <optional>

#include "plugin/compute/axis.h"
#include "plugin/compute/epilogue.h"
#include "plugin/compute/window.h"
#include "plugin/compute/workers.h"

namespace tenon {

// Whether SumPatches takes the window, for a source of `depth` channels, and gains by it.
bool SuitsPatchSums(const Window& window, int64_t depth);
// Whether it also has work for enough of these threads.
bool HasPatchSumsFor(const Window& window, int threads);

// A transposed convolution: `source` has the window's outputs, and `images` gets its inputs.
// `weights` has a row for each channel of the source, and a column for each tap and channel of the
// window. No weight is multiplied by padding.
void SumPatches(const Workers& workers, const Window& window, const Matrix& weights,
                const float* source, const Epilogue& epilogue, float* images);

// A convolution of stride 1 is the transposed one of this window, with its taps in reverse order.
// Returns nothing unless that suits SumPatches.
std::optional<Window> MirrorOfFewFeatures(const Window& window, int64_t features);

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_FEW_CHANNELS_H_
