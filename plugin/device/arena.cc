#include "plugin/device/arena.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <new>

#include "plugin/device/machine_memory.h"

namespace tenon {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kSmallestRegion = size_t{64} << 20;

// How many idle times after an unmapping a new mapping still counts as having needed it back.
constexpr int kRegretTimes = 5;

// Under `ulimit -v` or `ulimit -d`, the unused part of a region counts as if it were in use.
size_t SmallestRegion() {
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    rlimit limit;
    if (getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) return kHugePage;
  }
  return kSmallestRegion;
}

size_t RoundUp(size_t value, size_t unit) { return (value + unit - 1) / unit * unit; }

void DiscardPages(char* begin, size_t size) {
  const size_t page = sysconf(_SC_PAGESIZE);
  const uintptr_t first = RoundUp(reinterpret_cast<uintptr_t>(begin), page);
  const uintptr_t last = (reinterpret_cast<uintptr_t>(begin) + size) / page * page;
  if (first < last) madvise(reinterpret_cast<void*>(first), last - first, MADV_DONTNEED);
}

}  // namespace

Arena::~Arena() {
  {
    std::lock_guard lock(mutex_);
    stopping_ = true;
    Release(Clock::time_point::max());
  }
  wake_reaper_.notify_one();
  if (reaper_.joinable()) reaper_.join();
}

size_t Arena::mapped_bytes() {
  std::lock_guard lock(mutex_);
  return mapped_;
}

void Arena::AfterFork(bool in_child) {
  if (in_child) {
    // Both refer to the parent's reaper, and destroying or signalling them could wait for it.
    new (&reaper_) std::thread;
    new (&wake_reaper_) std::condition_variable;
    reaping_ = false;
  }
  mutex_.unlock();
}

char* Arena::Allocate(size_t bytes) {
  bytes = RoundUp(bytes, kAlignment);
  std::lock_guard lock(mutex_);
  Blocks::iterator found;
  if (const auto fit = free_.lower_bound({bytes, nullptr}); fit != free_.end()) {
    found = blocks_.find(fit->second);
    free_.erase(fit);
  } else if (found = MapRegion(bytes); found == blocks_.end()) {
    Release(Clock::time_point::max());
    if (found = MapRegion(bytes); found == blocks_.end()) return nullptr;
  }
  auto& [address, block] = *found;
  if (block.size > bytes) {
    Block rest = block;
    rest.size -= bytes;
    blocks_.emplace_hint(std::next(found), address + bytes, rest);
    free_.emplace(rest.size, address + bytes);
  }
  block.size = bytes;
  block.free = false;
  return address;
}

void Arena::Free(char* address) {
  std::lock_guard lock(mutex_);
  auto found = blocks_.find(address);
  const auto joins = [&](Blocks::iterator other) {
    return other->second.free && other->second.region == found->second.region &&
           free_.erase({other->second.size, other->first});
  };
  if (std::next(found) != blocks_.end() && joins(std::next(found))) JoinWithNext(found);
  if (found != blocks_.begin() && joins(std::prev(found))) JoinWithNext(--found);

  Block& block = found->second;
  if (block.size == block.region_size && mapped_ > std::max(worth_keeping_, kSmallestRegion)) {
    unmapped_at_ = Clock::now();
    return UnmapRegion(found);
  }
  block.free = block.resident = true;
  block.freed_at = Clock::now();
  free_.emplace(block.size, found->first);
  if (!std::exchange(reaping_, true)) {
    if (!reaper_.joinable()) reaper_ = std::thread(&Arena::Reap, this);
    wake_reaper_.notify_one();
  }
}

void Arena::JoinWithNext(Blocks::iterator block) {
  const auto next = std::next(block);
  block->second.size += next->second.size;
  blocks_.erase(next);
}

Arena::Blocks::iterator Arena::MapRegion(size_t bytes) {
  // Linux promises more than it has, and kills the process that touches too much of it.
  if (static_cast<int64_t>(bytes) > AvailableMachineMemory()) return blocks_.end();
  const size_t size = std::max(RoundUp(bytes, kHugePage), SmallestRegion());
  void* mapping = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return blocks_.end();
  madvise(mapping, size, MADV_HUGEPAGE);
  mapped_ += size;
  if (Clock::now() - kRegretTimes * idle_time_ < unmapped_at_) {
    worth_keeping_ = std::max(worth_keeping_, mapped_);
  }
  char* region = static_cast<char*>(mapping);
  return blocks_.emplace(region, Block{size, region, size, /*free=*/true}).first;
}

void Arena::UnmapRegion(Blocks::iterator block) {
  munmap(block->first, block->second.size);
  mapped_ -= block->second.size;
  blocks_.erase(block);
}

bool Arena::Release(Clock::time_point time) {
  bool any_resident = false;
  for (auto entry = free_.begin(); entry != free_.end();) {
    const auto found = blocks_.find(entry->second);
    Block& block = found->second;
    if (block.freed_at >= time) {
      any_resident |= block.resident;
    } else if (block.size == block.region_size) {
      UnmapRegion(found);
      worth_keeping_ = std::min(worth_keeping_, mapped_);
      entry = free_.erase(entry);
      continue;
    } else if (std::exchange(block.resident, false)) {
      DiscardPages(found->first, block.size);
    }
    ++entry;
  }
  return any_resident;
}

// Sleeps without a timer whenever there is nothing to give back, so an idle process is idle.
void Arena::Reap() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    wake_reaper_.wait(lock, [this] { return reaping_ || stopping_; });
    wake_reaper_.wait_for(lock, idle_time_ / 2, [this] { return stopping_; });
    reaping_ = Release(Clock::now() - idle_time_);
  }
}

}  // namespace tenon
