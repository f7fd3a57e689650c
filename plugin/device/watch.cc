#include "plugin/device/watch.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <string>
#include <utility>

#include "plugin/check/adapter.h"
#include "plugin/check/step.h"
#include "plugin/device/delegate.h"
#include "plugin/device/shared_inputs.h"
#include "plugin/trace/timeline.h"
#include "plugin/trace/trace.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/platform/env_time.h"

namespace tenon {
namespace {

// A reference's tensor may be read only under its variable's lock, so it shows no shape.
void AppendTensor(std::string& list, tf::DataType type, const tf::Tensor* tensor) {
  absl::StrAppend(&list, list.empty() ? "" : ", ", tf::DataTypeString(type),
                  tensor ? tensor->shape().DebugString() : "");
}

// One run of a kernel, recorded when this is destroyed.
class TracedRun {
 public:
  TracedRun(int device, tf::OpKernel& kernel, tf::OpKernelContext& context)
      : kernel_(kernel),
        context_(context),
        device_(device),
        profile_(device == kCpuNumber && !trace::timeline_includes_cpu
                     ? 0
                     : trace::Timeline::OfProcess().profile()),
        inputs_(profile_ ? Inputs() : ""),  // Now, since a kernel may take them over.
        start_(tf::EnvTime::NowNanos()),
        span_(kernel.type_string_view(),
              device == kCpuNumber ? trace::Route::kCpu : trace::Route::kHost) {}

  ~TracedRun() {
    if (!profile_) return;
    const int64_t end = std::max<int64_t>(tf::EnvTime::NowNanos(), start_);
    const int thread = kernel_.AsAsync() ? trace::Recording::kNoThread : syscall(SYS_gettid);
    trace::Timeline::OfProcess().Add(profile_,
                                     {device_, kernel_.name(), kernel_.type_string(), span_.route(),
                                      std::move(inputs_), Outputs(), ""},
                                     thread, start_, end);
  }

  trace::Span* span() { return &span_; }

 private:
  std::string Inputs() const {
    std::string list;
    for (int i = 0; i < context_.num_inputs(); ++i) {
      const bool shown = context_.has_input(i) && !context_.input_is_ref(i);
      AppendTensor(list, kernel_.input_type(i), shown ? &context_.input(i) : nullptr);
    }
    return list;
  }

  std::string Outputs() const {
    std::string list;
    for (int i = 0; i < context_.num_outputs(); ++i) {
      const tf::DataType type = kernel_.output_type(i);
      AppendTensor(list, type, tf::IsRefType(type) ? nullptr : context_.mutable_output(i));
    }
    return list;
  }

  tf::OpKernel& kernel_;
  tf::OpKernelContext& context_;
  const int device_, profile_;
  std::string inputs_;
  const int64_t start_;
  trace::Span span_;
};

// What surrounds a run whether or not anything is watching.
struct Sharing {
  Sharing(const tf::OpKernel& kernel, tf::OpKernelContext& context)
      : handles(context), writes(kernel, context) {}

  LocalHandles handles;
  WritesInPlace writes;
};

}  // namespace

void RunKernel(int device, tf::OpKernel* kernel, tf::OpKernelContext* context) {
  if (DelegatesToCpu(*kernel)) return kernel->Compute(context);  // The CPU comes back here.
  const Sharing sharing(*kernel, *context);
  if ((!trace::Enabled() && !check::enabled) || dynamic_cast<RunsOwnSteps*>(kernel))
    return kernel->Compute(context);
  if (!trace::Enabled()) return check::Compute(kernel, context, device != kCpuNumber);
  TracedRun run(device, *kernel, *context);
  trace::Span::Scope scope(run.span());
  check::Compute(kernel, context, device != kCpuNumber);
}

std::string RunStep(int device, const StepLabel& label, const std::function<void()>& step) {
  if (!trace::Enabled()) return check::RunStep(label.op, label.node, step);
  trace::Timeline& timeline = trace::Timeline::OfProcess();
  const int profile = timeline.profile();
  const int64_t start = tf::EnvTime::NowNanos();
  trace::Span span(label.op, trace::Route::kTuned);
  trace::Span::Scope scope(&span);
  std::string report = check::RunStep(label.op, label.node, step);
  if (profile) {
    timeline.Add(profile,
                 {device, label.node, label.op, span.route(), label.inputs, label.outputs,
                  label.parts, label.multiply_adds ? std::to_string(label.multiply_adds) : "",
                  std::to_string(label.threads)},
                 syscall(SYS_gettid), start, std::max<int64_t>(tf::EnvTime::NowNanos(), start));
  }
  return report;
}

void RunAsyncKernel(int device, tf::AsyncOpKernel* kernel, tf::OpKernelContext* context,
                    std::function<void()> done) {
  if (DelegatesToCpu(*kernel)) return kernel->ComputeAsync(context, std::move(done));
  auto* sharing = new Sharing(*kernel, *context);
  auto* run = trace::Enabled() ? new TracedRun(device, *kernel, *context) : nullptr;
  trace::Span::Scope scope(run ? run->span() : nullptr);
  check::ComputeAsync(kernel, context, device != kCpuNumber, [=, done = std::move(done)] {
    delete run;  // Before `done`, which lets the program go on to close its trace.
    delete sharing;
    done();
  });
}

}  // namespace tenon
