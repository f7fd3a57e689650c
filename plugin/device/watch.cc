#include "plugin/device/watch.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "plugin/check/adapter.h"
#include "plugin/trace/timeline.h"
#include "plugin/trace/trace.h"
#include "tensorflow/core/common_runtime/threadpool_device.h"
#include "tensorflow/core/framework/device_factory.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/platform/env_time.h"
#include "tensorflow/core/public/session_options.h"

namespace tenon {
namespace {

namespace tf = ::tensorflow;

constexpr int kCpu = -1;  // In place of a device's number.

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
        profile_(device == kCpu ? 0 : trace::Timeline::OfProcess().profile()),
        inputs_(profile_ ? Inputs() : ""),  // Now, since a kernel may take them over.
        start_(tf::EnvTime::NowNanos()),
        span_(kernel.type_string_view(),
              device == kCpu ? trace::Route::kCpu : trace::Route::kHost) {}

  ~TracedRun() {
    if (!profile_) return;
    const int64_t end = std::max<int64_t>(tf::EnvTime::NowNanos(), start_);
    const tf::AttrValue* fused = tf::AttrSlice(kernel_.def()).Find(trace::kFusedNodesAttribute);
    const int thread = kernel_.AsAsync() ? trace::Recording::kNoThread : syscall(SYS_gettid);
    trace::Timeline::OfProcess().Add(profile_,
                                     {device_, kernel_.name(), kernel_.type_string(), span_.route(),
                                      std::move(inputs_), Outputs(), fused ? fused->s() : ""},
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

class WatchedCpu : public tf::ThreadPoolDevice {
 public:
  using ThreadPoolDevice::ThreadPoolDevice;

  void Compute(tf::OpKernel* kernel, tf::OpKernelContext* context) override {
    RunKernel(kCpu, kernel, context);
  }
  void ComputeAsync(tf::AsyncOpKernel* kernel, tf::OpKernelContext* context,
                    tf::AsyncOpKernel::DoneCallback done) override {
    RunAsyncKernel(kCpu, kernel, context, std::move(done));
  }
};

class WatchedCpuFactory : public tf::DeviceFactory {
 public:
  absl::Status ListPhysicalDevices(std::vector<std::string>* devices) override {
    devices->push_back("/physical_device:CPU:0");
    return absl::OkStatus();
  }

  absl::Status CreateDevices(const tf::SessionOptions& options, const std::string& prefix,
                             std::vector<std::unique_ptr<tf::Device>>* devices) override {
    const auto& counts = options.config.device_count();
    const int count = counts.contains(tf::DEVICE_CPU) ? counts.at(tf::DEVICE_CPU) : 1;
    for (int i = 0; i < count; ++i) {
      devices->push_back(std::make_unique<WatchedCpu>(
          options, absl::StrCat(prefix, "/device:CPU:", i), tf::Bytes(256 << 20),
          tf::DeviceLocality(), tf::cpu_allocator()));
    }
    return absl::OkStatus();
  }
};

}  // namespace

void RunKernel(int device, tf::OpKernel* kernel, tf::OpKernelContext* context) {
  if (!trace::Enabled()) return check::Compute(kernel, context, device != kCpu);
  TracedRun run(device, *kernel, *context);
  trace::Span::Scope scope(run.span());
  check::Compute(kernel, context, device != kCpu);
}

void RunAsyncKernel(int device, tf::AsyncOpKernel* kernel, tf::OpKernelContext* context,
                    std::function<void()> done) {
  if (!trace::Enabled())
    return check::ComputeAsync(kernel, context, device != kCpu, std::move(done));
  auto* run = new TracedRun(device, *kernel, *context);
  trace::Span::Scope scope(run->span());
  check::ComputeAsync(kernel, context, device != kCpu, [run, done = std::move(done)] {
    delete run;  // Before `done`, which lets the program go on to close its trace.
    done();
  });
}

void WatchCpu() {
  tf::DeviceFactory::Register(tf::DEVICE_CPU, std::make_unique<WatchedCpuFactory>(),
                              tf::DeviceFactory::DevicePriority(tf::DEVICE_CPU) + 1,
                              /*is_pluggable_device=*/false);
}

}  // namespace tenon
