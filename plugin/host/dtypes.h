// TensorFlow's names for the types of compute/dtype.h.

#ifndef TENON_PLUGIN_HOST_DTYPES_H_
#define TENON_PLUGIN_HOST_DTYPES_H_

#include "absl/algorithm/container.h"
#include "plugin/compute/dtype.h"
#include "tensorflow/core/framework/types.h"

namespace tenon {

namespace tf = ::tensorflow;

// By DType, up to kOther.
inline constexpr tf::DataType kDataTypes[] = {
    tf::DT_FLOAT,  tf::DT_DOUBLE,   tf::DT_HALF,   tf::DT_BFLOAT16, tf::DT_BOOL,
    tf::DT_INT8,   tf::DT_UINT8,    tf::DT_INT16,  tf::DT_INT32,    tf::DT_INT64,
    tf::DT_UINT64, tf::DT_RESOURCE, tf::DT_VARIANT};
static_assert(std::size(kDataTypes) == static_cast<size_t>(DType::kOther));

inline DType DTypeOf(tf::DataType type) {
  return static_cast<DType>(absl::c_find(kDataTypes, type) - kDataTypes);
}
inline tf::DataType DataTypeOf(DType type) { return kDataTypes[static_cast<int>(type)]; }

}  // namespace tenon

#endif  // TENON_PLUGIN_HOST_DTYPES_H_
