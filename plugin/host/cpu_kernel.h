// Builds the kernel that stock TensorFlow would run for a node, but on the device's memory.

#ifndef TENON_PLUGIN_HOST_CPU_KERNEL_H_
#define TENON_PLUGIN_HOST_CPU_KERNEL_H_

#include <memory>

#include "absl/status/statusor.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tenon {

// Builds exactly the node's CPU kernel, for `device`.
absl::StatusOr<std::unique_ptr<tensorflow::OpKernel>> CreateCpuKernel(
    const tensorflow::OpKernelConstruction& construction, tensorflow::NodeDef node,
    tensorflow::DeviceBase& device);

struct HostKernel {
  std::unique_ptr<tensorflow::OpKernel> kernel;
  tensorflow::Device* twin;  // The device to run it on, or null for the TENON device itself.
  // Whether TensorFlow's ordinary kernel accepts the attributes, as a tuned kernel counts on.
  bool has_usual_attributes;
};

// Builds the kernel of the host route. A convolution that TensorFlow's oneDNN pass never saw, since
// a tuned kernel has the first try, still gets oneDNN's kernel wherever stock would.
absl::StatusOr<HostKernel> CreateHostKernel(tensorflow::OpKernelConstruction& construction,
                                            const tensorflow::NodeDef& node);

}  // namespace tenon

#endif  // TENON_PLUGIN_HOST_CPU_KERNEL_H_
