// Keeps a tensor out of the weight cache for as long as another library holds it through DLPack.

#ifndef TENON_PLUGIN_RUNTIME_DLPACK_H_
#define TENON_PLUGIN_RUNTIME_DLPACK_H_

#include <cstddef>
#include <cstdint>

namespace tenon {

// DLPack's DLManagedTensor, whose layout is frozen.
struct ManagedTensor {
  void* data;
  int32_t device_type, device_id, rank;
  uint8_t type_code, bits;
  uint16_t lanes;
  int64_t *shape, *strides;
  uint64_t byte_offset;
  void* manager;
  void (*deleter)(ManagedTensor*);
};

// Takes a dense tensor that TensorFlow has just exported, and that no consumer has yet.
void WatchExport(ManagedTensor* tensor);

}  // namespace tenon

#endif  // TENON_PLUGIN_RUNTIME_DLPACK_H_
