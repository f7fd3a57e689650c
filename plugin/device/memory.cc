#include "plugin/device/memory.h"

#include <pthread.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>

#include "plugin/check/check.h"
#include "plugin/device/arena.h"
#include "plugin/device/machine_memory.h"
#include "plugin/runtime/weight_cache.h"
#include "plugin/settings/settings.h"

namespace tenon {
namespace {

// Below this, malloc is quicker than the arena's lock. Above it, malloc would shrink its heap after
// each step of a recurrent model, and fault the pages in again.
constexpr size_t kSmallestArenaBlock = 4 << 10;

// Lies just before the data.
struct Header {
  char* block;
  size_t bytes;
};

Arena& TheArena() {
  static auto* arena = [] {
    static auto* made = new Arena;
    pthread_atfork([] { made->BeforeFork(); }, [] { made->AfterFork(/*in_child=*/false); },
                   [] { made->AfterFork(/*in_child=*/true); });
    return made;
  }();
  return *arena;
}

void RaiseTo(std::atomic<int64_t>& maximum, int64_t value) {
  int64_t seen = maximum.load(std::memory_order_relaxed);
  while (seen < value && !maximum.compare_exchange_weak(seen, value)) {
  }
}

}  // namespace

int DeviceCount() {
  static const int count = CountSetting("TENON_DEVICES", /*most=*/64);
  return count;
}

Memory& Memory::OfDevice(int device) {
  static auto* memories = [] {
    const std::optional<int64_t> limit = BytesSetting("TENON_MEMORY_LIMIT");
    auto* made = new std::deque<Memory>;
    for (int i = 0; i < DeviceCount(); ++i) made->emplace_back(limit);
    return made;
  }();
  return (*memories)[device];
}

void* Memory::Allocate(size_t bytes, size_t alignment) {
  if (void* data = TryAllocate(bytes, alignment)) return data;
  ForgetAllWeights();
  return TryAllocate(bytes, alignment);
}

void* Memory::TryAllocate(size_t bytes, size_t alignment) {
  const std::optional<int64_t> in_use = Claim(bytes);
  if (!in_use) return nullptr;
  if (check::enabled) {
    void* data = check::Allocate(bytes, alignment);
    data ? Record(bytes, *in_use) : Unreserve(bytes);
    return data;
  }
  alignment = std::max(alignment, sizeof(Header));
  const size_t padded = bytes + alignment + sizeof(Header);
  char* block = bytes < kSmallestArenaBlock ? static_cast<char*>(std::malloc(padded))
                                            : TheArena().Allocate(padded);
  if (!block) {
    in_use_ -= bytes;
    return nullptr;
  }
  Record(bytes, *in_use);
  char* data = block + sizeof(Header);
  data += -reinterpret_cast<uintptr_t>(data) & (alignment - 1);
  reinterpret_cast<Header*>(data)[-1] = {block, bytes};
  return data;
}

void Memory::Free(void* data) {
  if (!data) return;
  if (check::enabled) return Unreserve(check::Free(data));
  const Header header = static_cast<Header*>(data)[-1];
  in_use_ -= header.bytes;
  if (header.bytes < kSmallestArenaBlock) {
    std::free(header.block);
  } else {
    TheArena().Free(header.block);
  }
}

bool Memory::Reserve(size_t bytes) {
  std::optional<int64_t> in_use = Claim(bytes);
  if (!in_use) {
    ForgetAllWeights();
    in_use = Claim(bytes);
  }
  if (in_use) Record(bytes, *in_use);
  return in_use.has_value();
}

// A request that cannot succeed is never added, not even for a moment: it would make other
// threads' requests fail, and show in their peak.
std::optional<int64_t> Memory::Claim(size_t bytes) {
  static const size_t largest = TotalMachineMemory() + TotalSwap();
  if (bytes > largest) return std::nullopt;
  const int64_t size = bytes;
  if (!limit_) return in_use_ += size;
  int64_t before = in_use_.load(std::memory_order_relaxed);
  do {
    if (before + size > *limit_) return std::nullopt;
  } while (!in_use_.compare_exchange_weak(before, before + size));
  return before + size;
}

void Memory::Record(size_t bytes, int64_t in_use) {
  allocations_.fetch_add(1, std::memory_order_relaxed);
  RaiseTo(peak_, in_use);
  RaiseTo(largest_, bytes);
}

void Memory::ResetPeak() {
  allocations_ = largest_ = 0;
  peak_ = in_use_.load();
}

int64_t Memory::capacity() const { return limit_ ? *limit_ : TotalMachineMemory(); }

void Copy(trace::Direction direction, void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;  // An empty tensor's address is null.
  std::memmove(to, from, bytes);
  trace::CountCopy(direction, bytes);
}

}  // namespace tenon
