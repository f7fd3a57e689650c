#include "plugin/device/device.h"

#include <atomic>
#include <deque>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "plugin/check/adapter.h"
#include "plugin/device/copies.h"
#include "plugin/device/cpu.h"
#include "plugin/device/memory.h"
#include "plugin/device/stream_executor.h"
#include "plugin/device/variants.h"
#include "plugin/device/watch.h"
#include "plugin/settings/mode.h"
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

class Device : public tf::PluggableDevice, public CpuDevices {
 public:
  // `cpu` may be null. Sharing its resources keeps one set of names, as on stock, and lets an op
  // on either device use the variables of both.
  Device(const tf::SessionOptions& options, const std::string& prefix, int number, tf::Device* cpu)
      : PluggableDevice(options, absl::StrCat(prefix, "/device:", kDeviceType, ":", number),
                        kDeviceType, kDeviceType, tf::Bytes(Memory::OfDevice(number).capacity()),
                        tf::DeviceLocality(), tf::TfDeviceId(number),
                        "Tenon, on the CPU's vector units", &AllocatorOf(number),
                        tf::cpu_allocator(), /*sync_every_op=*/false),
        number_(number),
        cpu_(cpu),
        resources_(cpu ? cpu->resource_manager() : PluggableDevice::resource_manager()) {}

  absl::Status Start(const tf::SessionOptions& options) {
    TF_RETURN_IF_ERROR(Init(options));
    info_ = *tensorflow_accelerator_device_info();
    context_.reset(NewInlineContext(info_.stream, Memory::OfDevice(number_)));
    info_.default_context = context_.get();
    set_tensorflow_accelerator_device_info(&info_);
    twin_ = NewCpuTwin(options, *this);
    return absl::OkStatus();
  }

  tf::Device& twin() override { return *twin_; }
  tf::Device* cpu() override { return cpu_; }

  tf::ResourceMgr* resource_manager() override { return resources_; }
  absl::Status Sync() override { return absl::OkStatus(); }

  absl::Status TryGetDeviceContext(tf::DeviceContext** context) override {
    context_->Ref();
    *context = context_.get();
    return absl::OkStatus();
  }

  // Nothing needs pinned staging memory, which TensorFlow would pool and never give back.
  tf::Allocator* GetAllocator(tf::AllocatorAttributes attributes) override {
    return attributes.on_host() ? check::HostAllocator(tf::cpu_allocator()) : &allocator_;
  }

  // For Grappler's option that lays the inputs of several collectives side by side.
  tf::ScopedAllocatorMgr* GetScopedAllocatorMgr() const override {
    return cpu_ ? cpu_->GetScopedAllocatorMgr() : nullptr;
  }
  tf::Allocator* GetScopedAllocator(tf::AllocatorAttributes attributes, int64_t step) override {
    return cpu_ ? cpu_->GetScopedAllocator(attributes, step) : nullptr;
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
    RunKernel(number_, kernel, context);
  }

  void ComputeAsync(tf::AsyncOpKernel* kernel, tf::OpKernelContext* context,
                    tf::AsyncOpKernel::DoneCallback done) override {
    RunAsyncKernel(number_, kernel, context, std::move(done));
  }

 private:
  // Tensors may outlive their device, and so must their allocator.
  static TensorAllocator& AllocatorOf(int number) {
    static auto* allocators = [] {
      auto* made = new std::deque<TensorAllocator>;
      for (int i = 0; i < DeviceCount(); ++i) made->emplace_back(Memory::OfDevice(i));
      return made;
    }();
    return (*allocators)[number];
  }

  const int number_;
  TensorAllocator& allocator_ = AllocatorOf(number_);
  tf::Device* const cpu_;
  tf::ResourceMgr* const resources_;
  std::unique_ptr<tf::Device> twin_;
  tf::core::RefCountPtr<tf::DeviceContext> context_;
  AcceleratorDeviceInfo info_;
};

class Factory : public tf::DeviceFactory {
 public:
  explicit Factory(bool always_watch_cpus) : always_watch_cpus_(always_watch_cpus) {}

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
    for (int i = 0; Offered() && i < DeviceCount(); ++i)
      devices->push_back(absl::StrCat("/physical_device:", kDeviceType, ":", i));
    return absl::OkStatus();
  }

  absl::Status GetDeviceDetails(int, std::unordered_map<std::string, std::string>* out) override {
    (*out)["device_name"] = "Tenon";
    return absl::OkStatus();
  }

  absl::Status CreateDevices(const tf::SessionOptions& options, const std::string& prefix,
                             std::vector<std::unique_ptr<tf::Device>>* devices) override {
    const int count = Offered() ? Visible(options.config) : 0;
    if (count > 0 && alone_) ShareVariantsBetweenDevices();
    tf::Device* cpu = nullptr;
    for (std::unique_ptr<tf::Device>& device : *devices) {
      if (device->device_type() != tf::DEVICE_CPU) continue;
      if (count > 0 || always_watch_cpus_) device = NewWatchedCpu(options, std::move(device));
      if (device->name() == prefix + "/device:CPU:0") cpu = device.get();
    }
    // The devices are all alike, so it does not matter which of them are the visible ones.
    for (int i = 0; i < count; ++i) {
      TF_RETURN_IF_ERROR(tf::DeviceIdManager::InsertTfPlatformDeviceIdPair(
          tf::DeviceType(kDeviceType), tf::TfDeviceId(i), tf::PlatformDeviceId(i)));
      auto device = std::make_unique<Device>(options, prefix, i, cpu);
      TF_RETURN_IF_ERROR(device->Start(options));
      devices->push_back(std::move(device));
    }
    return absl::OkStatus();
  }

 private:
  bool Offered() const { return alone_ || TenonMode() == kTenonOn; }

  // tf.config's own configuration always has pluggable_device_options, and counts only visible
  // devices. A v1 session's configuration usually has neither, and then means "all".
  static int Visible(const tf::ConfigProto& config) {
    const auto count = config.device_count().find(kDeviceType);
    if (count != config.device_count().end()) return std::min(count->second, DeviceCount());
    return config.has_pluggable_device_options() ? 0 : DeviceCount();
  }

  const bool always_watch_cpus_;
  std::atomic<bool> alone_{true};
};

}  // namespace

void RegisterDeviceFactory(bool always_watch_cpus) {
  // TensorFlow's factory has priority 220. For a type marked as pluggable, TensorFlow goes over
  // each function again to separate host memory from device memory, which here are the same.
  tf::DeviceFactory::Register(kDeviceType, std::make_unique<Factory>(always_watch_cpus),
                              /*priority=*/221,
                              /*is_pluggable_device=*/false);
  RegisterCopiesBetweenDevices();
}

}  // namespace tenon
