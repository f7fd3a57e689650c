// An allocator that notices misuse. A block is a mapping of its own:
//
//   | guard pages | marks | data | marks, up to the alignment | guard pages |
//
// New data is poisoned. A freed block is made inaccessible, and waits a while before its reuse.

#ifndef TENON_PLUGIN_CHECK_HEAP_H_
#define TENON_PLUGIN_CHECK_HEAP_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <utility>

namespace tenon::check {

struct Block {
  char* data;
  size_t bytes;
  std::string label;
  uint64_t owner;
  bool freed = false;
};

// What fills the memory on each side of a block's data, over and over.
struct Marks {
  uint16_t before, after;
};

// Thread-safe.
class Heap {
 public:
  // The kernel limits a process's mappings. Blocks beyond `most_mapped` have marks but no guards.
  explicit Heap(size_t most_mapped) : most_mapped_(most_mapped) {}
  ~Heap();

  // `alignment` is a power of two from 4 to the page size. Returns null if memory is out.
  char* Allocate(size_t bytes, size_t alignment, std::string label, uint64_t owner);
  void Free(const void* data);

  // Returns the block whose data, marks or guards hold `address`.
  std::optional<Block> Find(const void* address);
  // Returns the offset, from the data, of the changed mark nearest to it, and restores the marks.
  std::optional<ptrdiff_t> TakeDamage(const void* data);
  void SetMarks(const void* data, Marks marks);

  // Lets a faulting access go on, if it is to a freed block or within a page of a live one. The
  // outer guard stays shut, so that a runaway loop cannot reach other memory.
  bool Open(const void* address);
  void CloseOpened();

  size_t unguarded_blocks() const;
  std::mutex& mutex_for_fork() { return mutex_; }

 private:
  struct Entry {
    void WriteMarks() const;

    Block block;
    char* end;
    size_t inner;  // The bytes between the guards, or 0 if it has none.
    char *first_mark, *marks_end;
    Marks marks;
    uint64_t freed_as = 0, freed_bytes_before = 0;
  };
  using Entries = std::map<char*, Entry>;  // By the start of the mapping.

  Entries::iterator Lookup(const void* address);
  char* Reuse(size_t inner);
  char* Map(size_t inner);
  void UnmapOldest();
  void Unlist(const Entry& entry);

  const size_t most_mapped_;
  mutable std::mutex mutex_;
  Entries entries_;
  std::map<uint64_t, char*> freed_by_age_;
  std::map<std::pair<size_t, uint64_t>, char*> freed_by_size_;
  std::set<char*> opened_;
  uint64_t allocations_ = 0, frees_ = 0, bytes_ever_freed_ = 0;
  size_t mapped_ = 0, bytes_waiting_ = 0, unguarded_ = 0;
};

}  // namespace tenon::check

#endif  // TENON_PLUGIN_CHECK_HEAP_H_
