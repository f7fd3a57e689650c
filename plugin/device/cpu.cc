#include "plugin/device/cpu.h"

#include <utility>

#include "plugin/check/adapter.h"
#include "plugin/device/watch.h"
#include "tensorflow/core/common_runtime/threadpool_device.h"
#include "tensorflow/core/public/session_options.h"

namespace tenon {
namespace {

namespace tf = ::tensorflow;

class CpuTwin : public tf::ThreadPoolDevice {
 public:
  CpuTwin(const tf::SessionOptions& options, tf::Device& device)
      : ThreadPoolDevice(options, device.name(), tf::Bytes(device.attributes().memory_limit()),
                         device.attributes().locality(), device.GetAllocator({})),
        device_(device) {}

  tf::ResourceMgr* resource_manager() override { return device_.resource_manager(); }
  tf::Allocator* GetAllocator(tf::AllocatorAttributes attributes) override {
    return device_.GetAllocator(attributes);
  }
  tf::ScopedAllocatorMgr* GetScopedAllocatorMgr() const override {
    return device_.GetScopedAllocatorMgr();
  }
  tf::Allocator* GetScopedAllocator(tf::AllocatorAttributes attributes, int64_t step) override {
    return device_.GetScopedAllocator(attributes, step);
  }

 private:
  tf::Device& device_;
};

// It keeps the original for its allocators, which beside a GPU give pinned memory.
class WatchedCpu : public CpuTwin {
 public:
  WatchedCpu(const tf::SessionOptions& options, std::unique_ptr<tf::Device> original)
      : CpuTwin(options, *original), original_(std::move(original)) {}

  void Compute(tf::OpKernel* kernel, tf::OpKernelContext* context) override {
    RunKernel(kCpuNumber, kernel, context);
  }
  void ComputeAsync(tf::AsyncOpKernel* kernel, tf::OpKernelContext* context,
                    tf::AsyncOpKernel::DoneCallback done) override {
    RunAsyncKernel(kCpuNumber, kernel, context, std::move(done));
  }
  tf::ResourceMgr* resource_manager() override { return Device::resource_manager(); }
  tf::Allocator* GetAllocator(tf::AllocatorAttributes attributes) override {
    return check::HostAllocator(original_->GetAllocator(attributes));
  }

 private:
  const std::unique_ptr<tf::Device> original_;
};

}  // namespace

CpuDevices* CpuDevices::Of(tf::DeviceBase& device) {
  return dynamic_cast<CpuDevices*>(device.UnderlyingDevice());
}

std::unique_ptr<tf::Device> NewCpuTwin(const tf::SessionOptions& options, tf::Device& device) {
  return std::make_unique<CpuTwin>(options, device);
}

std::unique_ptr<tf::Device> NewWatchedCpu(const tf::SessionOptions& options,
                                          std::unique_ptr<tf::Device> cpu) {
  return std::make_unique<WatchedCpu>(options, std::move(cpu));
}

}  // namespace tenon
