// Runs tuned kernels inside TensorFlow.

#ifndef TENON_PLUGIN_KERNELS_ADAPTER_H_
#define TENON_PLUGIN_KERNELS_ADAPTER_H_

namespace tenon {

// Registers the device's kernels: TensorFlow's CPU kernels, each behind the tuned kernel for its
// op if there is one. A later call takes in the op libraries loaded since.
void RegisterKernels();

}  // namespace tenon

#endif  // TENON_PLUGIN_KERNELS_ADAPTER_H_
