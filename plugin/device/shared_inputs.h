// What one run of a kernel needs because two devices share their tensors and resources. Only
// watch.cc includes this; a second file would compile TensorFlow's headers again.

#ifndef TENON_PLUGIN_DEVICE_SHARED_INPUTS_H_
#define TENON_PLUGIN_DEVICE_SHARED_INPUTS_H_

#include <list>
#include <vector>

#include "absl/strings/match.h"
#include "plugin/device/foreign_ops.h"
#include "plugin/device/names.h"
#include "plugin/runtime/weight_cache.h"
#include "tensorflow/core/framework/device.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/resource_handle.h"

namespace tenon {

namespace tf = ::tensorflow;

// TensorFlow refuses a resource whose handle names another device. While this lives, the context's
// handles name its own device in place of any other that has the same resources.
class LocalHandles {
 public:
  explicit LocalHandles(tf::OpKernelContext& context)
      : params_(*context.params()), original_(params_.inputs) {
    for (size_t i = 0; i < original_.size(); ++i) {
      const tf::Tensor* input = original_[i].tensor;
      if (input && !original_[i].is_ref() && input->dtype() == tf::DT_RESOURCE &&
          input->IsInitialized()) {
        Localize(i, *input, *context.device());
      }
    }
  }
  ~LocalHandles() { params_.inputs = original_; }

 private:
  void Localize(size_t index, const tf::Tensor& input, tf::DeviceBase& user) {
    const std::string& device = user.name();
    const auto is_remote = [&](const tf::ResourceHandle& handle) {
      return AreOneMachine(handle.device(), device);
    };
    const auto* handles = static_cast<const tf::ResourceHandle*>(input.data());
    if (std::none_of(handles, handles + input.NumElements(), is_remote)) return;
    // A worker that isolates a session gives each of its devices new resources.
    if (params_.resource_manager !=
        static_cast<tf::Device*>(user.UnderlyingDevice())->resource_manager())
      return;
    tf::Tensor& local = tensors_.emplace_back(tf::DT_RESOURCE, input.shape());
    for (int64_t i = 0; i < input.NumElements(); ++i) {
      tf::ResourceHandle& handle = local.flat<tf::ResourceHandle>()(i) = handles[i];
      if (is_remote(handle)) handle.set_device(device);
    }
    if (inputs_.empty()) inputs_.assign(original_.begin(), original_.end());
    inputs_[index] = tf::TensorValue(&local);
    params_.inputs = inputs_;
  }

  tf::OpKernelContext::Params& params_;
  const absl::Span<const tf::TensorValue> original_;
  std::vector<tf::TensorValue> inputs_;
  std::list<tf::Tensor> tensors_;
};

// Whether the weight cache may hold something made from a tensor of this type.
inline bool MayBeWeights(tf::DataType type) {
  return tf::DataTypeIsFloating(type) || type == tf::DT_INT8;
}

// Once the kernel has run, this makes the weight cache forget what the kernel may have written
// without regard for other references: a v1 variable, the input of an Inplace op, or anything that
// another author's op was given.
class WritesInPlace {
 public:
  WritesInPlace(const tf::OpKernel& kernel, tf::OpKernelContext& context) {
    const bool is_foreign = IsForeignOp(kernel.type_string_view());
    const bool writes_values = is_foreign || absl::StartsWith(kernel.type_string_view(), "Inplace");
    for (int i = 0; i < context.num_inputs(); ++i) {
      const tf::DataType type = kernel.input_type(i);
      const bool may_be_weights = MayBeWeights(tf::BaseType(type));
      if (may_be_weights && tf::IsRefType(type) && context.has_input(i)) {
        Note(context.mutable_input(i, /*lock_held=*/false));
      } else if (may_be_weights && writes_values && context.has_input(i)) {
        Note(context.input(i));
      } else if (type == tf::DT_RESOURCE && is_foreign) {
        written_.push_back({nullptr, SIZE_MAX});  // A resource may lead anywhere.
      }
    }
  }
  ~WritesInPlace() {
    for (const ByteRange& bytes : written_) ForgetWeights(bytes);
  }

 private:
  void Note(const tf::Tensor& tensor) {
    if (tensor.IsInitialized()) written_.push_back({tensor.data(), tensor.TotalBytes()});
  }

  std::vector<ByteRange> written_;
};

}  // namespace tenon

#endif  // TENON_PLUGIN_DEVICE_SHARED_INPUTS_H_
