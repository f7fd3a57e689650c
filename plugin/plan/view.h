// A tensor as a way of walking some value's memory. Reshapes, transposes, slices and broadcasts
// make new views, and move nothing.

#ifndef TENON_PLUGIN_PLAN_VIEW_H_
#define TENON_PLUGIN_PLAN_VIEW_H_

#include <cstdint>
#include <optional>

#include "plugin/ir/tensor.h"

namespace tenon::plan {

// Strides and the offset count elements. A dimension of size 1 has stride 0.
struct View {
  static View Dense(int value, const Shape& shape) { return {value, shape, DenseStrides(shape)}; }

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t count() const { return ElementCount(shape); }
  bool is_dense() const;    // Row-major, from its offset on.
  bool is_uniform() const;  // Whether every index leads to the same element.
  bool operator==(const View& other) const {
    return value == other.value && offset == other.offset && shape == other.shape &&
           strides == other.strides;
  }

  // The arguments of these must be valid.
  View Broadcast(const Shape& to) const;
  View Slice(int axis, int64_t begin, int64_t size, int64_t step = 1) const;
  View At(int axis, int64_t index) const;  // Drops the axis.
  View Insert(int axis, int64_t size = 1, int64_t stride = 0) const;
  View Permute(const Shape& order) const;
  View Transposed() const { return Permute({1, 0}); }
  View Reversed() const { return Slice(0, shape[0] - 1, shape[0], -1); }
  View Squeezed() const;  // Without any dimension of size 1.

  // For an equal count. Returns nothing if the elements would have to move.
  std::optional<View> Reshape(const Shape& to) const;

  int value = -1;
  Shape shape = {}, strides = {};
  int64_t offset = 0;
};

// The permutation that undoes this one.
Shape Inverse(const Shape& order);

// Widens `shape` to hold `other`, and returns whether the two are compatible.
bool BroadcastShapes(Shape& shape, const Shape& other);

}  // namespace tenon::plan

#endif  // TENON_PLUGIN_PLAN_VIEW_H_
