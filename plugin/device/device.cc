#include "plugin/device/device.h"

#include <atomic>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "plugin/check/adapter.h"
#include "plugin/device/loans.h"
#include "plugin/device/memory.h"
#include "plugin/device/shape_types.h"
#include "plugin/device/stream_executor.h"
#include "plugin/device/variants.h"
#include "plugin/settings/mode.h"
#include "plugin/trace/trace.h"
#include "tensorflow/core/common_runtime/device/device_id_manager.h"
#include "tensorflow/core/common_runtime/pluggable_device/pluggable_device.h"
#include "tensorflow/core/framework/device_factory.h"

namespace tenon {
namespace {

namespace tf = ::tensorflow;

class TensorAllocator : public tf::Allocator {
 public:
  explicit TensorAllocator(Memory& memory) : memory_(memory) {}

  std::string Name() override { return "tenon"; }
  void* AllocateRaw(size_t alignment, size_t bytes) override {
    return memory_.Allocate(bytes, std::max(alignment, kAllocatorAlignment));
  }
  void DeallocateRaw(void* data) override { memory_.Free(data); }
  tf::AllocatorMemoryType GetMemoryType() const override {
    return tf::AllocatorMemoryType::kHostPageable;
  }

  std::optional<tf::AllocatorStats> GetStats() override {
    const Memory::Stats stats = memory_.stats();
    tf::AllocatorStats out;
    out.num_allocs = stats.allocations;
    out.bytes_in_use = stats.in_use;
    out.peak_bytes_in_use = stats.peak;
    out.largest_alloc_size = stats.largest;
    out.bytes_limit = memory_.capacity();
    return out;
  }
  bool ClearStats() override {
    memory_.ResetPeak();
    return true;
  }

 private:
  Memory& memory_;
};

absl::Status CopyTensor(trace::Direction direction, const tf::Tensor& from, tf::Tensor& to) {
  // A copy within the device may be into a slice of a larger tensor, so it is always a real one.
  // So is any in checked mode, where a borrowed buffer would have no guards.
  const bool large = direction != trace::Direction::kOnDevice &&
                     from.TotalBytes() >= kSmallestLoan && !check::enabled;
  bool fits = true;
  if (!tf::DataTypeCanUseMemcpy(from.dtype()) ||
      (large && direction == trace::Direction::kToHost)) {
    to = from;
  } else if (large) {
    fits = Lend(from, to, Memory::OfDevice());
  } else if ((fits = to.IsInitialized())) {
    Copy(direction, to.data(), from.data(), from.TotalBytes());
  }
  if (fits) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("OOM when copying a tensor with shape ", from.shape().DebugString()));
}

// Copies on the calling thread. It does not claim to be a pluggable device's context, since
// TensorFlow's list kernels would then leave their CPU code for a stream copy per element.
class InlineContext : public tf::DeviceContext {
 public:
  explicit InlineContext(stream_executor::Stream* stream) : stream_(stream) {}

  stream_executor::Stream* stream() const override { return stream_; }
  void CopyCPUTensorToDevice(const tf::Tensor* from, tf::Device*, tf::Tensor* to,
                             tf::StatusCallback done, bool) const override {
    done(CopyTensor(trace::Direction::kToDevice, *from, *to));
  }
  void CopyDeviceTensorToCPU(const tf::Tensor* from, absl::string_view, tf::Device*, tf::Tensor* to,
                             tf::StatusCallback done) override {
    done(CopyTensor(trace::Direction::kToHost, *from, *to));
  }
  void CopyTensorInSameDevice(const tf::Tensor* from, tf::Device*, tf::Tensor* to,
                              tf::StatusCallback done) const override {
    done(CopyTensor(trace::Direction::kOnDevice, *from, *to));
  }
  absl::Status ThenExecute(tf::Device*, stream_executor::Stream*,
                           std::function<void()> function) override {
    function();
    return absl::OkStatus();
  }

 private:
  stream_executor::Stream* const stream_;
};

class Device : public tf::PluggableDevice {
 public:
  // `resources` is the CPU's manager, or null. Sharing it keeps one set of names, as on stock,
  // and lets one XLA function find the variables of both devices.
  Device(const tf::SessionOptions& options, const std::string& name, tf::ResourceMgr* resources)
      : PluggableDevice(options, name, kDeviceType, kDeviceType,
                        tf::Bytes(Memory::OfDevice().capacity()), tf::DeviceLocality(),
                        tf::TfDeviceId(0), "Tenon, on the CPU's vector units", &TheAllocator(),
                        tf::cpu_allocator(), /*sync_every_op=*/false),
        resources_(resources ? resources : PluggableDevice::resource_manager()) {}

  absl::Status Start(const tf::SessionOptions& options) {
    TF_RETURN_IF_ERROR(Init(options));
    info_ = *tensorflow_accelerator_device_info();
    context_.reset(new InlineContext(info_.stream));
    info_.default_context = context_.get();
    set_tensorflow_accelerator_device_info(&info_);
    return absl::OkStatus();
  }

  tf::ResourceMgr* resource_manager() override { return resources_; }
  absl::Status Sync() override { return absl::OkStatus(); }

  absl::Status TryGetDeviceContext(tf::DeviceContext** context) override {
    context_->Ref();
    *context = context_.get();
    return absl::OkStatus();
  }

