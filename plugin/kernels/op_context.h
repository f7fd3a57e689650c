// kernel.h's and fused.h's interfaces, over TensorFlow's classes. Only adapter.cc includes this;
// a second file would compile TensorFlow's headers again.

#ifndef TENON_PLUGIN_KERNELS_OP_CONTEXT_H_
#define TENON_PLUGIN_KERNELS_OP_CONTEXT_H_

#include <atomic>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "plugin/cache/weight_cache.h"
#include "plugin/device/memory.h"
#include "plugin/kernels/eager_const.h"
#include "plugin/kernels/fused.h"
#include "plugin/kernels/host_chain.h"
#include "plugin/kernels/kernel.h"
#include "plugin/kernels/private_ops.h"
#include "plugin/trace/trace.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/framework/resource_var.h"
#include "tensorflow/core/platform/threadpool.h"
#include "tensorflow/core/util/work_sharder.h"

namespace tenon {

class NodeAttributes : public Attributes {
 public:
  explicit NodeAttributes(const tf::NodeDef& node) : node_(node) {}

  bool Bool(const char* name) const override { return Find(name).b(); }
  int64_t Int(const char* name) const override { return Find(name).i(); }
  std::string String(const char* name) const override { return Find(name).s(); }
  std::vector<int64_t> Ints(const char* name) const override {
    return {Find(name).list().i().begin(), Find(name).list().i().end()};
  }

  const tf::AttrValue& Find(const char* name) const {
    const tf::AttrValue* value = tf::AttrSlice(node_).Find(name);
    return value ? *value : tf::AttrValue::default_instance();
  }

 private:
  const tf::NodeDef& node_;
};

// A node's places in the weight cache.
struct Weights {
  explicit Weights(const tf::NodeDef& node) {
    for (const int64_t input : NodeAttributes(node).Ints(kSteadyAttribute)) slots[input];
    is_layer_of_inference = !slots.empty() && NodeAttributes(node).Ints(kLoopAttribute).empty();
  }

  std::map<int64_t, WeightSlot> slots;  // By input.
  // Such a layer fills every thread by itself, so the executor should not hand it to another one,
  // as it does with ops that it takes for expensive.
  bool is_layer_of_inference;
};

class OpContext : public virtual Context, Host {
 public:
  OpContext(tf::OpKernelContext& context, Weights& weights)
      : context_(context),
        weights_(weights),
        workers_(*context.device()->tensorflow_cpu_worker_threads()),
        runtime_(*this,
                 std::max(1, std::min(workers_.num_threads, tf::GetPerThreadMaxParallelism())),
                 context.frame_iter().frame_id ? kLeastSharedInLoop : 0) {}

  ~OpContext() override {
    if (!refused_floats_) return;
    context_.SetStatus(absl::ResourceExhaustedError(absl::StrCat(
        "OOM when allocating ", refused_floats_ * sizeof(float), " bytes of scratch on TENON")));
  }

  const Runtime& runtime() const override { return runtime_; }
  int input_count() const override { return context_.num_inputs(); }
  int InputRank(int index) const override { return context_.input(index).dims(); }
  Input input(int index) const override { return View(context_.input(index)); }

  std::vector<int64_t> IntegerInput(int index) const override {
    const tf::Tensor& tensor = context_.input(index);
    const auto widen = [&](const auto* data) {
      return std::vector<int64_t>(data, data + tensor.NumElements());
    };
    return tensor.dtype() == tf::DT_INT16   ? widen(static_cast<const int16_t*>(tensor.data()))
           : tensor.dtype() == tf::DT_INT32 ? widen(static_cast<const int32_t*>(tensor.data()))
                                            : widen(static_cast<const int64_t*>(tensor.data()));
  }

  float* Output(int index, const Shape& sizes, const std::vector<int>& reusable) override {
    tf::TensorShape shape;
    tf::Tensor* output = nullptr;
    return Check(tf::TensorShape::BuildTensorShape(sizes, &shape)) &&
                   Check(context_.forward_input_or_allocate_output(reusable, index, shape, &output))
               ? Data(*output)
               : nullptr;
  }

  Target Result(const Shape& shape, int64_t, bool) override { return {Output(0, shape, {})}; }

  bool IsSteady(int index) const override { return weights_.slots.count(index); }

  std::shared_ptr<const float[]> Cached(int index, const Packing& packing) override {
    const auto slot = weights_.slots.find(index);
    if (slot == weights_.slots.end()) return nullptr;
    const tf::Tensor& tensor = context_.input(index);
    if (IsBorrowed(tensor)) return nullptr;
    const WeightSlot::Source source{{tensor.data(), tensor.TotalBytes()},
                                    [&] { return std::make_shared<tf::Tensor>(tensor); }};
    const auto packed = slot->second.Get(source, packing, memory().capacity() / 4);
    if (!packed) refused_floats_ = 0;  // The op can do without.
    return packed;
  }

 protected:
  static Input View(const tf::Tensor& tensor) {
    const auto sizes = tensor.shape().dim_sizes();
    return {static_cast<const float*>(tensor.data()), {sizes.begin(), sizes.end()}};
  }
  static float* Data(const tf::Tensor& tensor) {
    return tensor.NumElements() ? static_cast<float*>(tensor.data()) : nullptr;
  }

  bool Check(const absl::Status& status) {
    if (!status.ok()) context_.SetStatus(status);
    return status.ok();
  }

  tf::OpKernelContext& context_;
  std::atomic<int64_t> refused_floats_{0};

 private:
  // A loop's smallest ops do better side by side, one to a thread, than each shared out.
  static constexpr int64_t kLeastSharedInLoop = 1 << 17;

