#include "plugin/device/variants.h"

#include <cstring>
#include <mutex>

#include "tensorflow/core/framework/variant_op_registry.h"

namespace tenon {
namespace {

namespace tf = ::tensorflow;

// TypeIndex has no public constructor from a name, but is just this pair.
tf::TypeIndex TypeNamed(const char* mangled_name) {
  struct {
    uint64_t hash;
    const char* name;
  } fields{tf::Hash64(mangled_name), mangled_name};
  static_assert(sizeof fields == sizeof(tf::TypeIndex));
  tf::TypeIndex index = tf::TypeIndex::Make<void>();
  std::memcpy(static_cast<void*>(&index), &fields, sizeof fields);
  return index;
}

// The registry knows a type by its mangled name. Most of these have no header in the wheel.
constexpr const char* kVariantTypes[] = {
    "N10tensorflow10TensorListE",
    "N10tensorflow15CSRSparseMatrixE",
    "N10tensorflow15ResourceDeleterE",
    "N10tensorflow16SharedPtrVariantINS_12_GLOBAL__N_15Mutex12LockReleaserEEE",
    "N10tensorflow19RaggedTensorVariantE",
    "N10tensorflow22VariantTensorDataProtoE",
    "N10tensorflow22CompositeTensorVariantE",
    "N10tensorflow4data12_GLOBAL__N_121DatasetVariantWrapperE",
    "N10tensorflow4data12_GLOBAL__N_128WrappedDatasetVariantWrapperE",
    "N10tensorflow4data15OptionalVariantE",
    "N10tensorflow4data17CompressedElementE",
    "N10tensorflow4data20IteratorStateVariantE",
    "N10tensorflow9TensorMapE",
    "v",  // An element that holds nothing yet.
};

absl::Status Share(const tf::Variant& from, tf::Variant* to,
                   tf::UnaryVariantOpRegistry::AsyncTensorDeviceCopyFn) {
  *to = from;
  return absl::OkStatus();
}

}  // namespace

void ShareVariantsBetweenDevices() {
  static std::once_flag once;
  std::call_once(once, [] {
    tf::UnaryVariantOpRegistry& registry = *tf::UnaryVariantOpRegistry::Global();
    for (const char* name : kVariantTypes) {
      for (const auto direction : {tf::HOST_TO_DEVICE, tf::DEVICE_TO_HOST, tf::DEVICE_TO_DEVICE}) {
        if (auto* copy = registry.GetDeviceCopyFn(direction, TypeNamed(name))) {
          *copy = Share;
        } else {
          registry.RegisterDeviceCopyFn(direction, TypeNamed(name), Share);
        }
      }
    }
  });
}

}  // namespace tenon
