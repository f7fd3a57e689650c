// The XLA route: jit_compile=True functions, through TensorFlow's XLA for the CPU.

#ifndef TENON_PLUGIN_HOST_XLA_H_
#define TENON_PLUGIN_HOST_XLA_H_

namespace tenon {

// Replaces TensorFlow's creator of XLA kernels with one that also serves the device. Without it,
// a StreamExecutor plugin fails with "No JIT device registered".
void RegisterXlaRoute();

}  // namespace tenon

#endif  // TENON_PLUGIN_HOST_XLA_H_
