#include "plugin/runtime/dlpack.h"

#include "plugin/runtime/weight_cache.h"

namespace tenon {
namespace {

struct Export {
  ExposedBytes exposed;
  void* manager;
  void (*deleter)(ManagedTensor*);
};

void EndExport(ManagedTensor* tensor) {
  const Export* ended = static_cast<Export*>(tensor->manager);
  tensor->manager = ended->manager;
  tensor->deleter = ended->deleter;
  delete ended;
  if (tensor->deleter) tensor->deleter(tensor);
}

}  // namespace

void WatchExport(ManagedTensor* tensor) {
  size_t bytes = tensor->bits / 8 * tensor->lanes;
  for (int i = 0; i < tensor->rank; ++i) bytes *= tensor->shape[i];
  const char* data = static_cast<char*>(tensor->data) + tensor->byte_offset;
  tensor->manager = new Export{ExposedBytes({data, bytes}), tensor->manager, tensor->deleter};
  tensor->deleter = EndExport;
}

}  // namespace tenon
