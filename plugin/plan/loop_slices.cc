// PlannedLoop's part for slices at a counter, such as x[:, t], and for their gradients.

#include <algorithm>
#include <numeric>

#include "plugin/plan/planned_loop.h"

namespace tenon::plan {

std::optional<View> PlannedLoop::MovingView(const Op& op,
                                            const std::function<std::optional<View>(Op&)>& cut) {
  std::vector<View> views;
  for (const int64_t iteration :
       {int64_t{0}, std::min<int64_t>(1, iterations_ - 1), iterations_ - 1}) {
    Op one = InIteration(op, iteration);
    const std::optional<View> view = cut(one);
    if (!view ||
        (!views.empty() && (view->shape != views[0].shape || view->strides != views[0].strides)))
      return std::nullopt;
    views.push_back(*view);
  }
  const int64_t step = views[1].offset - views[0].offset;
  if (views[2].offset != views[0].offset + (iterations_ - 1) * step) return std::nullopt;
  return views[0].Insert(0, iterations_, step);
}

bool PlannedLoop::LowerSlice(Op& op, const Rule& rule) {
  if (!op.inputs[0].is_plain() || values_.Of(op.in(0)).scope == scope_ || !op.in(0).count() ||
      (op.node.op == "GatherV2" && op.in(1).rank())) {
    return false;
  }
  const std::optional<View> sequence = MovingView(op, [&](Op& one) {
    const bool is_view =
        lowering_.ApplyRule(one, rule) && one.outputs[0].view.value == op.in(0).value;
    return is_view ? std::optional(one.outputs[0].view) : std::nullopt;
  });
  return sequence && op.Return(Item(*sequence));
}

// The result is zero but for one index of one dimension. It is written as a choice by a mask, which
// is right wherever it is used; where it is only added up, BatchAccumulators does better.
bool PlannedLoop::LowerSliceGradient(Op& op) {
  const std::optional<Shape> shape =
      iterations_ > 1 && op.in(4).count() && !IsShortFloat(op.type(4)) ? op.Sizes(0) : std::nullopt;
  const std::optional<View> boxes = shape ? MovingView(op, BoxOfSliceGradient) : std::nullopt;
  if (!boxes) return false;
  values_.Of(op.in(4)).is_relied_on = true;
  const View whole = View::Dense(-1, *shape), box = boxes->At(0, 0);
  const int axis =
      std::mismatch(shape->begin(), shape->end(), box.shape.begin()).first - shape->begin();
  if (axis == whole.rank() || std::abs(boxes->strides[0]) != whole.strides[axis]) return false;
  const ListIndex index{box.offset / whole.strides[axis], boxes->strides[0] / whole.strides[axis]};
  if (!(box == whole.Slice(axis, index.first, 1))) return false;

  // One true among many false: each iteration looks at it from another distance.
  const int64_t size = (*shape)[axis];
  Shape one_hot(2 * size - 1);
  one_hot[size - 1] = 1;
  View masks{values_.Integers(DType::kBool, {2 * size - 1}, one_hot).value, *shape,
             Shape(shape->size()), size - 1 - index.first};
  masks.strides[axis] = 1;
  const View result =
      values_.Map("SelectV2", {Item(masks.Insert(0, iterations_, -index.step)),
                               values_.Reshape(op.in(4), box.shape).Broadcast(*shape),
                               values_.Zeros(op.type(4), *shape)});
  slice_gradients_[result.value] = {op.in(4), *shape, axis, index};
  return op.Return(result);
}

PlannedLoop::Later<View> PlannedLoop::SumOfSlices(const SliceGradient& gradient) {
  Later<View> slices = BatchItems(gradient.slice, gradient.index.step, /*uses=*/1);
  if (!slices) slices = Collect(gradient.slice, gradient.index.step);
  return [this, gradient, slices] {
    const auto& [slice, shape, axis, index] = gradient;
    Shape sizes = shape, order(shape.size());
    sizes.erase(sizes.begin() + axis);
    sizes.insert(sizes.begin(), iterations_);
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin(), order.begin() + 1, order.begin() + axis + 1);
    const View all =
        values_.Reshape(index.step < 0 ? slices().Reversed() : slices(), sizes).Permute(order);
    const int64_t begin = std::min(index.first, index.first + (iterations_ - 1) * index.step),
                  end = begin + iterations_;
    const View whole = View::Dense(-1, shape), zeros = values_.Zeros(values_.Of(slice).type, shape);
    return values_.Assemble(shape, {{zeros.Slice(axis, 0, begin), whole.Slice(axis, 0, begin)},
                                    {all, whole.Slice(axis, begin, iterations_)},
                                    {zeros.Slice(axis, end, shape[axis] - end),
                                     whole.Slice(axis, end, shape[axis] - end)}});
  };
}

}  // namespace tenon::plan
