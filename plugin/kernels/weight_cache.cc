#include "plugin/kernels/weight_cache.h"

#include <atomic>
#include <map>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

namespace tenon {
namespace {

// A held tensor turns an update by TensorFlow's own kernels into a copy. After this many misses in
// a row the weights are taken to be in training, and only now and then is the cache tried again.
constexpr int kPatience = 2;
constexpr int kRetryPeriod = 32;

using Key = std::tuple<const void*, int64_t, std::string>;  // Address, epoch and form.

struct Cache {
  std::mutex mutex;
  std::map<Key, std::weak_ptr<WeightSlot::Entry>> entries;
  std::atomic<int64_t> bytes{0}, epoch{0};
};

Cache& TheCache() {
  static auto* cache = new Cache;
  return *cache;
}

std::shared_ptr<WeightSlot::Entry> Find(const Key& key) {
  std::lock_guard lock(TheCache().mutex);
  const auto found = TheCache().entries.find(key);
  return found == TheCache().entries.end() ? nullptr : found->second.lock();
}

}  // namespace

struct WeightSlot::Entry {
  Entry(Key key, int64_t bytes) : key(std::move(key)), bytes(bytes) { TheCache().bytes += bytes; }
  ~Entry() {
    TheCache().bytes -= bytes;
    std::lock_guard lock(TheCache().mutex);
    const auto found = TheCache().entries.find(key);
    if (found != TheCache().entries.end() && found->second.expired())
      TheCache().entries.erase(found);
  }

  const Key key;
  const int64_t bytes;
  std::shared_ptr<void> source;  // Guarded by the cache's mutex.
  std::atomic<bool> released{false};
  Scratch packed = NoScratch();
};

void InvalidateWeights() { ++TheCache().epoch; }

void ReleaseWeights(const void* data) {
  std::vector<std::shared_ptr<WeightSlot::Entry>> found;  // Outlives the lock, which ~Entry takes.
  std::lock_guard lock(TheCache().mutex);
  auto& entries = TheCache().entries;
  for (auto at = entries.lower_bound({data, 0, ""});
       at != entries.end() && std::get<0>(at->first) == data; at = entries.erase(at)) {
    if (const auto& entry = found.emplace_back(at->second.lock()))
      entry->released = true, entry->source = nullptr;
  }
}

std::shared_ptr<const float[]> WeightSlot::Get(const void* data, const Form& form, int64_t budget,
                                               const std::function<std::shared_ptr<void>()>& hold) {
  Cache& cache = TheCache();
  const Key key{data, cache.epoch, form.name};
  std::lock_guard lock(mutex_);
  const bool looks_steady = std::exchange(last_data_, data) == data;
  if (entry_ && entry_->key == key && !entry_->released) {
    misses_ = 0;
  } else {
    entry_ = nullptr;
    // An address that is not held may be an update in place, or a copy in a reused block.
    if (++misses_ > kPatience && !(looks_steady && misses_ % kRetryPeriod == kPatience + 2))
      return nullptr;
    entry_ = Find(key);
  }
  if (!entry_) {
    auto entry = std::make_shared<Entry>(key, form.floats * sizeof(float));
    if (cache.bytes > budget || !(entry->packed = form.make())) return nullptr;
    entry->source = hold();
    std::lock_guard shared(cache.mutex);
    cache.entries[key] = entry_ = std::move(entry);
  }
  return {entry_, entry_->packed.get()};
}

}  // namespace tenon
