#include "plugin/device/memory.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "plugin/device/arena.h"
#include "plugin/device/machine_memory.h"
#include "plugin/settings/settings.h"

namespace tenon {
namespace {

// Below this, malloc reuses memory well and is quicker than the arena's lock.
constexpr size_t kSmallestArenaBlock = 32 << 10;
// Keeps all arithmetic on sizes far from overflow.
constexpr size_t kLargestBlock = size_t{1} << 48;

// Lies just before the data.
struct Header {
  char* block;
  size_t bytes;
};

Arena& TheArena() {
  static auto* arena = new Arena;
  return *arena;
}

void RaiseTo(std::atomic<int64_t>& maximum, int64_t value) {
  int64_t seen = maximum.load(std::memory_order_relaxed);
  while (seen < value && !maximum.compare_exchange_weak(seen, value)) {
  }
}

}  // namespace

Memory& Memory::OfDevice() {
  static auto* memory = new Memory(BytesSetting("TENON_MEMORY_LIMIT"));
  return *memory;
}

void* Memory::Allocate(size_t bytes, size_t alignment) {
  if (bytes > kLargestBlock) return nullptr;
  alignment = std::max(alignment, sizeof(Header));
  const size_t padded = bytes + alignment + sizeof(Header);
  const int64_t in_use = in_use_ += bytes;
  char* block = nullptr;
  if (!limit_ || in_use <= *limit_) {
    block = bytes < kSmallestArenaBlock ? static_cast<char*>(std::malloc(padded))
                                        : TheArena().Allocate(padded);
  }
  if (!block) {
    in_use_ -= bytes;
    return nullptr;
  }
  allocations_.fetch_add(1, std::memory_order_relaxed);
  RaiseTo(peak_, in_use);
  RaiseTo(largest_, bytes);
  char* data = block + sizeof(Header);
  data += -reinterpret_cast<uintptr_t>(data) & (alignment - 1);
  reinterpret_cast<Header*>(data)[-1] = {block, bytes};
  return data;
}

void Memory::Free(void* data) {
  if (!data) return;
  const Header header = static_cast<Header*>(data)[-1];
  in_use_ -= header.bytes;
  if (header.bytes < kSmallestArenaBlock) {
    std::free(header.block);
  } else {
    TheArena().Free(header.block);
  }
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
