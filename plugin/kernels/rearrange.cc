// Transpose, ConcatV2, Pad and Slice. Cases that need no copy go to the host, which makes none.

#include "plugin/compute/rearrange.h"

#include <algorithm>

#include "plugin/kernels/kernel.h"

namespace tenon {
namespace {

Shape Strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t i = shape.size(); i-- > 1;) strides[i - 1] = strides[i] * shape[i];
  return strides;
}

bool Fits(const Input& input) {
  return input.size() > 0 && input.rank() > 0 && input.rank() < Axis::kMaxLevels;
}

int64_t Dot(const Shape& a, const Shape& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), int64_t{0});
}

// Copies a box with elements. The last of `to_strides` is 1.
void CopyBox(const Runtime& runtime, const Shape& box, const float* from, const Shape& from_strides,
             float* to, const Shape& to_strides) {
  // A row takes in every dimension that is contiguous on both sides.
  size_t inner = box.size() - 1;
  const auto continues = [&](const Shape& strides) {
    return strides[inner - 1] == strides[inner] * box[inner];
  };
  while (inner > 0 && continues(from_strides) && continues(to_strides)) --inner;
  Matrix matrix{from};
  Axis to_rows;
  for (size_t i = 0; i < box.size(); ++i) {
    (i < inner ? matrix.rows : matrix.columns).Nest(box[i], from_strides[i]);
    if (i < inner) to_rows.Nest(box[i], to_strides[i]);
  }
  CopyMatrix(runtime, matrix, to, to_rows);
}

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
    float* output = context.Output(0, shape);
    if (!output) return Outcome::kDone;
    // In each dimension, the margins of the part that the dimensions before it leave.
    const Shape strides = Strides(shape);
    Axis rows;
    for (int i = 0; i < input.rank(); output += corner[i] * strides[i], ++i) {
      const int64_t before = corner[i] * strides[i], after = pads[2 * i + 1] * strides[i];
      for (int64_t row = 0; before + after && row < rows.size(); ++row) {
        float* margin = std::fill_n(output + rows.Offset(row), before, 0.f);
        std::fill_n(margin + input.shape[i] * strides[i], after, 0.f);
      }
      rows.Nest(input.shape[i], strides[i]);
    }
    CopyBox(context.runtime(), input.shape, input.data, Strides(input.shape), output, strides);
    return Outcome::kDone;
  }
};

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
    if (std::equal(shape.begin() + 1, shape.end(), input.shape.begin() + 1))
      return Outcome::kDeclined;
    if (float* output = context.Output(0, shape)) {
      const Shape strides = Strides(input.shape);
      CopyBox(context.runtime(), shape, input.data + Dot(corner, strides), strides, output,
              Strides(shape));
    }
    return Outcome::kDone;
  }
};

TENON_KERNEL(Transpose, "Transpose");
TENON_KERNEL(Concat, "ConcatV2");
TENON_KERNEL(Pad, "Pad");
TENON_KERNEL(Slice, "Slice");

}  // namespace
}  // namespace tenon
