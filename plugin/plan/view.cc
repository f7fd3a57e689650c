#include "plugin/plan/view.h"

#include <algorithm>

namespace tenon::plan {

bool View::is_dense() const {
  int64_t stride = 1;
  for (int i = rank(); i-- > 0; stride *= shape[i]) {
    if (shape[i] != 1 && strides[i] != stride) return false;
  }
  return true;
}

bool View::is_uniform() const {
  return std::all_of(strides.begin(), strides.end(), [](int64_t stride) { return stride == 0; });
}

View View::Broadcast(const Shape& to) const {
  View view{value, to, strides, offset};
  view.strides.insert(view.strides.begin(), to.size() - shape.size(), 0);
  return view;
}

View View::Slice(int axis, int64_t begin, int64_t size, int64_t step) const {
  View view = *this;
  view.offset += begin * strides[axis];
  view.shape[axis] = size;
  view.strides[axis] = size == 1 ? 0 : strides[axis] * step;
  return view;
}

View View::At(int axis, int64_t index) const {
  View view = *this;
  view.offset += index * strides[axis];
  view.shape.erase(view.shape.begin() + axis);
  view.strides.erase(view.strides.begin() + axis);
  return view;
}

View View::Insert(int axis, int64_t size, int64_t stride) const {
  View view = *this;
  view.shape.insert(view.shape.begin() + axis, size);
  view.strides.insert(view.strides.begin() + axis, size == 1 ? 0 : stride);
  return view;
}

View View::Permute(const Shape& order) const {
  View view = *this;
  for (int i = 0; i < rank(); ++i) {
    view.shape[i] = shape[order[i]];
    view.strides[i] = strides[order[i]];
  }
  return view;
}

View View::Squeezed() const {
  View view = *this;
  int kept = 0;
  for (int i = 0; i < rank(); ++i) {
    view.shape[kept] = shape[i];
    view.strides[kept] = strides[i];
    kept += shape[i] != 1;
  }
  view.shape.resize(kept);
  view.strides.resize(kept);
  return view;
}

std::optional<View> View::Reshape(const Shape& to) const {
  if (is_dense() || count() == 0) return View{value, to, DenseStrides(to), offset};
  // From the inside out, each new dimension is cut from a run of evenly spaced elements.
  const View from = Squeezed();
  View view{value, to, Shape(to.size()), offset};
  int next = from.rank();
  int64_t left = 1, stride = 0;
  for (size_t i = to.size(); i-- > 0;) {
    if (to[i] == 1) continue;
    while (left % to[i]) {
      --next;
      if (left == 1) stride = from.strides[next];
      if (from.strides[next] != left * stride) return std::nullopt;
      left *= from.shape[next];
    }
    view.strides[i] = stride;
    stride *= to[i];
    left /= to[i];
  }
  return view;
}

Shape Inverse(const Shape& order) {
  Shape inverse(order.size());
  for (size_t i = 0; i < order.size(); ++i) inverse[order[i]] = i;
  return inverse;
}

bool BroadcastShapes(Shape& shape, const Shape& other) {
  if (other.size() > shape.size()) shape.insert(shape.begin(), other.size() - shape.size(), 1);
  auto size = shape.end() - other.size();
  for (const int64_t wanted : other) {
    if (*size == 1) *size = wanted;
    if (*size++ != wanted && wanted != 1) return false;
  }
  return true;
}

}  // namespace tenon::plan
