// Large tensors cross between the CPU and the device without a copy, as between two CPUs.
// Otherwise a data set made from an array would be in memory once more for each crossing.

#ifndef TENON_PLUGIN_DEVICE_LOANS_H_
#define TENON_PLUGIN_DEVICE_LOANS_H_

#include <cstddef>

#include "plugin/device/memory.h"

namespace tensorflow {
class Tensor;
}  // namespace tensorflow

namespace tenon {

// Anything smaller is copied, so that kernels can reuse it in place and it comes from the arena.
inline constexpr size_t kSmallestLoan = size_t{16} << 20;

// Makes `to` refer to the data of `from`, which counts towards `memory` for as long as it does.
// Returns false if that would pass the limit.
bool Lend(const tensorflow::Tensor& from, tensorflow::Tensor& to, Memory& memory);

}  // namespace tenon

#endif  // TENON_PLUGIN_DEVICE_LOANS_H_
