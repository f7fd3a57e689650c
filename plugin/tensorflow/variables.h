// TensorFlow's resource variables, as ir/backend.h has them.

#ifndef TENON_PLUGIN_TENSORFLOW_VARIABLES_H_
#define TENON_PLUGIN_TENSORFLOW_VARIABLES_H_

#include <memory>

#include "plugin/ir/backend.h"
#include "plugin/tensorflow/tensors.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/framework/resource_var.h"

namespace tenon {

class ResourceVariable final : public Variable {
 public:
  static std::shared_ptr<Variable> Find(tf::OpKernelContext& context, const tf::Tensor& handle) {
    if (handle.dtype() != tf::DT_RESOURCE || handle.NumElements() != 1) return nullptr;
    const auto& resource = *static_cast<const tf::ResourceHandle*>(handle.data());
    auto found = std::make_shared<ResourceVariable>();
    const bool exists = resource.hash_code() == tf::TypeIndex::Make<tf::Var>().hash_code() &&
                        tf::LookupResource(&context, resource, &found->variable_).ok();
    return exists ? found : nullptr;
  }

  TensorPtr Snapshot(bool& is_sparse) override {
    tf::tf_shared_lock lock(*variable_->mu());
    is_sparse = variable_->copy_on_read_mode;
    last_buffer_ = tf::DMAHelper::buffer(variable_->tensor());
    TensorPtr snapshot = Get();
    if (snapshot) last_data_ = snapshot->data;
    return snapshot;
  }
  const void* identity() const override { return variable_.get(); }

  void Prefetch() const override {
    const void* const places[] = {variable_->mu(), variable_->tensor(), &variable_->is_initialized,
                                  last_buffer_, last_data_};
    for (const void* place : places) __builtin_prefetch(place);
  }

  void Lock() override TF_NO_THREAD_SAFETY_ANALYSIS { variable_->mu()->lock(); }
  void Unlock() override TF_NO_THREAD_SAFETY_ANALYSIS { variable_->mu()->unlock(); }
  TensorPtr Get() override {
    const tf::Tensor& tensor = *variable_->tensor();
    return variable_->is_initialized && tensor.IsInitialized() ? Wrap(tensor) : nullptr;
  }
  bool IsExclusive() override { return variable_->tensor()->RefCountIsOne(); }
  void Set(const Tensor& value) override {
    *variable_->tensor() = Unwrap(value);
    variable_->is_initialized = true;
  }

 private:
  tf::core::RefCountPtr<tf::Var> variable_;
  const void *last_buffer_ = nullptr, *last_data_ = nullptr;  // They may have been freed since.
};

}  // namespace tenon

#endif  // TENON_PLUGIN_TENSORFLOW_VARIABLES_H_
