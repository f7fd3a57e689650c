#include "plugin/kernels/adapter.h"

#include <atomic>
#include <memory>
#include <utility>

#include "plugin/device/memory.h"
#include "plugin/host/kernels.h"
#include "plugin/kernels/kernel.h"
#include "plugin/trace/trace.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/platform/threadpool.h"
#include "tensorflow/core/util/work_sharder.h"

namespace tenon {
namespace {

namespace tf = ::tensorflow;

class NodeAttributes : public Attributes {
 public:
  explicit NodeAttributes(const tf::NodeDef& node) : node_(node) {}

  bool Bool(const char* name) const override { return Find(name).b(); }
  int64_t Int(const char* name) const override { return Find(name).i(); }
  float Float(const char* name) const override { return Find(name).f(); }
  std::string String(const char* name) const override { return Find(name).s(); }
  std::vector<int64_t> Ints(const char* name) const override {
    return {Find(name).list().i().begin(), Find(name).list().i().end()};
  }
  std::vector<float> Floats(const char* name) const override {
    return {Find(name).list().f().begin(), Find(name).list().f().end()};
  }

  const tf::AttrValue& Find(const char* name) const {
    const tf::AttrValue* value = tf::AttrSlice(node_).Find(name);
    return value ? *value : tf::AttrValue::default_instance();
  }

 private:
  const tf::NodeDef& node_;
};

class OpContext : public Context, Host {
 public:
  explicit OpContext(tf::OpKernelContext& context)
      : context_(context),
        workers_(*context.device()->tensorflow_cpu_worker_threads()),
        runtime_(*this, std::min(workers_.num_threads, tf::GetPerThreadMaxParallelism())) {}

  ~OpContext() override {
    if (!refused_floats_) return;
    context_.SetStatus(absl::ResourceExhaustedError(absl::StrCat(
        "OOM when allocating ", refused_floats_ * sizeof(float), " bytes of scratch on TENON")));
  }

  const Runtime& runtime() const override { return runtime_; }
  int input_count() const override { return context_.num_inputs(); }
  int InputRank(int index) const override { return context_.input(index).dims(); }

  Input input(int index) const override {
    const tf::Tensor& tensor = context_.input(index);
    const auto sizes = tensor.shape().dim_sizes();
    return {static_cast<const float*>(tensor.data()), {sizes.begin(), sizes.end()}};
  }

  std::vector<int64_t> IntegerInput(int index) const override {
    const tf::Tensor& tensor = context_.input(index);
    const auto widen = [&](const auto* data) {
      return std::vector<int64_t>(data, data + tensor.NumElements());
    };
    return tensor.dtype() == tf::DT_INT32 ? widen(static_cast<const int32_t*>(tensor.data()))
                                          : widen(static_cast<const int64_t*>(tensor.data()));
  }

  float* Output(int index, const Shape& sizes, const std::vector<int>& reusable) override {
    tf::TensorShape shape;
    tf::Tensor* output = nullptr;
    absl::Status status = tf::TensorShape::BuildTensorShape(sizes, &shape);
    if (status.ok())
      status = context_.forward_input_or_allocate_output(reusable, index, shape, &output);
    if (!status.ok()) context_.SetStatus(status);
    return status.ok() && shape.num_elements() ? static_cast<float*>(output->data()) : nullptr;
  }

  void Reject(const std::string& reason) override {
    context_.SetStatus(absl::InvalidArgumentError(reason));
  }

 private:
  void Schedule(std::function<void()> work) override {
    workers_.workers->Schedule(std::move(work));
  }

  Scratch Allocate(int64_t floats) override {
    void* data = Memory::OfDevice().Allocate(floats * sizeof(float), 64);
    if (!data) refused_floats_ = floats;
    return {static_cast<float*>(data), [](float* data) { Memory::OfDevice().Free(data); }};
  }

  tf::OpKernelContext& context_;
  const tf::DeviceBase::CpuWorkerThreads& workers_;
  const Runtime runtime_;
  std::atomic<int64_t> refused_floats_{0};
};

class TunedOp : public tf::OpKernel {
 public:
  TunedOp(tf::OpKernelConstruction* construction, std::unique_ptr<Kernel> tuned,
          std::unique_ptr<tf::OpKernel> host)
      : OpKernel(construction), tuned_(std::move(tuned)), host_(std::move(host)) {}

  void Compute(tf::OpKernelContext* context) override {
    if (OpContext adapted(*context); tuned_->Compute(adapted) == Outcome::kDone) {
      return trace::SetRoute(trace::Route::kTuned);
    }
    host_->Compute(context);
  }

 private:
  const std::unique_ptr<Kernel> tuned_;
  const std::unique_ptr<tf::OpKernel> host_;
};

std::unique_ptr<tf::OpKernel> PutTunedFirst(tf::OpKernelConstruction* construction,
                                            std::unique_ptr<tf::OpKernel> host) {
  const KernelFactory factory = FindTunedKernel(construction->def().op());
  const NodeAttributes attributes(construction->def());
  if (!factory || attributes.Find("T").type() != tf::DT_FLOAT) return host;
  return std::make_unique<TunedOp>(construction, factory(attributes), std::move(host));
}

}  // namespace

void RegisterKernels() { AdoptCpuKernels(PutTunedFirst); }

}  // namespace tenon
