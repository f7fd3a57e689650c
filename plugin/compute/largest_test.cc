#include "plugin/compute/largest.h"

#include <algorithm>
#include <numeric>

#include "plugin/compute/testing.h"

namespace tenon::testing {
namespace {

TEST_CASE("the largest elements are those of a stable sort, unless one is NaN") {
  OnEveryIsa([](const Workers&, Random& random) {
    for (int round = 0; round < 60; ++round) {
      const int64_t columns = 1 + round * round / 4, count = random.Between(1, columns);
      std::vector<float> row = random.Floats(columns);
      for (float& value : row) value = std::round(value * 20);
      std::vector<int32_t> sorted(columns), found(count);
      std::iota(sorted.begin(), sorted.end(), 0);
      std::stable_sort(sorted.begin(), sorted.end(), [&](int a, int b) { return row[a] > row[b]; });
      sorted.resize(count);
      CHECK(FindLargest(row.data(), columns) == sorted[0]);
      REQUIRE(FindLargest(row.data(), columns, count, found.data()));
      CHECK(found == sorted);

      row[random.Between(0, columns - 1)] = kNaN;
      CHECK(FindLargest(row.data(), columns) == -1);
      CHECK_FALSE(FindLargest(row.data(), columns, count, found.data()));
    }
  });
}

}  // namespace
}  // namespace tenon::testing
