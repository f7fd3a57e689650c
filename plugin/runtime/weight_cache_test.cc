#include "plugin/runtime/weight_cache.h"

#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

#include <optional>
#include <thread>
#include <vector>

#include "plugin/device/machine_memory.h"
#include "plugin/runtime/dlpack.h"

namespace tenon {
namespace {

constexpr int64_t kFloats = 1024, kBytes = kFloats * sizeof(float), kAmple = int64_t{1} << 40;

// A tensor whose packed form is a copy of its first value.
struct Weights {
  Weights() {
    SetAvailableMemoryForTest([] { return kAmple; });
  }

  // Returns the packed value, or nothing if the cache declined.
  std::optional<float> Read(WeightSlot& slot, int64_t budget = kAmple) {
    const auto make = [this] {
      ++packings;
      const auto free = [](void*, float* data) { delete[] data; };
      return Scratch(new float[1]{values[0]}, {free});
    };
    const auto packed =
        slot.Get({{values.data(), kBytes}, [this] { return holder; }}, {"", kFloats, make}, budget);
    return packed ? std::optional(packed[0]) : std::nullopt;
  }
  bool is_held() const { return holder.use_count() > 1; }

  std::vector<float> values = std::vector<float>(kFloats, 1);
  std::shared_ptr<void> holder = std::make_shared<int>();
  std::atomic<int> packings{0};
};

TEST_CASE_FIXTURE(Weights, "kernels share an entry, which goes with the last of them") {
  {
    WeightSlot first;
    {
      WeightSlot second;
      for (WeightSlot* slot : {&second, &first, &second}) CHECK(Read(*slot) == 1);
    }
    CHECK(Read(first) == 1);
    CHECK(packings == 1);
  }
  CHECK(!is_held());
}

TEST_CASE_FIXTURE(Weights, "a write to any part of the source drops the entry, and no other does") {
  WeightSlot slot;
  Read(slot);
  ForgetWeights({values.data() + kFloats, 4});
  CHECK(is_held());
  values[0] = 2;
  ForgetWeights({&values.back(), 4});
  CHECK(!is_held());
  CHECK(Read(slot) == 2);
}

TEST_CASE_FIXTURE(Weights, "an exported tensor is not cached until its consumer lets go") {
  WeightSlot slot;
  Read(slot);
  int64_t shape[] = {2, kFloats / 2};
  bool deleted = false;
  const auto deleter = [](ManagedTensor* tensor) { *static_cast<bool*>(tensor->manager) = true; };
  ManagedTensor tensor{values.data(), 1, 0, 2, 2, 32, 1, shape, nullptr, 0, &deleted, deleter};
  WatchExport(&tensor);
  values[0] = 2;
  CHECK(!Read(slot));
  tensor.deleter(&tensor);
  CHECK(deleted);
  CHECK(Read(slot) == 2);
}

TEST_CASE_FIXTURE(Weights, "the cache keeps to its budget, and gives way when memory runs short") {
  WeightSlot slot;
  CHECK(!Read(slot, kBytes - 1));
  CHECK(Read(slot, kBytes) == 1);
  SetAvailableMemoryForTest([] { return kBytes / 8; });
  CHECK(!Read(slot));
  CHECK(!is_held());
}

TEST_CASE_FIXTURE(Weights,
                  "what saves little is kept only while it is a small part of the process") {
  const auto keeps = [&](int64_t bytes, bool saves_little) {
    const auto make = [] { return Scratch(new float[1], {[](void*, float* f) { delete[] f; }}); };
    WeightSlot slot;
    const auto get = [&] {
      return slot.Get({{values.data(), kBytes}, [this] { return holder; }},
                      {"", bytes / 4, make, saves_little}, kAmple) != nullptr;
    };
    CHECK(get() == !saves_little);
    return get();
  };
  CHECK(keeps(ResidentMemory() / 8, true));
  CHECK(!keeps(ResidentMemory() / 2, true));
  CHECK(keeps(ResidentMemory() / 2, false));
}

TEST_CASE_FIXTURE(Weights, "threads may read and drop at once") {
  std::vector<std::thread> threads;
  std::atomic<int> wrong{0};
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      for (int round = 0; round < 200; ++round) {
        WeightSlot slot;
        wrong += Read(slot).value_or(1) != 1;
        if (round % 3 == 0) ForgetAllWeights();
        wrong += Read(slot).value_or(1) != 1;
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(wrong == 0);
  CHECK(!is_held());
}

}  // namespace
}  // namespace tenon
