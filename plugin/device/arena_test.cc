#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include "plugin/device/arena.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <random>
#include <vector>

#include "doctest/doctest.h"
#include "plugin/device/machine_memory.h"

namespace tenon {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMebibyte = 1 << 20;
constexpr auto kNever = 1h;

template <typename Condition>
bool Eventually(Condition condition) {
  const auto deadline = Arena::Clock::now() + 30s;
  while (!condition() && Arena::Clock::now() < deadline) std::this_thread::sleep_for(2ms);
  return condition();
}

bool Resident(char* address) {
  const uintptr_t page = sysconf(_SC_PAGESIZE);
  unsigned char flag = 0;
  void* start = address - reinterpret_cast<uintptr_t>(address) % page;
  return mincore(start, page, &flag) == 0 && (flag & 1);
}

TEST_CASE("freed neighbours join, in any order") {
  Arena arena(kNever);
  int order[] = {0, 1, 2};
  do {
    char* blocks[3];
    for (char*& block : blocks) block = arena.Allocate(kMebibyte);
    char* fence = arena.Allocate(1);
    for (int index : order) arena.Free(blocks[index]);
    char* whole = arena.Allocate(3 * kMebibyte);
    CHECK(whole == blocks[0]);
    arena.Free(whole);
    arena.Free(fence);
  } while (std::next_permutation(order, order + 3));
}

TEST_CASE("the smallest hole that fits is taken") {
  Arena arena(kNever);
  std::vector<char*> blocks;
  for (size_t size : {4, 1, 2, 1}) blocks.push_back(arena.Allocate(size * kMebibyte));
  arena.Free(blocks[0]);
  arena.Free(blocks[2]);
  CHECK(arena.Allocate(kMebibyte + 1) == blocks[2]);
  for (int index : {1, 2, 3}) arena.Free(blocks[index]);
}

TEST_CASE("a large region goes back at once, unless it was needed again") {
  Arena arena(kNever);
  arena.Free(arena.Allocate(100 * kMebibyte));
  CHECK(arena.mapped_bytes() == 0);
  arena.Free(arena.Allocate(100 * kMebibyte));
  CHECK(arena.mapped_bytes() == 100 * kMebibyte);
}

TEST_CASE("idle memory goes back, and what is in use beside it stays") {
  Arena arena(10ms);
  char* kept = arena.Allocate(kMebibyte + 256);
  char* freed = arena.Allocate(8 * kMebibyte);
  std::memset(kept, 1, kMebibyte + 256);
  std::memset(freed, 2, 8 * kMebibyte);
  REQUIRE(Resident(freed + 4 * kMebibyte));
  arena.Free(freed);
  CHECK(Eventually([&] { return !Resident(freed + 4 * kMebibyte); }));
  CHECK(std::count(kept, kept + kMebibyte + 256, 1) == kMebibyte + 256);
  arena.Free(kept);
  CHECK(Eventually([&] { return arena.mapped_bytes() == 0; }));
}

TEST_CASE("more than the machine has is refused, and the arena goes on") {
  Arena arena(kNever);
  CHECK(arena.Allocate(2 * (TotalMachineMemory() + TotalSwap())) == nullptr);
  char* block = arena.Allocate(1);
  REQUIRE(block != nullptr);
  arena.Free(block);
}

TEST_CASE("blocks of eight threads are aligned and never overlap, while the reaper runs") {
  Arena arena(1ms);
  std::atomic<int> faults = 0;
  std::vector<std::thread> threads;
  for (char mark = 1; mark <= 8; ++mark) {
    threads.emplace_back([&, mark] {
      std::mt19937 random(mark);
      std::pair<char*, ptrdiff_t> held[4] = {};
      const auto release = [&](char* block, ptrdiff_t size) {
        faults += std::count(block, block + size, mark) != size;
        if (block) arena.Free(block);
      };
      for (int round = 0; round < 300; ++round) {
        auto& [block, size] = held[random() % 4];
        release(block, size);
        size = 1 + random() % 40000;
        block = arena.Allocate(size);
        faults += reinterpret_cast<uintptr_t>(block) % Arena::kAlignment != 0;
        std::memset(block, mark, size);
      }
      for (auto [block, size] : held) release(block, size);
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(faults == 0);
  CHECK(Eventually([&] { return arena.mapped_bytes() == 0; }));
}

// ThreadSanitizer does not let the child of a threaded process start a thread.
TEST_CASE("a forked child gives its memory back too" *
          doctest::skip(__has_feature(thread_sanitizer))) {
  Arena arena(10ms);
  arena.Free(arena.Allocate(kMebibyte));
  REQUIRE(Eventually([&] { return arena.mapped_bytes() == 0; }));
  arena.BeforeFork();
  const pid_t child = fork();
  arena.AfterFork(child == 0);
  if (child == 0) {
    arena.Free(arena.Allocate(kMebibyte));
    _exit(Eventually([&] { return arena.mapped_bytes() == 0; }) ? 0 : 1);
  }
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
}

}  // namespace
}  // namespace tenon
