// Builds the kernel that stock TensorFlow would run for a node, but on the device's memory.

#ifndef TENON_PLUGIN_HOST_CPU_KERNEL_H_
#define TENON_PLUGIN_HOST_CPU_KERNEL_H_

#include "plugin/host/kernels.h"

namespace tenon {

// Returns the node's ordinary CPU kernel, passed through `wrap`. Where stock has oneDNN on, the
// convolutions that only oneDNN supports (some dilations, groups and strides) go to oneDNN.
// Returns null, with the construction's status set, if no kernel accepts the node.
std::unique_ptr<tensorflow::OpKernel> CreateCpuKernel(
    tensorflow::OpKernelConstruction* construction, KernelWrapper wrap);

}  // namespace tenon

#endif  // TENON_PLUGIN_HOST_CPU_KERNEL_H_
