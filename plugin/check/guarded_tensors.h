// Gives a user's kernel tensors from the checking heap, on whichever of the two devices it runs.

#ifndef TENON_PLUGIN_CHECK_GUARDED_TENSORS_H_
#define TENON_PLUGIN_CHECK_GUARDED_TENSORS_H_

#include <atomic>
#include <cstring>
#include <deque>
#include <vector>

#include "plugin/check/check.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tenon::check {

// While one of these lives, the context's inputs are copies, each a whole block with guards of its
// own, and the CPU allocates such blocks. It does so for all ops, since a kernel may allocate on
// any thread.
class GuardedTensors {
 public:
  explicit GuardedTensors(tensorflow::OpKernelContext& context)
      : params_(*context.params()),
        originals_(params_.inputs),
        inputs_(originals_.begin(), originals_.end()) {
    ++living_;
    for (tensorflow::TensorValue& input : inputs_) {
      if (!input.tensor || input.is_ref() || !input->data() || !input->NumElements() ||
          !tensorflow::DataTypeCanUseMemcpy(input->dtype())) {
        continue;
      }
      tensorflow::Tensor& copy =
          copies_.emplace_back(&TheAllocator(), input->dtype(), input->shape());
      if (!copy.IsInitialized()) {
        context.SetStatus(absl::ResourceExhaustedError("OOM when copying an input to check it"));
        return;
      }
      std::memcpy(copy.data(), input->data(), input->TotalBytes());
      input.tensor = &copy;
    }
    params_.inputs = inputs_;
  }

  ~GuardedTensors() {
    params_.inputs = originals_;
    --living_;
  }

  static tensorflow::Allocator* InPlaceOf(tensorflow::Allocator* usual) {
    return living_.load(std::memory_order_relaxed) ? &TheAllocator() : usual;
  }

 private:
  struct Allocator : tensorflow::Allocator {
    std::string Name() override { return "tenon_check"; }
    void* AllocateRaw(size_t alignment, size_t bytes) override {
      return Allocate(bytes, std::max(alignment, kAllocatorAlignment));
    }
    void DeallocateRaw(void* data) override {
      if (data) Free(data);
    }
    tensorflow::AllocatorMemoryType GetMemoryType() const override {
      return tensorflow::AllocatorMemoryType::kHostPageable;
    }
  };

  static Allocator& TheAllocator() {
    static auto* allocator = new Allocator;  // Tensors may outlive everything else.
    return *allocator;
  }

  static inline std::atomic<int> living_{0};

  tensorflow::OpKernelContext::Params& params_;
  const absl::Span<const tensorflow::TensorValue> originals_;
  std::vector<tensorflow::TensorValue> inputs_;
  std::deque<tensorflow::Tensor> copies_;
};

}  // namespace tenon::check

#endif  // TENON_PLUGIN_CHECK_GUARDED_TENSORS_H_
