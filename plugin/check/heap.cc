#include "plugin/check/heap.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "plugin/check/poison.h"

namespace tenon::check {
namespace {

// A freed block is reused once either this many others, or this many bytes, were freed after it.
constexpr uint64_t kQuarantineBlocks = 256;
constexpr uint64_t kQuarantineBytes = 128 << 20;
// Freed blocks keep their pages, since faulting them in again would cost more than every check.
constexpr size_t kMostBytesWaiting = size_t{1} << 30;
constexpr size_t kUnguardedMarks = 64;
constexpr int kReadWrite = PROT_READ | PROT_WRITE;

const size_t kPage = sysconf(_SC_PAGESIZE);
const size_t kGuard = 2 * kPage;

size_t RoundUp(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

char ByteOf(uint16_t mark, const char* address) {
  return static_cast<char>(mark >> reinterpret_cast<uintptr_t>(address) % 2 * 8);
}

void Fill(char* from, const char* to, uint16_t mark) {
  for (; from < to; ++from) *from = ByteOf(mark, from);
}

bool IsFilled(const char* from, const char* to, uint16_t mark) {
  const ptrdiff_t bytes = to - from;
  return (bytes < 1 || from[0] == ByteOf(mark, from)) &&
         (bytes < 2 ||
          (from[1] == ByteOf(mark, from + 1) && !std::memcmp(from, from + 2, bytes - 2)));
}

}  // namespace

void Heap::Entry::WriteMarks() const {
  Fill(first_mark, block.data, marks.before);
  Fill(block.data + block.bytes, marks_end, marks.after);
}

Heap::~Heap() {
  for (auto& [start, entry] : entries_) {
    entry.inner ? void(munmap(start, entry.end - start)) : std::free(start);
  }
}

char* Heap::Allocate(size_t bytes, size_t alignment, std::string label, uint64_t owner) {
  const size_t padded = RoundUp(std::max<size_t>(bytes, 1), alignment);
  Entry entry{{nullptr, bytes, std::move(label), owner}, nullptr, RoundUp(padded, kPage)};
  std::unique_lock lock(mutex_);
  char* start = Reuse(entry.inner);
  if (start || (start = Map(entry.inner))) {
    entry.first_mark = start + kGuard;
    entry.marks_end = entry.first_mark + entry.inner;
    entry.end = entry.marks_end + kGuard;
    entry.block.data = entry.marks_end - padded;
  } else {
    const size_t before = RoundUp(kUnguardedMarks, alignment);
    const size_t size = before + padded + kUnguardedMarks;
    void* memory;
    if (posix_memalign(&memory, std::max(alignment, sizeof memory), size)) return nullptr;
    entry.first_mark = start = static_cast<char*>(memory);
    entry.end = entry.marks_end = start + size;
    entry.block.data = start + before;
    entry.inner = 0;
    ++unguarded_;
  }
  // It varies, or a loop that copies one element too many would write the very mark. As a float
  // it is tiny, so that adding to it changes it.
  const auto mark = static_cast<uint16_t>(0x101 * (0x81 + allocations_++ % 37));
  entry.marks = {mark, mark};
  entry.WriteMarks();
  char* const data = entry.block.data;
  entries_.insert_or_assign(start, std::move(entry));
  lock.unlock();
  Poison(data, bytes);
  return data;
}

char* Heap::Reuse(size_t inner) {
  const auto oldest = freed_by_size_.lower_bound({inner, 0});
  if (oldest == freed_by_size_.end() || oldest->first.first != inner) return nullptr;
  char* const start = oldest->second;
  const Entry& entry = entries_.at(start);
  const bool rested = frees_ - entry.freed_as >= kQuarantineBlocks ||
                      bytes_ever_freed_ - entry.freed_bytes_before >= kQuarantineBytes;
  if (!rested || opened_.count(start) || mprotect(start + kGuard, inner, kReadWrite))
    return nullptr;
  Unlist(entry);
  return start;
}

char* Heap::Map(size_t inner) {
  if (mapped_ >= most_mapped_ && !freed_by_age_.empty()) UnmapOldest();
  if (mapped_ >= most_mapped_) return nullptr;
  void* start = mmap(nullptr, inner + 2 * kGuard, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  if (mprotect(static_cast<char*>(start) + kGuard, inner, kReadWrite)) {
    munmap(start, inner + 2 * kGuard);
    return nullptr;
  }
  ++mapped_;
  return static_cast<char*>(start);
}

void Heap::Unlist(const Entry& entry) {
  freed_by_age_.erase(entry.freed_as);
  freed_by_size_.erase({entry.inner, entry.freed_as});
  bytes_waiting_ -= entry.inner;
}

void Heap::UnmapOldest() {
  const auto oldest = entries_.find(freed_by_age_.begin()->second);
  Unlist(oldest->second);
  munmap(oldest->first, oldest->second.end - oldest->first);
  opened_.erase(oldest->first);
  entries_.erase(oldest);
  --mapped_;
}

void Heap::Free(const void* data) {
  std::lock_guard lock(mutex_);
  const auto found = Lookup(data);
  if (found == entries_.end() || found->second.block.freed) return;
  auto& [start, entry] = *found;
  if (!entry.inner) {
    Poison(entry.block.data, entry.block.bytes);
    std::free(start);
    entries_.erase(found);
    return;
  }
  mprotect(start, entry.end - start, PROT_NONE);
  entry.block.freed = true;
  entry.freed_as = ++frees_;
  entry.freed_bytes_before = bytes_ever_freed_ += entry.inner;
  freed_by_age_[entry.freed_as] = freed_by_size_[{entry.inner, entry.freed_as}] = start;
  bytes_waiting_ += entry.inner;
  while (bytes_waiting_ > kMostBytesWaiting) UnmapOldest();
}

Heap::Entries::iterator Heap::Lookup(const void* address) {
  char* const at = static_cast<char*>(const_cast<void*>(address));
  auto found = entries_.upper_bound(at);
  return found != entries_.begin() && at < (--found)->second.end ? found : entries_.end();
}

std::optional<Block> Heap::Find(const void* address) {
  std::lock_guard lock(mutex_);
  const auto found = Lookup(address);
  return found == entries_.end() ? std::nullopt : std::optional(found->second.block);
}

std::optional<ptrdiff_t> Heap::TakeDamage(const void* data) {
  std::lock_guard lock(mutex_);
  const auto found = Lookup(data);
  if (found == entries_.end() || found->second.block.freed) return std::nullopt;
  const Entry& entry = found->second;
  char* const begin = entry.block.data;
  char* const end = begin + entry.block.bytes;
  const auto [before, after] = entry.marks;
  if (IsFilled(entry.first_mark, begin, before) && IsFilled(end, entry.marks_end, after))
    return std::nullopt;
  const char* at = end;
  while (at < entry.marks_end && *at == ByteOf(after, at)) ++at;
  if (at == entry.marks_end) {
    for (at = begin - 1; at > entry.first_mark && *at == ByteOf(before, at);) --at;
  }
  entry.WriteMarks();
  return at - begin;
}

void Heap::SetMarks(const void* data, Marks marks) {
  std::lock_guard lock(mutex_);
  const auto found = Lookup(data);
  if (found == entries_.end() || found->second.block.freed) return;
  found->second.marks = marks;
  found->second.WriteMarks();
}

bool Heap::Open(const void* address) {
  std::lock_guard lock(mutex_);
  const auto found = Lookup(address);
  if (found == entries_.end() || !found->second.inner) return false;
  char* const from = found->first + kPage;
  char* const to = found->second.end - kPage;
  if (address < from || address >= to || mprotect(from, to - from, kReadWrite)) return false;
  opened_.insert(found->first);
  return true;
}

void Heap::CloseOpened() {
  std::lock_guard lock(mutex_);
  for (char* start : std::exchange(opened_, {})) {
    const Entry& entry = entries_.at(start);
    mprotect(start, entry.block.freed ? kGuard + entry.inner : kGuard, PROT_NONE);
    mprotect(entry.marks_end, kGuard, PROT_NONE);
  }
}

size_t Heap::unguarded_blocks() const {
  std::lock_guard lock(mutex_);
  return unguarded_;
}

}  // namespace tenon::check
