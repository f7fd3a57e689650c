// Slice, Split, and StridedSlice with its gradient for steps of 1. Cuts across the first dimension
// alone go to the host, which needs no copy for them.

#include <algorithm>
#include <cmath>
#include <optional>

#include "plugin/kernels/boxes.h"
#include "plugin/kernels/kernel.h"

namespace tenon {
namespace {

// `shape` is the box's, perhaps without some sizes of 1.
Outcome Take(Context& context, const Input& input, const Shape& corner, const Shape& box,
             const Shape& shape) {
  if (std::equal(box.begin() + 1, box.end(), input.shape.begin() + 1)) return Outcome::kDeclined;
  if (float* output = context.Output(0, shape))
    TakeBox(context.runtime(), input, corner, box, output);
  return Outcome::kDone;
}

struct Slice : Kernel {
  explicit Slice(const Attributes&) {}

  Outcome Compute(Context& context) const override {
    const Input input = context.input(0);
    const Shape vector{input.rank()}, corner = context.IntegerInput(1);
    Shape shape = context.IntegerInput(2);
    if (!Fits(input) || context.input(1).shape != vector || context.input(2).shape != vector)
      return Outcome::kDeclined;
    for (int i = 0; i < input.rank(); ++i) {
      if (corner[i] < 0) return Outcome::kDeclined;
      if (shape[i] == -1) shape[i] = input.shape[i] - corner[i];
      if (shape[i] < 1 || shape[i] > input.shape[i] - corner[i]) return Outcome::kDeclined;
    }
    return Take(context, input, corner, shape, shape);
  }
};

struct Split : Kernel {
  explicit Split(const Attributes& attributes) : parts(attributes.Int("num_split")) {}

  Outcome Compute(Context& context) const override {
    const Input input = context.input(1);
    if (!Fits(input) || context.InputRank(0) != 0 || parts < 2) return Outcome::kDeclined;
    int64_t axis = context.IntegerInput(0)[0];
    if (axis < 0) axis += input.rank();
    if (axis < 1 || axis >= input.rank() || input.shape[axis] % parts) return Outcome::kDeclined;
    Shape box = input.shape, corner(box.size());
    box[axis] /= parts;
    for (int i = 0; i < parts; ++i, corner[axis] += box[axis]) {
      float* output = context.Output(i, box);
      if (!output) break;
      TakeBox(context.runtime(), input, corner, box, output);
    }
    return Outcome::kDone;
  }

  const int64_t parts;
};

class StridedKernel : public Kernel {
 public:
  explicit StridedKernel(const Attributes& attributes)
      : from_start_(attributes.Int("begin_mask")),
        to_end_(attributes.Int("end_mask")),
        ellipsis_(attributes.Int("ellipsis_mask")),
        new_axis_(attributes.Int("new_axis_mask")),
        shrinks_(attributes.Int("shrink_axis_mask")) {}

 protected:
  struct Cut {
    Shape corner, box, shape;  // The last is the result's.
  };

  // Reads inputs 1 to 3, for a tensor of shape `whole`. Returns nothing for an empty cut too.
  std::optional<Cut> Resolve(Context& context, const Shape& whole) const {
    const Shape begin = context.IntegerInput(1), end = context.IntegerInput(2);
    const int64_t count = begin.size(), rank = whole.size();
    if (new_axis_ || ellipsis_ & (ellipsis_ - 1) || count > rank ||
        (ellipsis_ | shrinks_) >> count || context.IntegerInput(3) != Shape(count, 1)) {
      return std::nullopt;
    }
    for (int i = 1; i <= 3; ++i) {
      if (context.input(i).shape != Shape{count}) return std::nullopt;
    }
    Cut cut{Shape(rank), whole};
    std::vector<bool> dropped(rank);
    for (int64_t i = 0, axis = 0; i < count; ++i, ++axis) {
      if (ellipsis_ >> i & 1) {
        axis += rank - count;
        continue;
      }
      const int64_t size = whole[axis];
      const auto place = [&](int64_t index) { return index < 0 ? index + size : index; };
      if ((dropped[axis] = shrinks_ >> i & 1)) {
        cut.corner[axis] = place(begin[i]), cut.box[axis] = 1;
        if (cut.corner[axis] < 0 || cut.corner[axis] >= size) return std::nullopt;
        continue;
      }
      const auto within = [&](int64_t index) { return std::clamp<int64_t>(place(index), 0, size); };
      cut.corner[axis] = from_start_ >> i & 1 ? 0 : within(begin[i]);
      cut.box[axis] = (to_end_ >> i & 1 ? size : within(end[i])) - cut.corner[axis];
      if (cut.box[axis] < 1) return std::nullopt;
    }
    for (int64_t axis = 0; axis < rank; ++axis) {
      if (!dropped[axis]) cut.shape.push_back(cut.box[axis]);
    }
    return cut;
  }

 private:
  const int64_t from_start_, to_end_, ellipsis_, new_axis_, shrinks_;  // A bit for each index.
};

struct StridedSlice : StridedKernel {
  using StridedKernel::StridedKernel;

  Outcome Compute(Context& context) const override {
    const Input input = context.input(0);
    const std::optional<Cut> cut = Fits(input) ? Resolve(context, input.shape) : std::nullopt;
    return cut ? Take(context, input, cut->corner, cut->box, cut->shape) : Outcome::kDeclined;
  }
};

struct StridedSliceGradient : StridedKernel {
  using StridedKernel::StridedKernel;

  Outcome Compute(Context& context) const override {
    const Input gradient = context.input(4);
    const Shape shape = context.IntegerInput(0);
    double size = 1;  // Or infinity, for a size that is not positive.
    for (const int64_t each : shape) size *= each > 0 ? each : INFINITY;
    if (context.InputRank(0) != 1 || size > 0x1p40 || !Fits({nullptr, shape}))
      return Outcome::kDeclined;
    const std::optional<Cut> cut = Resolve(context, shape);
    if (!cut || cut->shape != gradient.shape || cut->box == shape) return Outcome::kDeclined;
    if (float* output = context.Output(0, shape))
      PlaceBox(context.runtime(), {gradient.data, cut->box}, cut->corner, shape, output);
    return Outcome::kDone;
  }
};

TENON_KERNEL(Slice, "Slice");
TENON_KERNEL(Split, "Split");
TENON_KERNEL(StridedSlice, "StridedSlice");
TENON_KERNEL(StridedSliceGradient, "StridedSliceGrad");

}  // namespace
}  // namespace tenon
