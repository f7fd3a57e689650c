#include "plugin/plan/translate.h"

#include "doctest/doctest.h"

namespace tenon::plan {
namespace {

// Value 1 is a dense copy of value 0, [batch, length, heads, size], with its heads moved forward.
const View kTransposed = View::Dense(0, {2, 5, 3, 4}).Permute({0, 2, 1, 3});
const std::vector<Level> kLevels = LevelsOf(View::Dense(1, kTransposed.shape), kTransposed);

TEST_CASE("a slice of a copy is that slice of what was copied") {
  std::optional<Cut> cut;
  const View slice = View::Dense(1, kTransposed.shape).Slice(2, 1, 2, 2);
  CHECK(Translate(slice, kLevels, kTransposed, cut) == kTransposed.Slice(2, 1, 2, 2));
  CHECK_FALSE(cut);
}

TEST_CASE("a dimension that spans two of the source asks for a cut") {
  std::optional<Cut> cut;
  CHECK_FALSE(Translate(View::Dense(1, {6, 5, 4}), kLevels, kTransposed, cut));
  REQUIRE(cut);
  CHECK(std::pair(cut->axis, cut->inner) == std::pair(0, int64_t{3}));
}

TEST_CASE("a window that straddles two rows has no translation") {
  std::optional<Cut> cut;
  CHECK_FALSE(Translate({1, {3}, {1}, 2}, kLevels, kTransposed, cut));
  CHECK_FALSE(cut);
}

}  // namespace
}  // namespace tenon::plan
