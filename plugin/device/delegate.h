// Kernels that TensorFlow runs on a TENON device, and that run another kernel on a CPU device.

#ifndef TENON_PLUGIN_DEVICE_DELEGATE_H_
#define TENON_PLUGIN_DEVICE_DELEGATE_H_

#include <memory>

namespace tensorflow {
class Device;
class OpKernel;
class OpKernelConstruction;
}  // namespace tensorflow

namespace tenon {

enum class Delegation {
  kToTwin,  // The op is the device's, and only the kernel must believe that it is on a CPU.
  kToCpu,   // The op was placed on the CPU, and counts as the CPU's in traces and in memory.
};

// Returns a kernel that runs `kernel` with `device` in its context.
std::unique_ptr<tensorflow::OpKernel> Delegate(tensorflow::OpKernelConstruction* construction,
                                               std::unique_ptr<tensorflow::OpKernel> kernel,
                                               tensorflow::Device& device, Delegation delegation);

bool DelegatesToCpu(const tensorflow::OpKernel& kernel);

}  // namespace tenon

#endif  // TENON_PLUGIN_DEVICE_DELEGATE_H_
