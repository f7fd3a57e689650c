// Checked mode, as TensorFlow's devices see it.

#ifndef TENON_PLUGIN_CHECK_ADAPTER_H_
#define TENON_PLUGIN_CHECK_ADAPTER_H_

#include <functional>

#include "plugin/check/check.h"

namespace tensorflow {
class AsyncOpKernel;
class OpKernel;
class OpKernelContext;
}  // namespace tensorflow

namespace tenon::check {

// A kernel that only passes its work to another one, whose library a report should name.
class Wrapper {
 public:
  virtual tensorflow::OpKernel& wrapped() const = 0;

 protected:
  virtual ~Wrapper() = default;
};

// Turns checked mode on if TENON_CHECK asks for it. Call it once, before any device is made.
void StartIfAsked();

// Run the kernel. In checked mode, they fail an op on the device that did something wrong; of an
// op on the CPU, only the name and a fatal signal are seen.
void Compute(tensorflow::OpKernel* kernel, tensorflow::OpKernelContext* context, bool on_device);
void ComputeAsync(tensorflow::AsyncOpKernel* kernel, tensorflow::OpKernelContext* context,
                  bool on_device, std::function<void()> done);

}  // namespace tenon::check

#endif  // TENON_PLUGIN_CHECK_ADAPTER_H_