  // Nothing needs pinned staging memory, which TensorFlow would pool and never give back.
  tf::Allocator* GetAllocator(tf::AllocatorAttributes attributes) override {
    return attributes.on_host() ? tf::cpu_allocator() : &TheAllocator();
  }

  absl::Status MakeTensorFromProto(const tf::TensorProto& proto,
                                   const tf::AllocatorAttributes attributes,
                                   tf::Tensor* tensor) override {
    if (tensor->FromProto(GetAllocator(attributes), proto)) return absl::OkStatus();
    if (tf::Tensor on_host; on_host.FromProto(proto)) {
      return absl::ResourceExhaustedError(absl::StrCat("OOM when allocating a constant with shape ",
                                                       on_host.shape().DebugString()));
    }
    return absl::InvalidArgumentError(
        absl::StrCat("Cannot parse tensor from proto: ", proto.DebugString()));
  }

  void CopyTensorInSameDevice(const tf::Tensor* from, tf::Tensor* to, const tf::DeviceContext*,
                              tf::StatusCallback done) override {
    context_->CopyTensorInSameDevice(from, this, to, std::move(done));
  }

  void Compute(tf::OpKernel* kernel, tf::OpKernelContext* context) override {
    if (!trace::Enabled()) return check::Compute(kernel, context);
    trace::Span span(kernel->type_string_view());
    trace::Span::Scope scope(&span);
    check::Compute(kernel, context);
  }

  void ComputeAsync(tf::AsyncOpKernel* kernel, tf::OpKernelContext* context,
                    tf::AsyncOpKernel::DoneCallback done) override {
    if (!trace::Enabled()) return check::ComputeAsync(kernel, context, std::move(done));
    auto* span = new trace::Span(kernel->type_string_view());
    trace::Span::Scope scope(span);
    check::ComputeAsync(kernel, context, [span, done = std::move(done)] {
      delete span;  // Before `done`, which lets the program go on to close its trace.
      done();
    });
  }

 private:
  // Tensors may outlive their device, and so must their allocator.
  static TensorAllocator& TheAllocator() {
    static auto* allocator = new TensorAllocator(Memory::OfDevice());
    return *allocator;
  }

  tf::ResourceMgr* const resources_;
  tf::core::RefCountPtr<InlineContext> context_;
  AcceleratorDeviceInfo info_;
};

class Factory : public tf::DeviceFactory {
 public:
  // Plugins load in no fixed order, and TensorFlow lists devices after each folder of them. So
  // this is where to look for others; CreateDevices runs under a lock that forbids it.
  absl::Status ListPhysicalDevices(std::vector<std::string>* devices) override {
    thread_local bool looking = false;
    if (looking) return absl::OkStatus();
    std::vector<std::string> others;
    looking = true;
    const absl::Status status = ListAllPhysicalDevices(&others);
    looking = false;
    TF_RETURN_IF_ERROR(status);
    alone_ = absl::c_all_of(others, [](auto& name) { return absl::StrContains(name, "CPU:"); });
    if (Offered()) devices->push_back(absl::StrCat("/physical_device:", kDeviceType, ":0"));
    return absl::OkStatus();
  }

  absl::Status GetDeviceDetails(int, std::unordered_map<std::string, std::string>* out) override {
    (*out)["device_name"] = "Tenon";
    return absl::OkStatus();
  }

  absl::Status CreateDevices(const tf::SessionOptions& options, const std::string& prefix,
                             std::vector<std::unique_ptr<tf::Device>>* devices) override {
    if (!Offered() || !Visible(options.config)) return absl::OkStatus();
    if (alone_) ShareVariantsBetweenDevices();
    TF_RETURN_IF_ERROR(tf::DeviceIdManager::InsertTfPlatformDeviceIdPair(
        tf::DeviceType(kDeviceType), tf::TfDeviceId(0), tf::PlatformDeviceId(0)));
    const bool has_cpu = !devices->empty() && devices->front()->device_type() == tf::DEVICE_CPU;
    auto device =
        std::make_unique<Device>(options, absl::StrCat(prefix, "/device:", kDeviceType, ":0"),
                                 has_cpu ? devices->front()->resource_manager() : nullptr);
    TF_RETURN_IF_ERROR(device->Start(options));
    devices->push_back(std::move(device));
    return absl::OkStatus();
  }

 private:
  bool Offered() const { return alone_ || TenonMode() == kTenonOn; }

  // tf.config's own configuration always has pluggable_device_options, and counts only visible
  // devices. A v1 session's configuration usually has neither, and then means "all".
  static bool Visible(const tf::ConfigProto& config) {
    const auto count = config.device_count().find(kDeviceType);
    if (count != config.device_count().end()) return count->second > 0;
    return !config.has_pluggable_device_options();
  }

  std::atomic<bool> alone_{true};
};

}  // namespace

void RegisterDeviceFactory() {
  // TensorFlow's factory has priority 220. For a type marked as pluggable, TensorFlow goes over
  // each function again to separate host memory from device memory, which here are the same.
  tf::DeviceFactory::Register(kDeviceType, std::make_unique<Factory>(), /*priority=*/221,
                              /*is_pluggable_device=*/false);
  RegisterShapeTypePass();
}

}  // namespace tenon
