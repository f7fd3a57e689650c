#include "plugin/plan/memory.h"

#include <random>

#include "doctest/doctest.h"
#include "plugin/plan/order.h"

namespace tenon::plan {
namespace {

TEST_CASE("live blocks never overlap, and freed ones are used again") {
  int64_t unit = 1;
  SUBCASE("small") {}
  SUBCASE("large, of a few sizes") { unit = OffsetAllocator::kSharedOut / 200; }
  std::mt19937 random(1);
  OffsetAllocator allocator;
  std::vector<std::pair<int64_t, int64_t>> live;
  for (int round = 0; round < 5000; ++round) {
    if (live.size() > random() % 20) {
      std::swap(live[random() % live.size()], live.back());
      allocator.Free(live.back().first, live.back().second);
      live.pop_back();
      continue;
    }
    const int64_t bytes = unit == 1 ? random() % 1000 : random() % 10 * 100 * unit;
    const int64_t offset = allocator.Allocate(bytes);
    REQUIRE((offset % Backend::kAlignment == 0 && offset + bytes <= allocator.size()));
    for (const auto& [start, size] : live)
      REQUIRE((offset >= start + size || start >= offset + bytes));
    live.emplace_back(offset, bytes);
  }
  CHECK(allocator.size() < 30000 * unit);
  for (const auto& [offset, bytes] : live) allocator.Free(offset, bytes);
  CHECK(allocator.Allocate(allocator.size()) == 0);
}

TEST_CASE("a large block takes the latest free place of its size, even inside a wider gap") {
  constexpr int64_t kSize = OffsetAllocator::kSharedOut;
  OffsetAllocator allocator;
  for (int i = 0; i < 5; ++i) allocator.Allocate(kSize);
  for (const int i : {0, 2, 4, 3}) allocator.Free(i * kSize, kSize);
  for (const int i : {3, 4, 2, 0, 5}) CHECK(allocator.Allocate(kSize) == i * kSize);
}

TEST_CASE("a side branch that frees memory does not wait for the chain that feeds it") {
  // Unit 2i is a link of the chain, and 2i + 1 a small gradient of it. The last needs all of those.
  constexpr int kLinks = 10;
  std::vector<Unit> units;
  Unit last{{}, {}, kLinks + 1};
  for (int i = 0; i < kLinks; ++i) {
    units.push_back({{}, i ? std::vector{2 * i - 2} : std::vector<int>(), i, {}, 1000});
    units.push_back({{}, {2 * i}, i + 1, {}, 10});
    last.needs.push_back(2 * i + 1);
  }
  units.push_back(last);
  int alive = 0, most = 0;
  for (const int unit : OrderUnits(units, {2 * kLinks})) {
    alive += unit % 2 ? -1 : 1;
    most = std::max(most, alive);
  }
  CHECK(most == 2);
}

}  // namespace
}  // namespace tenon::plan
