// The sizes of a convolution: TensorFlow's rules of padding, within cuDNN's limits.

#ifndef TENON_OPS_CUDNN_GEOMETRY_H_
#define TENON_OPS_CUDNN_GEOMETRY_H_

#include <array>
#include <cstdint>

#include "ops/cudnn/status.h"

namespace tenon::cudnn {

using Shape = std::array<int64_t, 4>;

enum class Padding { kValid, kSame };

struct Axis {
  int input, window, stride, output;
  // cuDNN pads both ends alike. Where SAME wants one more zero at the end, `extra` is 1, and cuDNN
  // gets a copy of the image that is that much longer.
  int pad, extra;
};

struct Geometry {
  int batch, in_channels, out_channels;
  Axis rows, columns;

  Shape x() const { return {batch, rows.input, columns.input, in_channels}; }
  Shape extended_x() const {
    return {batch, rows.input + rows.extra, columns.input + columns.extra, in_channels};
  }
  Shape filters() const { return {rows.window, columns.window, in_channels, out_channels}; }
  Shape y() const { return {batch, rows.output, columns.output, out_channels}; }
  bool uneven() const { return rows.extra || columns.extra; }
};

// For the shapes of a Geometry, whose sizes cannot overflow.
inline int64_t Elements(const Shape& shape) { return shape[0] * shape[1] * shape[2] * shape[3]; }

Status MeasureAxis(int64_t input, int64_t window, int64_t stride, Padding padding, Axis& axis);

// Takes an NHWC `x` and HWIO `filters`. On success, every size and every tensor's count of elements
// fits an int. Only `x`, and then also `y`, may be empty.
Status Measure(const Shape& x, const Shape& filters, const std::array<int64_t, 2>& strides,
               Padding padding, Geometry& geometry);

}  // namespace tenon::cudnn

#endif  // TENON_OPS_CUDNN_GEOMETRY_H_
