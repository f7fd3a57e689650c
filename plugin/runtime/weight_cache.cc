#include "plugin/runtime/weight_cache.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "plugin/device/machine_memory.h"

namespace tenon {
namespace {

using Clock = std::chrono::steady_clock;

// A held tensor turns an update by TensorFlow's own kernels into a copy. After this many misses in
// a row the weights are taken to be in training, and only now and then is the cache tried again.
constexpr int kPatience = 2;
constexpr int kRetryPeriod = 32;

// Asking the kernel for its free memory takes about 50 µs.
constexpr std::chrono::milliseconds kPressurePeriod{250};

using Key = std::pair<uintptr_t, std::string>;  // The source's address, and the packing's name.

uintptr_t Address(const void* data) { return reinterpret_cast<uintptr_t>(data); }

struct Contents {
  std::shared_ptr<void> source;
  std::shared_ptr<const float[]> packed;
  size_t source_bytes;
  int64_t packed_bytes;
  WeightSlot::Entry* entry;
  std::weak_ptr<WeightSlot::Entry> shared_entry;
};

// Removed contents are destroyed only once the mutex is free, since a tensor's owner may call back.
using Removed = std::vector<Contents>;

struct Cache {
  using Iterator = std::map<Key, Contents>::iterator;

  Iterator Remove(Iterator at, Removed& removed);

  bool IsExposed(const ByteRange& range) const {
    return std::any_of(exposed.begin(), exposed.end(),
                       [&](const ExposedBytes* each) { return each->bytes.Overlaps(range); });
  }

  std::mutex mutex;
  std::map<Key, Contents> contents;
  std::set<const ExposedBytes*> exposed;
  std::atomic<int64_t> bytes{0};
  size_t largest_source = 0;

  int64_t (*available)() = AvailableMachineMemory;
  std::atomic<Clock::time_point> next_look{Clock::time_point::min()};
  std::atomic<int64_t> room{0};  // What the cache may grow by until then.
};

Cache& TheCache() {
  static auto* cache = new Cache;
  return *cache;
}

// The cache stops growing when it is as large as what is free, and goes at four times that.
void YieldToPressure(Cache& cache) {
  const Clock::time_point now = Clock::now();
  Clock::time_point due = cache.next_look;
  if (now < due || !cache.next_look.compare_exchange_strong(due, now + kPressurePeriod)) return;
  const int64_t available = cache.available();
  cache.room = (available - cache.bytes) / 2;
  if (available < cache.bytes / 4) ForgetAllWeights();
}

}  // namespace

struct WeightSlot::Entry {
  ~Entry() {
    Cache& cache = TheCache();
    Removed removed;
    std::lock_guard lock(cache.mutex);
    const auto found = cache.contents.find(key);
    if (found != cache.contents.end() && found->second.entry == this) cache.Remove(found, removed);
  }

  Key key;
  const Contents* contents = nullptr;  // While the cache has them. Its mutex guards this.
};

Cache::Iterator Cache::Remove(Iterator at, Removed& removed) {
  bytes -= at->second.packed_bytes;
  room += at->second.packed_bytes;
  at->second.entry->contents = nullptr;
  removed.push_back(std::move(at->second));
  return contents.erase(at);
}

bool ByteRange::Overlaps(const ByteRange& other) const {
  return Address(data) < Address(other.data) + other.size &&
         Address(other.data) < Address(data) + size;
}

void ForgetWeights(const ByteRange& bytes) {
  Cache& cache = TheCache();
  if (cache.bytes == 0) return;
  Removed removed;
  std::lock_guard lock(cache.mutex);
  const uintptr_t begin = Address(bytes.data);
  auto at = cache.contents.lower_bound({begin - std::min(begin, cache.largest_source), ""});
  while (at != cache.contents.end() && at->first.first < begin + bytes.size) {
    const bool overlaps = at->first.first + at->second.source_bytes > begin;
    at = overlaps ? cache.Remove(at, removed) : std::next(at);
  }
}

void ForgetAllWeights() {
  static std::mutex mutex;  // A second caller waits until the first has freed the memory.
  std::lock_guard lock(mutex);
  ForgetWeights({nullptr, SIZE_MAX});
}

ExposedBytes::ExposedBytes(const ByteRange& bytes) : bytes(bytes) {
  {
    std::lock_guard lock(TheCache().mutex);
    TheCache().exposed.insert(this);
  }
  ForgetWeights(bytes);
}

ExposedBytes::~ExposedBytes() {
  std::lock_guard lock(TheCache().mutex);
  TheCache().exposed.erase(this);
}

std::shared_ptr<const float[]> WeightSlot::Get(const Source& source, const Packing& packing,
                                               int64_t budget) {
  Cache& cache = TheCache();
  YieldToPressure(cache);
  std::shared_ptr<Entry> previous;  // Its destructor takes the cache's mutex.
  std::lock_guard own_lock(mutex_);
  const bool looks_steady = std::exchange(last_data_, source.bytes.data) == source.bytes.data;
  Key key;
  {
    std::lock_guard lock(cache.mutex);
    if (entry_ && entry_->contents && entry_->key.first == Address(source.bytes.data) &&
        entry_->key.second == packing.name) {
      misses_ = 0;
      return entry_->contents->packed;
    }
    key = {Address(source.bytes.data), packing.name};
    previous = std::move(entry_);
    const auto found = cache.contents.find(key);
    if (found != cache.contents.end() && (entry_ = found->second.shared_entry.lock()))
      return found->second.packed;
    if (cache.IsExposed(source.bytes)) return nullptr;
  }
  previous = nullptr;
  // An address that is not held may be an update in place, or a copy in a reused block.
  if (++misses_ > kPatience && !(looks_steady && misses_ % kRetryPeriod == kPatience + 2))
    return nullptr;
  const int64_t bytes = packing.floats * sizeof(float);
  if (cache.bytes + bytes > budget || bytes > cache.room) return nullptr;
  if (packing.saves_little &&
      (!looks_steady || 4 * (cache.bytes + bytes) > ResidentMemory() - cache.bytes))
    return nullptr;
  const std::shared_ptr<const float[]> packed = packing.make();
  if (!packed) return nullptr;

  entry_ = std::make_shared<Entry>();
  entry_->key = key;
  Contents contents{source.hold(), packed, source.bytes.size, bytes, entry_.get(), entry_};
  std::lock_guard lock(cache.mutex);
  // Another kernel may have packed the same weights meanwhile; the next call shares its entry.
  if (!cache.IsExposed(source.bytes) &&
      cache.contents.try_emplace(key, std::move(contents)).second) {
    entry_->contents = &cache.contents.at(key);
    cache.bytes += bytes;
    cache.room -= bytes;
    cache.largest_source = std::max(cache.largest_source, source.bytes.size);
  }
  return packed;
}

void SetAvailableMemoryForTest(int64_t (*available)()) {
  TheCache().available = available;
  TheCache().next_look = Clock::time_point::min();
}

}  // namespace tenon
