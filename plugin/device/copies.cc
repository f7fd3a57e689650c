#include "plugin/device/copies.h"

#include <functional>
#include <utility>

#include "plugin/check/check.h"
#include "plugin/device/stream_executor.h"
#include "tensorflow/core/common_runtime/copy_tensor.h"
#include "tensorflow/core/common_runtime/dma_helper.h"
#include "tensorflow/core/framework/tensor.h"

namespace tenon {
namespace {

namespace tf = ::tensorflow;

// Like a slice, it names the lender as its root, so no kernel writes to it while both exist.
class Loan : public tf::TensorBuffer {
 public:
  Loan(const tf::Tensor& lender, Memory& memory)
      : TensorBuffer(lender.data()), size_(lender.TotalBytes()), memory_(memory) {
    root_ = const_cast<tf::TensorBuffer*>(tf::DMAHelper::buffer(&lender))->root_buffer();
    root_->Ref();
  }
  ~Loan() override {
    root_->Unref();
    memory_.Unreserve(size_);
  }

  size_t size() const override { return size_; }
  tf::TensorBuffer* root_buffer() override { return root_; }
  bool OwnsMemory() const override { return root_->OwnsMemory(); }
  void FillAllocationDescription(tf::AllocationDescription* description) const override {
    root_->FillAllocationDescription(description);
  }

 private:
  const size_t size_;
  Memory& memory_;
  tf::TensorBuffer* root_;
};

// Makes `to` refer to the data of `from`, which counts towards `memory` for as long as it does.
// Returns false if that would pass the limit.
bool Lend(const tf::Tensor& from, tf::Tensor& to, Memory& memory) {
  to = tf::Tensor();  // TensorFlow has allocated it for a copy.
  if (!memory.Reserve(from.TotalBytes())) return false;
  to = tf::Tensor(from.dtype(), from.shape(),
                  tf::core::RefCountPtr<tf::TensorBuffer>(new Loan(from, memory)));
  return true;
}

// It does not claim to be a pluggable device's context, since TensorFlow's list kernels would then
// leave their CPU code for a stream copy per element.
class InlineContext : public tf::DeviceContext {
 public:
  InlineContext(stream_executor::Stream* stream, Memory& memory)
      : stream_(stream), memory_(memory) {}

  stream_executor::Stream* stream() const override { return stream_; }
  void CopyCPUTensorToDevice(const tf::Tensor* from, tf::Device*, tf::Tensor* to,
                             tf::StatusCallback done, bool) const override {
    done(Transfer(trace::Direction::kToDevice, *from, *to));
  }
  void CopyDeviceTensorToCPU(const tf::Tensor* from, absl::string_view, tf::Device*, tf::Tensor* to,
                             tf::StatusCallback done) override {
    done(Transfer(trace::Direction::kToHost, *from, *to));
  }
  void CopyTensorInSameDevice(const tf::Tensor* from, tf::Device*, tf::Tensor* to,
                              tf::StatusCallback done) const override {
    done(Transfer(trace::Direction::kOnDevice, *from, *to));
  }
  absl::Status ThenExecute(tf::Device*, stream_executor::Stream*,
                           std::function<void()> function) override {
    function();
    return absl::OkStatus();
  }

 private:
  absl::Status Transfer(trace::Direction direction, const tf::Tensor& from, tf::Tensor& to) const {
    // A tensor crosses between the CPU and the device without a copy, as between two CPUs. But a
    // destination that others see has to be written: a collective receives into slices of its
    // result. So has any in checked mode, where a borrowed buffer would have no guards.
    const bool shares = direction != trace::Direction::kOnDevice && from.TotalBytes() > 0 &&
                        !check::enabled && (!to.IsInitialized() || to.RefCountIsOne());
    bool fits = true;
    if (!tf::DataTypeCanUseMemcpy(from.dtype()) ||
        (shares && direction == trace::Direction::kToHost)) {
      to = from;
    } else if (shares) {
      fits = Lend(from, to, memory_);
    } else if ((fits = to.IsInitialized())) {
      Copy(direction, to.data(), from.data(), from.TotalBytes());
    }
    if (fits) return absl::OkStatus();
    return absl::ResourceExhaustedError(
        absl::StrCat("OOM when copying a tensor with shape ", from.shape().DebugString()));
  }

  stream_executor::Stream* const stream_;
  Memory& memory_;
};

void CopyBetweenDevices(tf::DeviceContext*, tf::DeviceContext*, tf::Device*, tf::Device* receiver,
                        tf::AllocatorAttributes, tf::AllocatorAttributes, const tf::Tensor* from,
                        tf::Tensor* to, int, tf::StatusCallback done) {
  receiver->CopyTensorInSameDevice(from, to, nullptr, std::move(done));
}

}  // namespace

tf::DeviceContext* NewInlineContext(stream_executor::Stream* stream, Memory& memory) {
  return new InlineContext(stream, memory);
}

void RegisterCopiesBetweenDevices() {
  const tf::DeviceType type(kDeviceType);
  // It only appends to a list, and so cannot fail.
  tf::CopyTensor::Register(type, type, CopyBetweenDevices, /*is_pluggable_device=*/true)
      .IgnoreError();
}

}  // namespace tenon
