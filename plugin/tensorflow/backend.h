// ir/backend.h, for one run of one of TensorFlow's kernels.

#ifndef TENON_PLUGIN_TENSORFLOW_BACKEND_H_
#define TENON_PLUGIN_TENSORFLOW_BACKEND_H_

#include <atomic>
#include <mutex>
#include <optional>

#include "plugin/device/memory.h"
#include "plugin/ir/backend.h"
#include "plugin/tensorflow/tensors.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tenon {

// Failures become the context's status when this is destroyed.
class KernelBackend final : public Backend {
 public:
  // A region's steps are watched one by one, and a single op as a whole.
  KernelBackend(tf::OpKernelContext& context, bool is_region);
  ~KernelBackend() override;

  void Distribute(int64_t tasks, int threads, const TaskBody& body) override;
  Scratch Allocate(int64_t floats) override;
  Scratch AllocateLasting(int64_t floats) override;
  int64_t memory_capacity() const override { return memory_.capacity(); }
  int threads() const override { return threads_; }

  std::vector<std::optional<Shape>> InferShapes(const ir::Node& node,
                                                const std::vector<KnownInput>& inputs) override;
  bool RunHost(const ir::Node& node, std::vector<TensorPtr>& inputs,
               std::vector<TensorPtr>& outputs, HostRun how) override;

  TensorPtr NewTensor(DType type, const Shape& shape) override;
  TensorPtr NewConstant(DType type, const Shape& shape) override;
  TensorPtr ViewOf(const Tensor& tensor, int64_t offset, const Shape& shape) override;
  TensorPtr NewList(const ListType& type, const std::vector<TensorPtr>& items) override;
  std::shared_ptr<Variable> FindVariable(const Tensor& handle) override;

  bool is_watched() const override { return is_watched_; }
  bool is_checked() const override;
  void Watch(const StepLabel& label, const std::function<void()>& step) override;

  void Fail(const ir::Node& node, const std::string& message) override;
  bool is_out_of_memory() const override { return has_failed_; }
  bool failed() override;

  bool has_failed() const { return has_failed_; }
  bool has_used_host() const { return has_used_host_; }

 private:
  void SetStatus(absl::Status status);
  tf::OpKernelContext::Params& HostParams();

  tf::OpKernelContext& context_;
  const bool is_region_, is_watched_;
  const int device_, threads_;
  Memory& memory_;
  std::optional<tf::OpKernelContext::Params> host_params_;
  std::vector<tf::AllocatorAttributes> output_attributes_;
  bool has_used_host_ = false;
  std::atomic<bool> has_failed_{false};
  std::mutex mutex_;
  absl::Status status_;
};

}  // namespace tenon

#endif  // TENON_PLUGIN_TENSORFLOW_BACKEND_H_
