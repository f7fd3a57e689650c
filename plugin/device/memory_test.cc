#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include "plugin/device/memory.h"

#include <cstring>
#include <string>
#include <thread>
#include <vector>

#include "doctest/doctest.h"
#include "plugin/device/machine_memory.h"

namespace tenon {
namespace {

TEST_CASE("every size gets its alignment, and is counted as asked for") {
  Memory memory(std::nullopt);
  for (size_t bytes : {0, 1, 63, 32767, 32768, 1000001}) {
    for (size_t alignment : {1, 16, 64, 256, 4096}) {
      void* data = memory.Allocate(bytes, alignment);
      REQUIRE(data != nullptr);
      CHECK(reinterpret_cast<uintptr_t>(data) % alignment == 0);
      std::memset(data, 0xff, bytes);
      CHECK(memory.stats().in_use == bytes);
      memory.Free(data);
    }
  }
  memory.Free(nullptr);
  CHECK(memory.stats().in_use == 0);
  CHECK(memory.stats().allocations == 30);
  CHECK(memory.capacity() == TotalMachineMemory());
}

TEST_CASE("the peak lasts until it is reset") {
  Memory memory(std::nullopt);
  void* kept = memory.Allocate(100, 64);
  memory.Free(memory.Allocate(50000, 64));
  CHECK(memory.stats().peak == 50100);
  CHECK(memory.stats().largest == 50000);
  memory.ResetPeak();
  CHECK(memory.stats().peak == 100);
  memory.Free(kept);
}

TEST_CASE("the limit holds to the byte, for allocations and reservations together") {
  Memory memory(1000);
  REQUIRE(memory.Reserve(400));
  void* data = memory.Allocate(600, 64);
  REQUIRE(data != nullptr);
  CHECK(memory.Allocate(1, 64) == nullptr);
  CHECK_FALSE(memory.Reserve(1));
  memory.Free(data);
  memory.Unreserve(400);
  CHECK(memory.stats().in_use == 0);
  CHECK(memory.stats().peak == 1000);
  CHECK(memory.capacity() == 1000);
}

TEST_CASE("absurd sizes are refused and leave no mark") {
  Memory memory(std::nullopt);
  for (size_t bytes : {SIZE_MAX, SIZE_MAX - 64, size_t{1} << 63, size_t{1} << 46}) {
    CHECK(memory.Allocate(bytes, 64) == nullptr);
  }
  CHECK(memory.stats().in_use == 0);
  CHECK(memory.stats().peak == 0);
}

TEST_CASE("one thread's refusals do not make another's requests fail") {
  Memory memory(1000);
  std::atomic<int> wrong = 0;
  std::vector<std::thread> threads;
  for (size_t bytes : {250, 250, 250, 250, 1001, 1001}) {
    threads.emplace_back([&, bytes] {
      for (int round = 0; round < 50000; ++round) {
        void* data = memory.Allocate(bytes, 64);
        wrong += (data != nullptr) != (bytes == 250);
        memory.Free(data);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(wrong == 0);
  CHECK(memory.stats().peak <= 1000);
}

TEST_CASE("copies may overlap or be empty, and count only within a trace") {
  char text[] = "abcdef";
  Copy(trace::Direction::kOnDevice, text + 1, text, 4);
  CHECK(std::string(text) == "aabcdf");
  ++trace::open_traces;
  Copy(trace::Direction::kToHost, nullptr, nullptr, 0);
  Copy(trace::Direction::kToHost, text, "xyz", 3);
  --trace::open_traces;
  CHECK(trace::Totals() == "copy\tto_device\t0\ncopy\tto_host\t3\ncopy\ton_device\t0\n");
}

}  // namespace
}  // namespace tenon
