// Runs kernels under whatever is watching them: a trace, a profile or checked mode.

#ifndef TENON_PLUGIN_DEVICE_WATCH_H_
#define TENON_PLUGIN_DEVICE_WATCH_H_

#include <functional>

namespace tensorflow {
class AsyncOpKernel;
class OpKernel;
class OpKernelContext;
}  // namespace tensorflow

namespace tenon {

// `device` is the device's number.
void RunKernel(int device, tensorflow::OpKernel* kernel, tensorflow::OpKernelContext* context);
void RunAsyncKernel(int device, tensorflow::AsyncOpKernel* kernel,
                    tensorflow::OpKernelContext* context, std::function<void()> done);

// Puts a CPU device whose kernels are watched too in the place of TensorFlow's. Call it at most
// once, before any device is made.
void WatchCpu();

}  // namespace tenon

#endif  // TENON_PLUGIN_DEVICE_WATCH_H_
