// Runs kernels, for the device and for the CPU: with their inputs made fit for sharing, and under
// whatever is watching them, be it a trace, a profile or checked mode.

#ifndef TENON_PLUGIN_DEVICE_WATCH_H_
#define TENON_PLUGIN_DEVICE_WATCH_H_

#include <functional>
#include <string>

#include "plugin/trace/step_label.h"

namespace tensorflow {
class AsyncOpKernel;
class OpKernel;
class OpKernelContext;
}  // namespace tensorflow

namespace tenon {

inline constexpr int kCpuNumber = -1;

// A kernel that is not watched itself, since each of its steps is.
class RunsOwnSteps {
 protected:
  virtual ~RunsOwnSteps() = default;
};

// `device` is a TENON device's number, or kCpuNumber.
void RunKernel(int device, tensorflow::OpKernel* kernel, tensorflow::OpKernelContext* context);
void RunAsyncKernel(int device, tensorflow::AsyncOpKernel* kernel,
                    tensorflow::OpKernelContext* context, std::function<void()> done);
// Returns checked mode's report, or "".
std::string RunStep(int device, const StepLabel& label, const std::function<void()>& step);

}  // namespace tenon

#endif  // TENON_PLUGIN_DEVICE_WATCH_H_
