#include "plugin/plan/view.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "doctest/doctest.h"

namespace tenon::plan {
namespace {

Shape Offsets(const View& view) {
  Shape offsets(view.count(), view.offset);
  for (int64_t i = 0; i < view.count(); ++i) {
    for (int64_t axis = view.rank(), rest = i; axis-- > 0; rest /= view.shape[axis])
      offsets[i] += rest % view.shape[axis] * view.strides[axis];
  }
  return offsets;
}

TEST_CASE("a reshaped view visits the same elements in the same order") {
  std::mt19937 random(1);
  int strided = 0, refused = 0;
  for (int round = 0; round < 3000; ++round) {
    Shape shape(1 + random() % 4), order(shape.size());
    for (int64_t& size : shape) size = 1 + random() % 6;
    std::iota(order.begin(), order.end(), 0);
    if (random() % 3 == 0) std::shuffle(order.begin(), order.end(), random);
    View view = View::Dense(0, shape).Permute(order);
    const int axis = random() % view.rank();
    if (random() % 2)
      view = view.Slice(axis, view.shape[axis] - 1, (view.shape[axis] + 1) / 2,
                        random() % 2 ? -1 : -2);
    if (random() % 3 == 0) view = view.Insert(axis, 1 + random() % 3);
    Shape wanted;
    for (int64_t left = view.count(); left > 1;) {
      const int64_t size = 1 + random() % left;
      if (left % size == 0) left /= wanted.emplace_back(size);
    }
    const std::optional<View> reshaped = view.Reshape(wanted);
    if (reshaped) REQUIRE(Offsets(*reshaped) == Offsets(view));
    strided += reshaped && !view.is_dense();
    refused += !reshaped;
  }
  CHECK(strided > 300);
  CHECK(refused > 300);
}

}  // namespace
}  // namespace tenon::plan
