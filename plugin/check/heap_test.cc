#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include "plugin/check/heap.h"

#include <unistd.h>

#include <cstring>
#include <set>

#include "doctest/doctest.h"
#include "plugin/check/poison.h"

namespace tenon::check {
namespace {

// The kernel answers with an error where the process would get a signal.
bool IsReadable(const char* address) {
  int ends[2];
  REQUIRE(pipe(ends) == 0);
  const bool readable = write(ends[1], address, 1) == 1;
  close(ends[0]);
  close(ends[1]);
  return readable;
}

TEST_CASE("each byte beside a block is a mark or a guard") {
  for (const size_t most_mapped : {0, 100}) {
    Heap heap(most_mapped);
    for (const ptrdiff_t bytes : {1, 60, 64, 4095, 4096, 65536, 100001}) {
      char* data = heap.Allocate(bytes, 64, "", 0);
      CHECK(reinterpret_cast<uintptr_t>(data) % 64 == 0);
      std::memset(data, 0, bytes);
      CHECK(!heap.TakeDamage(data));
      CHECK(IsReadable(data + (bytes + 63) / 64 * 64) == !most_mapped);
      for (const ptrdiff_t offset : {ptrdiff_t{-1}, bytes}) {
        if (!IsReadable(data + offset)) continue;
        data[offset] = 0;
        CHECK(heap.TakeDamage(data) == offset);
        CHECK(!heap.TakeDamage(data));
      }
    }
    CHECK(heap.unguarded_blocks() == (most_mapped ? 0 : 7));
  }
}

TEST_CASE("a freed block is shut until it has waited") {
  Heap heap(1000);
  char* first = heap.Allocate(100, 64, "first", 7);
  heap.Free(first);
  CHECK(heap.Find(first + 5)->freed);
  CHECK(heap.Open(first));
  CHECK(IsReadable(first));
  heap.CloseOpened();
  std::set<char*> seen;
  for (int i = 0; i < 2000; ++i) {
    if (i == 200) CHECK(!IsReadable(first));
    heap.Free(*seen.insert(heap.Allocate(100, 64, "", 0)).first);
  }
  CHECK(seen.size() < 300);
}

TEST_CASE("freed blocks give their mappings to new ones") {
  Heap heap(2);
  for (size_t pages = 1; pages < 20; ++pages) heap.Free(heap.Allocate(pages << 16, 64, "", 0));
  CHECK(heap.unguarded_blocks() == 0);
}

TEST_CASE("the outer guard never opens") {
  Heap heap(1);
  const size_t page = sysconf(_SC_PAGESIZE);
  char* end = heap.Allocate(64, 64, "", 0) + 64;
  CHECK(heap.Open(end));
  CHECK(IsReadable(end + page - 1));
  CHECK(!heap.Open(end + page));
  heap.CloseOpened();
  CHECK(!IsReadable(end));
  CHECK(IsReadable(end - 1));
}

TEST_CASE("one unwritten element is found") {
  for (const size_t size : {1, 2, 4, 8, 16}) {
    const Values values = size == 1 ? Values::kBools : Values::kFloats;
    alignas(8) char data[16 * 7];
    Poison(data, size * 7);
    std::memset(data, 0, size * 5);
    std::memset(data + size * 6, 0, size);
    CHECK(FindPoison(data, size * 7, size, values) == 5);
    ClearPoison(data, size * 7, size, values);
    CHECK(!FindPoison(data, size * 7, size, values));
  }
}

TEST_CASE("a byte that equals the pattern by chance is not found") {
  alignas(8) char data[8];
  Poison(data, sizeof data);
  data[0] = data[4] = 0;
  CHECK(!FindPoison(data, sizeof data, 1, Values::kIntegers));
}

}  // namespace
}  // namespace tenon::check
