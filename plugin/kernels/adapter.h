// Runs tuned kernels inside TensorFlow.

#ifndef TENON_PLUGIN_KERNELS_ADAPTER_H_
#define TENON_PLUGIN_KERNELS_ADAPTER_H_

namespace tenon {

// Registers the device's kernels: TensorFlow's CPU kernels, each behind the tuned kernel for its
// op if there is one. A later call takes in the op libraries loaded since.
void RegisterKernels();

// Set by Python while this thread makes an eager tensor of an array that nobody else refers to.
inline thread_local bool converting_private_copy = false;

}  // namespace tenon

#endif  // TENON_PLUGIN_KERNELS_ADAPTER_H_
