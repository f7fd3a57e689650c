// Makes a dense array of a view that a fused loop would read badly, or whose type it cannot store.

#ifndef TENON_PLUGIN_KERNELS_COPY_H_
#define TENON_PLUGIN_KERNELS_COPY_H_

#include "plugin/kernels/kernel.h"

namespace tenon::kernels {

// The input has elements, of any type with a size.
Step CopyStep(const Input& input);

}  // namespace tenon::kernels

#endif  // TENON_PLUGIN_KERNELS_COPY_H_
