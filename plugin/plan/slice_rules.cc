// Ops that cut a tensor into views, and those that assemble one from parts.

#include <algorithm>
#include <numeric>

#include "plugin/plan/number_types.h"
#include "plugin/plan/patches.h"
#include "plugin/plan/rules.h"

namespace tenon::plan {
namespace {

using Parts = std::vector<Values::Part>;

bool Slice(Op& op) {
  View view = op.in(0);
  const Shape vector{view.rank()};
  if (op.in(1).shape != vector || op.in(2).shape != vector) return false;
  const std::optional<Shape> corner = op.Position(1), sizes = corner ? op.Sizes(2) : std::nullopt;
  for (int i = 0; sizes && i < view.rank(); ++i) {
    const int64_t begin = (*corner)[i];
    if (begin < 0 || begin > view.shape[i]) return false;
    const int64_t size = (*sizes)[i] == -1 ? view.shape[i] - begin : (*sizes)[i];
    if (size < 0 || size > view.shape[i] - begin) return false;
    view = view.Slice(i, begin, size);
  }
  return sizes && op.Return(view);
}

// Cuts `whole` as the op's inputs 1 to 3 and its masks say. `box` is the same cut, but with the
// dimensions of `whole`.
struct Cut {
  View view, box;
};

std::optional<Cut> CutStrided(const Op& op, const View& whole) {
  const Shape& vector = op.in(1).shape;
  if (vector.size() != 1 || vector[0] > 31 || op.in(2).shape != vector || op.in(3).shape != vector)
    return std::nullopt;
  const std::optional<Shape> begins = op.Position(1), ends = op.Position(2), steps = op.Position(3);
  const int64_t count = vector[0], ellipsis = op.Int("ellipsis_mask"),
                shrinks = op.Int("shrink_axis_mask");
  const int64_t new_axes = op.Int("new_axis_mask"), from_start = op.Int("begin_mask"),
                to_end = op.Int("end_mask");
  if (!begins || !ends || !steps || ellipsis & (ellipsis - 1) || ellipsis & new_axes ||
      (ellipsis | shrinks | new_axes) >> count) {
    return std::nullopt;
  }
  const int64_t unnamed = whole.rank() - (count - __builtin_popcountll(ellipsis | new_axes));
  if (unnamed < 0) return std::nullopt;
  Cut cut{whole, whole};
  for (int i = 0, axis = 0, source = 0; i < count; ++i) {
    const int64_t step = (*steps)[i];
    if (step == 0 || step < -INT32_MAX || step > INT32_MAX) return std::nullopt;
    if (ellipsis >> i & 1) {
      axis += unnamed;
      source += unnamed;
      continue;
    }
    if (new_axes >> i & 1) {
      cut.view = cut.view.Insert(axis++);
      continue;
    }
    const int64_t size = whole.shape[source];
    const auto place = [&](int64_t index) { return index < 0 ? index + size : index; };
    if (shrinks >> i & 1) {
      const int64_t index = place((*begins)[i]);
      if (step < 0 || index < 0 || index >= size) return std::nullopt;
      cut.view = cut.view.At(axis, index);
      cut.box = cut.box.Slice(source++, index, 1);
      continue;
    }
    const int64_t low = step > 0 ? 0 : -1, high = size + low;
    const int64_t begin =
        from_start >> i & 1 ? (step > 0 ? low : high) : std::clamp(place((*begins)[i]), low, high);
    const int64_t end =
        to_end >> i & 1 ? (step > 0 ? high : low) : std::clamp(place((*ends)[i]), low, high);
    const int64_t distance = std::max<int64_t>(0, step > 0 ? end - begin : begin - end);
    const int64_t length = CeilDiv(distance, std::abs(step));
    cut.view = cut.view.Slice(axis++, length ? begin : 0, length, step);
    cut.box = cut.box.Slice(source++, length ? begin : 0, length, step);
  }
  return cut;
}

bool StridedSlice(Op& op) {
  const std::optional<Cut> cut = CutStrided(op, op.in(0));
  return cut && op.Return(cut->view);
}

bool ReturnPieces(Op& op, const View& whole, int axis, const Shape& sizes) {
  int64_t begin = 0;
  for (const int64_t size : sizes) {
    if (size < 0 || size > whole.shape[axis] - begin) return false;
    op.Return(whole.Slice(axis, begin, size));
    begin += size;
  }
  return begin == whole.shape[axis];
}

bool Split(Op& op) {
  const std::optional<int> axis = op.Axis(0, op.in(1).rank());
  const int64_t count = op.node.output_types.size();
  return axis && ReturnPieces(op, op.in(1), *axis, Shape(count, op.in(1).shape[*axis] / count));
}

bool SplitV(Op& op) {
  const std::optional<int> axis = op.Axis(2, op.in(0).rank());
  const int64_t count = op.node.output_types.size();
  std::optional<Shape> sizes = axis && op.in(1).shape == Shape{count} ? op.Sizes(1) : std::nullopt;
  if (!sizes) return false;
  if (const auto unknown = std::find(sizes->begin(), sizes->end(), -1); unknown != sizes->end()) {
    const double others = std::accumulate(sizes->begin(), sizes->end(), 1.0);
    if (others < 0 || others > op.in(0).shape[*axis]) return false;
    *unknown = op.in(0).shape[*axis] - static_cast<int64_t>(others);
  }
  return ReturnPieces(op, op.in(0), *axis, *sizes);
}

std::optional<int> AxisAttribute(const Op& op, int rank) {
  const int64_t axis = op.Int("axis");
  return axis >= -rank && axis < rank ? std::optional<int>((axis + rank) % rank) : std::nullopt;
}

bool Unpack(Op& op) {
  const std::optional<int> axis = AxisAttribute(op, op.in(0).rank());
  const int64_t count = op.node.output_types.size();
  if (!axis || op.in(0).shape[*axis] != count) return false;
  for (int64_t i = 0; i < count; ++i) op.Return(op.in(0).At(*axis, i));
  return true;
}

View Join(Values& values, std::vector<View> sources, int axis, const Shape& shape) {
  const View whole = View::Dense(-1, shape);
  if (const std::optional<Shape> order = OrderInMemory(sources);
      order && sources[0].shape[axis] > 1) {
    for (View& source : sources) source = source.Permute(*order);
    const Shape back = Inverse(*order);
    return Join(values, sources, back[axis], whole.Permute(*order).shape).Permute(back);
  }
  Parts parts;
  int64_t length = 0;
  for (const View& source : sources) {
    parts.push_back({source, whole.Slice(axis, length, source.shape[axis])});
    length += source.shape[axis];
  }
  const auto is_narrowed = [&](const View& source) { return IsNarrowed(values, source); };
  if (!std::all_of(sources.begin(), sources.end(), is_narrowed))
    return values.Assemble(shape, parts);
  // What reads the result most likely wants float32 again.
  const DType type = values.Of(sources[0]).type;
  for (Values::Part& part : parts) part.source = Widen(values, part.source);
  const View wide = values.Assemble(shape, parts);
  values.Of(wide).rounded_to = type;
  return Narrow(values, wide, type);
}

bool Concatenate(Op& op, const std::vector<View>& sources, int axis) {
  Shape shape = sources[0].shape;
  int64_t length = 0;
  for (const View& source : sources) {
    if (source.rank() != sources[0].rank()) return false;
    shape[axis] = source.shape[axis];
    if (shape != source.shape) return false;
    length += source.shape[axis];
  }
  shape[axis] = length;
  if (!IsReasonable(shape)) return false;
  if (const std::optional<View> joined = JoinPatches(op.values, sources, axis))
    return op.Return(*joined);
  return op.Return(Join(op.values, sources, axis, shape));
}

bool Concat(Op& op) {
  const int count = static_cast<int>(op.inputs.size()) - 1;
  std::vector<View> sources;
  for (int i = 0; i < count; ++i) sources.push_back(op.in(i));
  const std::optional<int> axis = op.Axis(count, op.in(0).rank());
  return axis && Concatenate(op, sources, *axis);
}

bool Pack(Op& op) {
  const std::optional<int> axis = AxisAttribute(op, op.in(0).rank() + 1);
  std::vector<View> sources;
  for (const Operand& input : op.inputs) {
    if (!axis || input.view.shape != op.in(0).shape) return false;
    sources.push_back(input.view.Insert(*axis));
  }
  return Concatenate(op, sources, *axis);
}

bool Pad(Op& op) {
  constexpr int kMostPadded = 6;  // Dimensions, as on stock.
  const View& input = op.in(0);
  const std::optional<Shape> pads =
      op.in(1).shape == Shape{input.rank(), 2} ? op.Sizes(1) : std::nullopt;
  const auto is_usual = [](int64_t pad) { return pad >= 0 && pad < 1 << 24; };
  if (!pads || input.rank() > kMostPadded || !std::all_of(pads->begin(), pads->end(), is_usual))
    return false;
  const View filler = op.inputs.size() > 2 ? op.in(2) : op.values.Zeros(op.type(0), {});
  Shape shape = input.shape, corner;
  for (int i = 0; i < input.rank(); ++i) {
    shape[i] += (*pads)[2 * i] + (*pads)[2 * i + 1];
    corner.push_back((*pads)[2 * i]);
  }
  return filler.rank() == 0 && IsReasonable(shape) &&
         op.Return(Surround(op.values, input, corner, shape, filler));
}

bool StridedSliceGrad(Op& op) {
  const std::optional<View> box = BoxOfSliceGradient(op);
  if (!box) return false;
  const View whole = View::Dense(-1, *op.Sizes(0));
  Shape corner;
  for (int i = 0; i < whole.rank(); ++i) {
    if (box->shape[i] > 1 && box->strides[i] != whole.strides[i]) return false;
    corner.push_back(whole.strides[i] ? box->offset / whole.strides[i] % whole.shape[i] : 0);
  }
  const View source = op.values.Reshape(op.in(4), box->shape);
  return op.Return(
      Surround(op.values, source, corner, whole.shape, op.values.Zeros(op.type(4), {})));
}

[[maybe_unused]] const bool kRegistered = RegisterRules({
    {"ConcatV2", {Concat, Rule::kArithmetic, true}},
    {"Pack", {Pack, Rule::kArithmetic}},
    {"Pad", {Pad, Rule::kArithmetic, true}},
    {"PadV2", {Pad, Rule::kArithmetic}},
    {"Slice", {Slice, Rule::kView, true}},
    {"Split", {Split, Rule::kView, true}},
    {"SplitV", {SplitV, Rule::kView}},
    {"StridedSlice", {StridedSlice, Rule::kView, true}},
    {"StridedSliceGrad", {StridedSliceGrad, Rule::kArithmetic, true}},
    {"Unpack", {Unpack, Rule::kView}},
});

}  // namespace

View Surround(Values& values, const View& source, const Shape& corner, const Shape& shape,
              const View& filler) {
  if (const std::optional<Shape> order = OrderInMemory({source})) {
    const auto permuted = [&](const Shape& sizes) {
      return View{-1, sizes, sizes}.Permute(*order).shape;
    };
    return Surround(values, source.Permute(*order), permuted(corner), permuted(shape), filler)
        .Permute(Inverse(*order));
  }
  Parts parts;
  View rest = View::Dense(-1, shape);
  for (int i = 0; i < source.rank(); ++i) {
    const int64_t end = corner[i] + source.shape[i];
    for (const View& margin : {rest.Slice(i, 0, corner[i]), rest.Slice(i, end, shape[i] - end)})
      parts.push_back({filler.Broadcast(margin.shape), margin});
    rest = rest.Slice(i, corner[i], source.shape[i]);
  }
  parts.push_back({source, rest});
  return values.Assemble(shape, parts);
}

std::optional<View> BoxOfSliceGradient(const Op& op) {
  const std::optional<Shape> shape = op.in(0).rank() == 1 ? op.Sizes(0) : std::nullopt;
  if (!shape || !IsReasonable(*shape) || !ElementCount(*shape)) return std::nullopt;
  const std::optional<Cut> cut = CutStrided(op, View::Dense(-1, *shape));
  return cut && cut->view.shape == op.in(4).shape ? std::optional(cut->box) : std::nullopt;
}

}  // namespace tenon::plan
