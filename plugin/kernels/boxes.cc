#include "plugin/kernels/boxes.h"

#include <algorithm>

#include "plugin/compute/rearrange.h"

namespace tenon {

Shape Strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t i = shape.size(); i-- > 1;) strides[i - 1] = strides[i] * shape[i];
  return strides;
}

bool Fits(const Input& input) {
  return input.size() > 0 && input.rank() > 0 && input.rank() < Axis::kMaxLevels;
}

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

void TakeBox(const Runtime& runtime, const Input& input, const Shape& corner, const Shape& box,
             float* to) {
  const Shape strides = Strides(input.shape);
  const int64_t start =
      std::inner_product(corner.begin(), corner.end(), strides.begin(), int64_t{0});
  CopyBox(runtime, box, input.data + start, strides, to, Strides(box));
}

void PlaceBox(const Runtime& runtime, const Input& box, const Shape& corner, const Shape& shape,
              float* to) {
  // In each dimension, the margins of the part that the dimensions before it leave.
  const Shape strides = Strides(shape);
  Axis rows;
  for (int i = 0; i < box.rank(); to += corner[i] * strides[i], ++i) {
    const int64_t before = corner[i] * strides[i],
                  after = (shape[i] - box.shape[i]) * strides[i] - before;
    for (int64_t row = 0; before + after && row < rows.size(); ++row) {
      float* margin = std::fill_n(to + rows.Offset(row), before, 0.f);
      std::fill_n(margin + box.shape[i] * strides[i], after, 0.f);
    }
    rows.Nest(box.shape[i], strides[i]);
  }
  CopyBox(runtime, box.shape, box.data, Strides(box.shape), to, strides);
}

}  // namespace tenon
