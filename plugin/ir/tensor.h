// Shapes, and tensors whose memory belongs to TensorFlow.

#ifndef TENON_PLUGIN_IR_TENSOR_H_
#define TENON_PLUGIN_IR_TENSOR_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "plugin/compute/dtype.h"

namespace tenon {

using Shape = std::vector<int64_t>;

inline int64_t ElementCount(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  return count;
}

// The strides of a row-major array. A dimension of size 1 has stride 0, as it has when broadcast.
inline Shape DenseStrides(const Shape& shape) {
  Shape strides(shape.size());
  int64_t stride = 1;
  for (size_t i = shape.size(); i-- > 0; stride *= shape[i])
    strides[i] = shape[i] == 1 ? 0 : stride;
  return strides;
}

// Whether no size is negative, and the tensor is far smaller than what overflows an offset.
inline bool IsReasonable(const Shape& shape) {
  double count = 1;
  for (const int64_t size : shape) count *= size < 0 ? 0x1p62 : size ? size : 1;
  return count < 0x1p44 && shape.size() <= 32;
}

// Such as "float[2,3]".
inline std::string Describe(DType type, const Shape& shape) {
  std::string sizes;
  for (const int64_t size : shape) sizes += (sizes.empty() ? "" : ",") + std::to_string(size);
  return NameOf(type) + ("[" + sizes + "]");
}

// One reference to a dense array. The backend derives from it.
struct Tensor {
  virtual ~Tensor() = default;

  // Whether nothing else refers to the memory, which may then be overwritten.
  virtual bool IsExclusive() const = 0;
  // Whether the memory is someone else's, such as a fed array's, and may change at any time.
  virtual bool IsBorrowed() const = 0;

  int64_t bytes() const { return ElementCount(shape) * SizeOf(type); }

  DType type;
  Shape shape;
  void* data;
  bool is_constant = false;  // Whether a plan made it, and gives the same one on every run.
};

using TensorPtr = std::shared_ptr<Tensor>;

}  // namespace tenon

#endif  // TENON_PLUGIN_IR_TENSOR_H_