  // In a loop the executor's own threads are awake, and take this if no op is ready for them.
  bool ScheduleIfIdle(const std::function<void()>& work) override {
    if (!context_.frame_iter().frame_id || !context_.runner()) return false;
    (*context_.runner())(work);
    return true;
  }

  void Schedule(std::function<void()> work) override {
    workers_.workers->Schedule(std::move(work));
  }

  Scratch Allocate(int64_t floats) override {
    void* data = memory().Allocate(floats * sizeof(float), 64);
    if (!data) refused_floats_ = std::max<int64_t>(floats, 1);
    const auto free = [](void* owner, float* data) { static_cast<Memory*>(owner)->Free(data); };
    return {static_cast<float*>(data), {free, &memory()}};
  }

  Memory& memory() const { return Memory::OfDevice(context_.device()->parsed_name().id); }

  Weights& weights_;
  const tf::DeviceBase::CpuWorkerThreads& workers_;
  const Runtime runtime_;
};

class FusedOpContext : public OpContext, public FusedContext {
 public:
  FusedOpContext(tf::OpKernelContext& context, Weights& weights, const HostChain& head)
      : OpContext(context, weights), head_(head) {}

  absl::Status LockVariables() {
    for (int i = 0; i < context_.num_inputs(); ++i) {
      if (context_.input_dtype(i) != tf::DT_RESOURCE) continue;
      const tf::Tensor& tensor = context_.input(i);
      if (tensor.NumElements() != 1)
        return absl::InvalidArgumentError("A variable's handle must be a scalar");
      const tf::ResourceHandle& handle = tensor.flat<tf::ResourceHandle>()(0);
      if (const absl::Status found = tf::LookupResource(&context_, handle, &variables_[i].resource);
          !found.ok()) {
        return absl::FailedPreconditionError(
            absl::StrCat("Could not find variable ", handle.name(),
                         ". It may be deleted or uninitialized: ", found.message()));
      }
      first_aliases_.emplace(variables_[i].resource.get(), i);
    }
    // In the order of their addresses, as TensorFlow's own training ops take them.
    locks_.reserve(first_aliases_.size());
    for (const auto& [variable, input] : first_aliases_) {
      locks_.emplace_back(*variable->mu());
      if (variable->tensor()->dtype() != tf::DT_FLOAT) {
        return absl::InvalidArgumentError(
            absl::StrCat("Expected a float variable, but got ",
                         tf::DataTypeString(variable->tensor()->dtype())));
      }
      if (!variable->tensor()->IsInitialized())
        return absl::FailedPreconditionError("Read an uninitialized variable");
    }
    return absl::OkStatus();
  }

  void CommitVariables() {
    for (auto& [input, variable] : variables_) {
      if (variable.next) *variable.resource->tensor() = *std::move(variable.next);
    }
  }

  Input input(int index) const override {
    const auto found = variables_.find(index);
    return View(found == variables_.end() ? context_.input(index)
                                          : *found->second.resource->tensor());
  }

  int FirstAlias(int index) const override {
    return first_aliases_.at(variables_.at(index).resource.get());
  }

  float* NextVariableBuffer(int index, const Shape& sizes, bool in_place) override {
    Variable& variable = variables_.at(index);
    const tf::Tensor& present = *variable.resource->tensor();
    const tf::TensorShape shape(sizes);
    if (!present.RefCountIsOne()) ForgetWeights({present.data(), present.TotalBytes()});
    if (in_place && present.RefCountIsOne() && present.shape() == shape) return Data(present);
    tf::Tensor next;
    return Check(context_.allocate_temp(tf::DT_FLOAT, shape, &next))
               ? Data(variable.next.emplace(next))
               : nullptr;
  }

  void ViewInput(int output, int input, const Shape& shape) override {
    Share(output, context_.input(input), shape);
  }
  void ViewOutput(int output, int source, const Shape& shape) override {
    Share(output, *context_.mutable_output(source), shape);
  }
  void ViewHostHead(int output, const Shape& shape) override { Share(output, head_result_, shape); }

  void IntegerOutput(int output, const Shape& shape, const std::vector<int64_t>& values) override {
    void* data = OpContext::Output(output, shape, {});
    if (!data) return;
    if (context_.expected_output_dtype(output) == tf::DT_INT64) {
      absl::c_copy(values, static_cast<int64_t*>(data));
    } else if (*absl::c_max_element(values) <= INT32_MAX) {
      absl::c_copy(values, static_cast<int32_t*>(data));
    } else {
      Reject("Shape output type is 32-bit, but a dimension is larger");
    }
  }

  std::optional<Input> RunHeadOnHost() override {
    trace::SetRoute(trace::Route::kHost);
    return Check(head_.Run(context_, head_result_)) ? std::optional(View(head_result_))
                                                    : std::nullopt;
  }

  void Reject(const std::string& reason) override {
    context_.SetStatus(absl::InvalidArgumentError(reason));
  }
  bool failed() const override { return refused_floats_ || !context_.status().ok(); }

 private:
  struct Variable {
    tf::core::RefCountPtr<tf::Var> resource;
    std::optional<tf::Tensor> next;
  };

  void Share(int output, const tf::Tensor& source, const Shape& shape) {
    tf::Tensor view;
    if (!view.CopyFrom(source, tf::TensorShape(shape))) return Reject("A fused op lost a shape");
    context_.set_output(output, std::move(view));
  }

  const HostChain& head_;
  tf::Tensor head_result_;
  std::map<int, Variable> variables_;  // By input.
  std::map<tf::Var*, int> first_aliases_;
  std::vector<tf::mutex_lock> locks_;
};

}  // namespace tenon

#endif  // TENON_PLUGIN_KERNELS_OP_CONTEXT_H_
