// SpaceToBatchND and BatchToSpaceND, between which a dilated convolution arrives as a plain one,
// and the pixel shuffles SpaceToDepth and DepthToSpace.

#include <algorithm>

#include "plugin/plan/dilations.h"
#include "plugin/plan/rules.h"

namespace tenon::plan {
namespace {

struct Blocks {
  static std::optional<Blocks> Of(const Op& op) {
    const int64_t count = op.in(1).count();
    if (op.in(1).rank() != 1 || count < 1 || count > 3 || count >= op.in(0).rank() ||
        op.in(2).shape != Shape{count, 2}) {
      return std::nullopt;
    }
    const std::optional<Shape> sizes = op.Sizes(1), margins = op.Sizes(2);
    const auto within = [](const std::optional<Shape>& numbers, int64_t least) {
      return numbers && std::all_of(numbers->begin(), numbers->end(), [&](int64_t number) {
               return number >= least && number < 1 << 16;
             });
    };
    return within(sizes, 1) && within(margins, 0) ? std::optional(Blocks{*sizes, *margins})
                                                  : std::nullopt;
  }

  // Leads from [batch, blocks, place, blocks, place, ..., rest] to [places..., batch, blocks...,
  // rest].
  Shape Order() const {
    Shape places, others = {0};
    for (size_t i = 0; i < sizes.size(); ++i) {
      others.push_back(2 * i + 1);
      places.push_back(2 * i + 2);
    }
    others.push_back(2 * sizes.size() + 1);
    places.insert(places.end(), others.begin(), others.end());
    return places;
  }

  Shape sizes, margins;
};

bool SpaceToBatch(Op& op) {
  const std::optional<Blocks> blocks = Blocks::Of(op);
  if (!blocks) return false;
  Shape padded = op.in(0).shape, corner(padded.size()), cut = {padded[0]}, shape = padded;
  for (size_t i = 0; i < blocks->sizes.size(); ++i) {
    const int64_t size = blocks->sizes[i];
    corner[i + 1] = blocks->margins[2 * i];
    padded[i + 1] += corner[i + 1] + blocks->margins[2 * i + 1];
    if (padded[i + 1] % size || !IsReasonable(padded)) return false;
    shape[0] *= size;
    shape[i + 1] = padded[i + 1] / size;
    cut.insert(cut.end(), {shape[i + 1], size});
  }
  cut.push_back(ElementCount(padded) / ElementCount(cut));
  const View whole = Surround(op.values, op.in(0), corner, padded, op.values.Zeros(op.type(0), {}));
  return op.Return(
      op.values.Reshape(op.values.Reshape(whole, cut).Permute(blocks->Order()), shape));
}

bool BatchToSpace(Op& op) {
  const std::optional<Blocks> blocks = Blocks::Of(op);
  Shape shape = op.in(0).shape;
  if (!blocks || shape[0] % ElementCount(blocks->sizes)) return false;
  shape[0] /= ElementCount(blocks->sizes);
  Shape cut = blocks->sizes;
  cut.insert(cut.end(), shape.begin(), shape.begin() + 1 + blocks->sizes.size());
  cut.push_back(op.in(0).count() / ElementCount(cut));
  for (size_t i = 0; i < blocks->sizes.size(); ++i) {
    shape[i + 1] *= blocks->sizes[i];
    if (blocks->margins[2 * i] + blocks->margins[2 * i + 1] >= shape[i + 1]) return false;
  }
  if (const std::optional<View> dilated =
          DilatedDepthwise(op.values, op.in(0), blocks->sizes, blocks->margins))
    return op.Return(*dilated);
  const std::optional<View> uncopied = BeforeCopy(op.values, op.in(0)).Reshape(cut);
  const View phases = uncopied ? *uncopied : op.values.Reshape(op.in(0), cut);
  View view = op.values.Reshape(phases.Permute(Inverse(blocks->Order())), shape);
  for (size_t i = 0; i < blocks->sizes.size(); ++i) {
    const int64_t before = blocks->margins[2 * i];
    view = view.Slice(i + 1, before, shape[i + 1] - before - blocks->margins[2 * i + 1]);
  }
  return op.Return(view);
}

// The side of a pixel shuffle's blocks, or 0.
int64_t BlockSide(const Op& op) {
  const int64_t side = op.Int("block_size");
  const bool is_usual = op.in(0).rank() == 4 && op.node.Get<std::string>("data_format") == "NHWC";
  return is_usual && side > 1 && side < 1 << 16 ? side : 0;
}

// Swaps the third and the fourth of the dimensions that the input is cut into.
bool Shuffle(Op& op, const Shape& cut, const Shape& shape) {
  return op.Return(
      op.values.Reshape(op.values.Reshape(op.in(0), cut).Permute({0, 1, 3, 2, 4}), shape));
}

bool DepthToSpace(Op& op) {
  const Shape& s = op.in(0).shape;
  const int64_t side = BlockSide(op);
  return side && s[3] % (side * side) == 0 &&
         Shuffle(op, {s[0], s[1], s[2], side, s[3] / side},
                 {s[0], s[1] * side, s[2] * side, s[3] / side / side});
}

bool SpaceToDepth(Op& op) {
  const Shape& s = op.in(0).shape;
  const int64_t side = BlockSide(op);
  return side && s[1] % side == 0 && s[2] % side == 0 &&
         Shuffle(op, {s[0], s[1] / side, side, s[2] / side, side * s[3]},
                 {s[0], s[1] / side, s[2] / side, side * side * s[3]});
}

[[maybe_unused]] const bool kRegistered = RegisterRules({
    {"BatchToSpaceND", {BatchToSpace, Rule::kArithmetic, true}},
    {"DepthToSpace", {DepthToSpace, Rule::kArithmetic}},
    {"SpaceToBatchND", {SpaceToBatch, Rule::kArithmetic, true}},
    {"SpaceToDepth", {SpaceToDepth, Rule::kArithmetic}},
});

}  // namespace
}  // namespace tenon::plan
