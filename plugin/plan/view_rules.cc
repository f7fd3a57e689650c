// Ops that only change how a tensor is walked, and those that ask for its shape.

#include <algorithm>
#include <numeric>

#include "plugin/plan/rules.h"

namespace tenon::plan {
namespace {

bool Reshape(Op& op) {
  std::optional<Shape> shape = op.in(1).rank() == 1 ? op.Sizes(1) : std::nullopt;
  if (!shape) return false;
  if (const auto unknown = std::find(shape->begin(), shape->end(), -1); unknown != shape->end()) {
    *unknown = 1;
    if (!IsReasonable(*shape) || !ElementCount(*shape)) return false;
    *unknown = op.in(0).count() / ElementCount(*shape);
  }
  return IsReasonable(*shape) && ElementCount(*shape) == op.in(0).count() &&
         op.Return(op.values.Reshape(op.in(0), *shape));
}

bool ExpandDims(Op& op) {
  const std::optional<int> axis = op.Axis(1, op.in(0).rank() + 1);
  return axis && op.Return(op.in(0).Insert(*axis));
}

bool Squeeze(Op& op) {
  const Shape axes = op.node.Get<Shape>("squeeze_dims");
  View view = op.in(0);
  const int rank = view.rank();
  std::vector<bool> is_named(rank, axes.empty());
  for (const int64_t axis : axes) {
    if (axis < -rank || axis >= rank || view.shape[(axis + rank) % rank] != 1) return false;
    is_named[(axis + rank) % rank] = true;
  }
  for (int i = rank; i-- > 0;) {
    if (is_named[i] && view.shape[i] == 1) view = view.At(i, 0);
  }
  return op.Return(view);
}

bool EnsureShape(Op& op) {
  if (!op.node.attributes.count("shape")) return op.Return(op.in(0));
  const Shape wanted = op.node.Get<Shape>("shape"), &shape = op.in(0).shape;
  const auto fits = [](int64_t wanted, int64_t size) { return wanted < 0 || wanted == size; };
  return std::equal(wanted.begin(), wanted.end(), shape.begin(), shape.end(), fits) &&
         op.Return(op.in(0));
}

bool Transpose(Op& op) {
  const std::optional<Shape> order = op.in(1).rank() == 1 ? op.Sizes(1) : std::nullopt;
  Shape identity(op.in(0).rank());
  std::iota(identity.begin(), identity.end(), 0);
  return order &&
         std::is_permutation(order->begin(), order->end(), identity.begin(), identity.end()) &&
         op.Return(op.in(0).Permute(*order));
}

bool Reverse(Op& op) {
  const std::optional<Shape> axes = op.in(1).rank() == 1 ? op.Sizes(1) : std::nullopt;
  View view = op.in(0);
  const int rank = view.rank();
  if (!axes || !view.count()) return false;
  std::vector<bool> is_reversed(rank);
  for (int64_t axis : *axes) {
    if (axis < 0) axis += rank;
    if (axis < 0 || axis >= rank || is_reversed[axis]) return false;
    is_reversed[axis] = true;
    view = view.Slice(axis, view.shape[axis] - 1, view.shape[axis], -1);
  }
  return op.Return(view);
}

bool BroadcastTo(Op& op) {
  const std::optional<Shape> shape = op.in(1).rank() == 1 ? op.Sizes(1) : std::nullopt;
  Shape both = shape.value_or(Shape());
  return shape && IsReasonable(*shape) && BroadcastShapes(both, op.in(0).shape) && both == *shape &&
         op.Return(op.in(0).Broadcast(*shape));
}

bool Fill(Op& op) {
  const std::optional<Shape> shape = op.in(0).rank() == 1 ? op.Sizes(0) : std::nullopt;
  return shape && IsReasonable(*shape) && op.in(1).rank() == 0 &&
         op.Return(op.in(1).Broadcast(*shape));
}

// Each dimension is split in two, the copies and the original, and the first is broadcast.
bool Tile(Op& op) {
  View view = op.in(0);
  const int rank = view.rank();
  const std::optional<Shape> multiples = op.in(1).shape == Shape{rank} ? op.Sizes(1) : std::nullopt;
  if (!multiples) return false;
  Shape shape = view.shape;
  for (int i = rank; i-- > 0;) {
    view = view.Insert(i, (*multiples)[i]);
    if (!IsReasonable(view.shape)) return false;
    shape[i] *= (*multiples)[i];
  }
  return op.Return(op.values.Reshape(view, shape));
}

bool OnesLike(Op& op) {
  return op.Return(op.values.Scalar(1, op.computed_type(0)).Broadcast(op.in(0).shape));
}

bool ReturnIntegers(Op& op, const Shape& shape, const Shape& elements) {
  const DType type = op.node.output_types[0];
  const auto fits = [&](int64_t element) { return type == DType::kInt64 || element <= INT32_MAX; };
  return IsIndexType(type) && std::all_of(elements.begin(), elements.end(), fits) &&
         op.Return(op.values.Integers(type, shape, elements));
}

bool HasShapes(const Op& op) {
  return std::none_of(op.node.inputs.begin(), op.node.inputs.end(),
                      [](const ir::Edge& input) { return input.type() == DType::kVariant; });
}

bool Shapes(Op& op) {
  return HasShapes(op) &&
         std::all_of(op.inputs.begin(), op.inputs.end(), [&](const Operand& input) {
           return ReturnIntegers(op, {input.view.rank()}, input.view.shape);
         });
}

bool Size(Op& op) { return HasShapes(op) && ReturnIntegers(op, {}, {op.in(0).count()}); }
bool Rank(Op& op) { return HasShapes(op) && ReturnIntegers(op, {}, {op.in(0).rank()}); }

[[maybe_unused]] const bool kRegistered = RegisterRules({
    {"BroadcastTo", {BroadcastTo, Rule::kView}},
    {"EnsureShape", {EnsureShape, Rule::kView}},
    {"ExpandDims", {ExpandDims, Rule::kView}},
    {"Fill", {Fill, Rule::kView}},
    {"OnesLike", {OnesLike, Rule::kArithmetic}},
    {"Rank", {Rank, Rule::kShape}},
    {"Reshape", {Reshape, Rule::kView}},
    {"ReverseV2", {Reverse, Rule::kView}},
    {"Shape", {Shapes, Rule::kShape}},
    {"ShapeN", {Shapes, Rule::kShape}},
    {"Size", {Size, Rule::kShape}},
    {"Squeeze", {Squeeze, Rule::kView}},
    {"Tile", {Tile, Rule::kView}},
    {"Transpose", {Transpose, Rule::kView, true}},
});

}  // namespace
}  // namespace tenon::plan
