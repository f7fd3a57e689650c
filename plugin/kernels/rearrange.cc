// Transpose, ConcatV2 and Pad. Cases that need no copy go to the host, which makes none.

#include <algorithm>

#include "plugin/compute/axis.h"
#include "plugin/kernels/boxes.h"
#include "plugin/kernels/kernel.h"

namespace tenon {
namespace {

struct Transpose : Kernel {
  explicit Transpose(const Attributes&) {}

  Outcome Compute(Context& context) const override {
    const Input input = context.input(0);
    const std::vector<int64_t> order = context.IntegerInput(1);
    Shape identity(input.rank());
    std::iota(identity.begin(), identity.end(), 0);
    if (!Fits(input) || context.InputRank(1) != 1 ||
        !std::is_permutation(order.begin(), order.end(), identity.begin(), identity.end())) {
      return Outcome::kDeclined;
    }
    const Shape strides = Strides(input.shape);
    Shape shape, from_strides;
    Axis walk;
    for (const int64_t i : order) {
      shape.push_back(input.shape[i]), from_strides.push_back(strides[i]);
      walk.Nest(input.shape[i], strides[i]);
    }
    if (walk.is_contiguous()) return Outcome::kDeclined;
    if (float* output = context.Output(0, shape)) {
      CopyBox(context.runtime(), shape, input.data, from_strides, output, Strides(shape));
    }
    return Outcome::kDone;
  }
};

struct Concat : Kernel {
  explicit Concat(const Attributes&) {}

  Outcome Compute(Context& context) const override {
    const int count = context.input_count() - 1;
    Shape shape = context.input(0).shape;
    const int64_t rank = shape.size();
    if (context.InputRank(count) != 0) return Outcome::kDeclined;
    int64_t axis = context.IntegerInput(count)[0], length = 0;
    if (axis < -rank || axis >= rank) return Outcome::kDeclined;
    axis = (axis + rank) % rank;
    std::vector<Input> parts;
    for (int i = 0; i < count; ++i) {
      const Input& part = parts.emplace_back(context.input(i));
      if (!Fits(part) || part.rank() != rank) return Outcome::kDeclined;
      length += shape[axis] = part.shape[axis];
      if (shape != part.shape) return Outcome::kDeclined;
    }
    shape[axis] = length;
    float* output = context.Output(0, shape);
    if (!output) return Outcome::kDone;
    const Shape strides = Strides(shape);
    for (const Input& part : parts) {
      CopyBox(context.runtime(), part.shape, part.data, Strides(part.shape), output, strides);
      output += part.shape[axis] * strides[axis];
    }
    return Outcome::kDone;
  }
};

struct Pad : Kernel {
  explicit Pad(const Attributes&) {}

  Outcome Compute(Context& context) const override {
    const Input input = context.input(0);
    const std::vector<int64_t> pads = context.IntegerInput(1);
    const auto is_usual = [](int64_t pad) { return pad >= 0 && pad < 1 << 24; };
    if (!Fits(input) || context.input(1).shape != Shape{input.rank(), 2} ||
        !std::all_of(pads.begin(), pads.end(), is_usual)) {
      return Outcome::kDeclined;
    }
    Shape shape = input.shape, corner;
    for (int i = 0; i < input.rank(); ++i)
      shape[i] += pads[2 * i] + pads[2 * i + 1], corner.push_back(pads[2 * i]);
    if (shape == input.shape) return Outcome::kDeclined;
    if (float* output = context.Output(0, shape))
      PlaceBox(context.runtime(), input, corner, shape, output);
    return Outcome::kDone;
  }
};

TENON_KERNEL(Transpose, "Transpose");
TENON_KERNEL(Concat, "ConcatV2");
TENON_KERNEL(Pad, "Pad");

}  // namespace
}  // namespace tenon
