// A stretch of memory that each thread keeps, so that small scratch and the workspace of a small
// plan cost no allocation and no lock. Like a stack, it does not count as the device's memory.

#ifndef TENON_PLUGIN_RUNTIME_THREAD_SCRATCH_H_
#define TENON_PLUGIN_RUNTIME_THREAD_SCRATCH_H_

#include <cstdint>

#include "plugin/compute/workers.h"

namespace tenon {

// Returns null if the calling thread has no room left. Blocks may be freed in any order.
Scratch TakeThreadScratch(int64_t floats);

inline constexpr int64_t kThreadScratchBytes = 1 << 20;

}  // namespace tenon

#endif  // TENON_PLUGIN_RUNTIME_THREAD_SCRATCH_H_
