// The resource behind tensorflow_tenon.ArrayContainer.

#ifndef TENON_OPS_ARRAY_CONTAINER_ARRAY_CONTAINER_H_
#define TENON_OPS_ARRAY_CONTAINER_ARRAY_CONTAINER_H_

#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "ops/common/kernel.h"
#include "tensorflow/core/framework/resource_base.h"

namespace tenon {

// Thread-safe. Nothing writes to an element once it is here, so readers share its buffer. A call
// that fails changes nothing.
class ArrayContainer : public tf::ResourceBase {
 public:
  explicit ArrayContainer(tf::DataType dtype) : dtype_(dtype) {}

  absl::Status CheckType(tf::DataType dtype) const {
    if (dtype == dtype_) return absl::OkStatus();
    return Invalid("The ArrayContainer holds ", TypeName(dtype_), ", not ", TypeName(dtype));
  }

  int64_t Size() const {
    std::lock_guard lock(mutex_);
    return elements_.size();
  }

  void Append(tf::Tensor value) {
    std::lock_guard lock(mutex_);
    bytes_ += Bytes(value);
    elements_.push_back(std::move(value));
  }

  absl::StatusOr<tf::Tensor> Get(int64_t index) const {
    std::lock_guard lock(mutex_);
    TF_RETURN_IF_ERROR(CheckIndex(index));
    return elements_[index];
  }

  absl::Status Set(int64_t index, tf::Tensor value) {
    std::lock_guard lock(mutex_);
    TF_RETURN_IF_ERROR(CheckIndex(index));
    bytes_ += Bytes(value) - Bytes(elements_[index]);
    std::swap(elements_[index], value);
    return absl::OkStatus();
  }

  // The elements at one moment.
  std::vector<tf::Tensor> Snapshot() const {
    std::lock_guard lock(mutex_);
    return elements_;
  }

  void Replace(std::vector<tf::Tensor> elements) {
    int64_t bytes = 0;
    for (const tf::Tensor& element : elements) bytes += Bytes(element);
    std::lock_guard lock(mutex_);
    elements_.swap(elements);
    bytes_ = bytes;
  }

  int64_t MemoryUsed() const override {
    std::lock_guard lock(mutex_);
    return bytes_ + elements_.capacity() * sizeof(tf::Tensor);
  }

  std::string DebugString() const override {
    return absl::StrCat("ArrayContainer of ", Size(), " ", TypeName(dtype_), " tensors");
  }

 private:
  // As Python spells it. TensorFlow's own names are "float" and "double".
  static std::string TypeName(tf::DataType dtype) {
    if (dtype == tf::DT_HALF) return "float16";
    if (dtype == tf::DT_FLOAT) return "float32";
    if (dtype == tf::DT_DOUBLE) return "float64";
    return tf::DataTypeString(dtype);
  }

  static int64_t Bytes(const tf::Tensor& tensor) { return tensor.TotalBytes(); }

  absl::Status CheckIndex(int64_t index) const {
    if (index >= 0 && index < static_cast<int64_t>(elements_.size())) return absl::OkStatus();
    return Invalid("Index ", index, " is out of range for an ArrayContainer of size ",
                   elements_.size());
  }

  const tf::DataType dtype_;
  mutable std::mutex mutex_;
  std::vector<tf::Tensor> elements_;
  int64_t bytes_ = 0;
};

}  // namespace tenon

#endif  // TENON_OPS_ARRAY_CONTAINER_ARRAY_CONTAINER_H_
