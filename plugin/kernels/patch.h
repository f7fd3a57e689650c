// The two halves of XlaDynamicUpdateSlice, for elements of any size.

#ifndef TENON_PLUGIN_KERNELS_PATCH_H_
#define TENON_PLUGIN_KERNELS_PATCH_H_

#include "plugin/kernels/kernel.h"

namespace tenon::kernels {

// (dense tensor) -> the same. It does nothing if the output has taken over the input's memory.
Step CloneStep(DType type, const Shape& shape);

// (dense update, start) -> nothing new. It writes into `window`, which begins `offset` elements
// into the output. As under XLA, a start that would put the update outside is moved back in.
Step PatchStep(const Input& window, int64_t offset, const Shape& update, DType start_type);

}  // namespace tenon::kernels

#endif  // TENON_PLUGIN_KERNELS_PATCH_H_
