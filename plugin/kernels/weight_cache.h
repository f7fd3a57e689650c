// Keeps packed weights from one step to the next.
//
// An entry holds a reference to the tensor that it was made from. Every op that writes a resource
// variable first moves it to a new buffer if another reference exists, so an equal address means
// equal contents. The few ops that write in place regardless call InvalidateWeights.

#ifndef TENON_PLUGIN_KERNELS_WEIGHT_CACHE_H_
#define TENON_PLUGIN_KERNELS_WEIGHT_CACHE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>

#include "plugin/kernels/kernel.h"

namespace tenon {

void InvalidateWeights();

// Drops the references to this tensor, so that its variable can be updated in place.
void ReleaseWeights(const void* data);

// One kernel's hold on the cache. Kernels that read the same weights share an entry, which goes
// with the last of them. Thread-safe.
class WeightSlot {
 public:
  // `hold` returns a new reference to the tensor at `data`. Returns null if all entries together
  // would exceed `budget` bytes, or if the weights have changed on each of the last few calls.
  std::shared_ptr<const float[]> Get(const void* data, const Form& form, int64_t budget,
                                     const std::function<std::shared_ptr<void>()>& hold);

  struct Entry;

 private:
  std::mutex mutex_;
  std::shared_ptr<Entry> entry_;
  const void* last_data_ = nullptr;
  int misses_ = 0;  // In a row.
};

}  // namespace tenon

#endif  // TENON_PLUGIN_KERNELS_WEIGHT_CACHE_H_
