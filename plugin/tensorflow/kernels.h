// The device's kernels for single ops: those of eager code, and those outside any region.

#ifndef TENON_PLUGIN_TENSORFLOW_KERNELS_H_
#define TENON_PLUGIN_TENSORFLOW_KERNELS_H_

namespace tenon {

// Registers TensorFlow's CPU kernels for the device, each behind a plan of one op if Tenon has a
// rule for it. A later call takes in the op libraries loaded since.
void RegisterKernels();

// Set by Python while this thread makes an eager tensor of an array that nobody else refers to.
inline thread_local bool converting_private_copy = false;

}  // namespace tenon

#endif  // TENON_PLUGIN_TENSORFLOW_KERNELS_H_
