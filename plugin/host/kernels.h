// The host route: TensorFlow's CPU kernels, registered for the device.

#ifndef TENON_PLUGIN_HOST_KERNELS_H_
#define TENON_PLUGIN_HOST_KERNELS_H_

#include <memory>
#include <string>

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

// A guest is a node that runs in the device's part of a graph, with a CPU kernel that the device
// has not adopted or must not use: one that the placer put on the CPU, or one of oneDNN's. Its
// kernel has a label, which keeps the placer from ever choosing it.
inline constexpr char kLabelAttribute[] = "_kernel";  // TensorFlow's.
inline constexpr char kGuestLabel[] = "tenon_guest";
inline constexpr char kCpuLabelAttribute[] = "_tenon_cpu_label";  // The label that it had before.
inline constexpr char kPlacedOnCpuAttribute[] = "_tenon_placed_on_cpu";

// Call it before TensorFlow looks for a guest's kernel. Thread-safe.
void RegisterGuestKernel(const std::string& op);

}  // namespace tenon

#endif  // TENON_PLUGIN_HOST_KERNELS_H_
