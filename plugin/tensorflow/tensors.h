// TensorFlow's tensors and types as the rest of Tenon sees them.

#ifndef TENON_PLUGIN_TENSORFLOW_TENSORS_H_
#define TENON_PLUGIN_TENSORFLOW_TENSORS_H_

#include <iterator>
#include <memory>
#include <utility>

#include "absl/algorithm/container.h"
#include "plugin/host/dtypes.h"
#include "plugin/ir/tensor.h"
#include "tensorflow/core/common_runtime/dma_helper.h"
#include "tensorflow/core/framework/tensor.h"

namespace tenon {

namespace tf = ::tensorflow;

// Whether the memory belongs to someone else, such as a fed array, who may change it at any time.
inline bool IsBorrowed(const tf::Tensor& tensor) {
  auto* buffer = const_cast<tf::TensorBuffer*>(tf::DMAHelper::buffer(&tensor));
  return buffer && !buffer->root_buffer()->OwnsMemory();
}

struct HostTensor final : Tensor {
  explicit HostTensor(tf::Tensor given) : tensor(std::move(given)) {
    type = DTypeOf(tensor.dtype());
    shape.resize(tensor.dims());
    for (size_t i = 0; i < shape.size(); ++i) shape[i] = tensor.dim_size(i);
    data = tensor.data();
  }

  bool IsExclusive() const override { return is_lent || (tensor.RefCountIsOne() && !is_constant); }
  bool IsBorrowed() const override { return tenon::IsBorrowed(tensor); }

  tf::Tensor tensor;
  bool is_lent =
      false;  // Whether the one other reference is that of an op's input, which may be reused.
};

inline std::shared_ptr<HostTensor> Wrap(tf::Tensor tensor) {
  return std::make_shared<HostTensor>(std::move(tensor));
}
inline const tf::Tensor& Unwrap(const Tensor& tensor) {
  return static_cast<const HostTensor&>(tensor).tensor;
}

// Gives the reference up, so that the result may be the only one.
inline tf::Tensor Release(TensorPtr tensor) {
  tf::Tensor& inside = static_cast<HostTensor&>(*tensor).tensor;
  return tensor.use_count() == 1 ? std::move(inside) : inside;
}

}  // namespace tenon

#endif  // TENON_PLUGIN_TENSORFLOW_TENSORS_H_
