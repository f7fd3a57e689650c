// The types of a buffer's elements.

#ifndef TENON_PLUGIN_COMPUTE_DTYPE_H_
#define TENON_PLUGIN_COMPUTE_DTYPE_H_

#include <cstdint>

namespace tenon {

enum class DType : uint8_t {
  kFloat32,
  kFloat64,
  kFloat16,
  kBFloat16,
  kBool,
  kInt8,
  kUint8,
  kInt16,
  kInt32,
  kInt64,
  kUint64,
  // Only TensorFlow's own kernels look inside these.
  kResource,
  kVariant,
  kOther,
};

// 0 for a type whose elements cannot be copied as bytes.
constexpr int64_t SizeOf(DType type) {
  constexpr int64_t kSizes[] = {4, 8, 2, 2, 1, 1, 1, 2, 4, 8, 8, 0, 0, 0};
  return kSizes[static_cast<int>(type)];
}

constexpr const char* NameOf(DType type) {
  constexpr const char* kNames[] = {"float",  "double",   "half",    "bfloat16", "bool",
                                    "int8",   "uint8",    "int16",   "int32",    "int64",
                                    "uint64", "resource", "variant", "other"};
  return kNames[static_cast<int>(type)];
}

constexpr bool IsIndexType(DType type) { return type == DType::kInt32 || type == DType::kInt64; }

constexpr bool IsFloat(DType type) { return type <= DType::kBFloat16; }
// Whether arithmetic is done in this type itself.
constexpr bool IsComputed(DType type) { return type <= DType::kFloat64; }
constexpr bool IsShortFloat(DType type) { return IsFloat(type) && SizeOf(type) == 2; }
constexpr bool IsByte(DType type) { return type == DType::kInt8 || type == DType::kUint8; }

// Element `index` of an array of a signed integer type, or of booleans.
inline int64_t IntegerAt(DType type, const void* data, int64_t index) {
  switch (SizeOf(type)) {
    case 8:
      return static_cast<const int64_t*>(data)[index];
    case 4:
      return static_cast<const int32_t*>(data)[index];
    case 2:
      return static_cast<const int16_t*>(data)[index];
    default:
      return static_cast<const int8_t*>(data)[index];
  }
}

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_DTYPE_H_
