// The host route: TensorFlow's CPU kernels, registered for the device.

#ifndef TENON_PLUGIN_HOST_KERNELS_H_
#define TENON_PLUGIN_HOST_KERNELS_H_

#include <memory>

namespace tensorflow {
class OpKernel;
class OpKernelConstruction;
}  // namespace tensorflow

namespace tenon {

// Gets each CPU kernel that is built for the device, and returns it or a kernel that owns it.
using KernelWrapper = std::unique_ptr<tensorflow::OpKernel> (*)(
    tensorflow::OpKernelConstruction* construction, std::unique_ptr<tensorflow::OpKernel> host);

// Registers for the device every suitable CPU kernel that an earlier call has not seen, so call
// it again after loading an op library.
void AdoptCpuKernels(KernelWrapper wrap);

}  // namespace tenon

#endif  // TENON_PLUGIN_HOST_KERNELS_H_
