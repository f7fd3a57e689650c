#include "ops/cudnn/geometry.h"

#include <algorithm>
#include <limits>
#include <string>
#include <utility>

namespace tenon::cudnn {
namespace {

using std::to_string;

// cuDNN takes sizes and strides as ints, and indexes in 32 bits.
constexpr int64_t kLimit = std::numeric_limits<int>::max();

Status Invalid(std::string message) { return {Code::kInvalidArgument, std::move(message)}; }

Status TooLarge(const std::string& what) {
  return Invalid(what + ", beyond cuDNN's 32-bit limit of " + to_string(kLimit));
}

Status CheckShape(const std::string& name, const Shape& shape) {
  const auto subject = [&] {
    return name + " has shape [" + to_string(shape[0]) + "," + to_string(shape[1]) + "," +
           to_string(shape[2]) + "," + to_string(shape[3]) + "]";
  };
  int64_t elements = 1;
  for (const int64_t size : shape) {
    if (size < 0) return Invalid(subject() + ", with a negative size");
    if (size > kLimit || (elements *= std::max<int64_t>(size, 1)) > kLimit) {
      return TooLarge(subject());
    }
  }
  return {};
}

}  // namespace

Status MeasureAxis(int64_t input, int64_t window, int64_t stride, Padding padding, Axis& axis) {
  if (stride < 1) return Invalid("a stride is " + to_string(stride) + ", and must be positive");
  if (window < 1) return Invalid("filters must not be empty");
  if (const int64_t size = std::max(input, window); size > kLimit) {
    return TooLarge("an axis has size " + to_string(size));
  }
  if (padding == Padding::kValid && window > input) {
    return Invalid("with VALID padding, a window of " + to_string(window) +
                   " does not fit an axis of " + to_string(input));
  }
  // Any longer stride gives the same single output.
  stride = std::min(stride, std::max<int64_t>(input, 1));
  const int64_t starts = padding == Padding::kSame ? input : input - window + 1;
  const int64_t output = (starts + stride - 1) / stride;
  const int64_t zeros = std::max<int64_t>((output - 1) * stride + window - input, 0);
  if (input + zeros > kLimit) return TooLarge("a padded axis has size " + to_string(input + zeros));
  axis.input = input;
  axis.window = window;
  axis.stride = stride;
  axis.output = output;
  axis.pad = zeros / 2;
  axis.extra = zeros % 2;
  return {};
}

Status Measure(const Shape& x, const Shape& filters, const std::array<int64_t, 2>& strides,
               Padding padding, Geometry& geometry) {
  TENON_CUDNN_TRY(CheckShape("x", x));
  TENON_CUDNN_TRY(CheckShape("filters", filters));
  if (Elements(filters) == 0) return Invalid("filters must not be empty");
  if (x[3] != filters[2]) {
    return Invalid("x has " + to_string(x[3]) + " channels, but filters take " +
                   to_string(filters[2]));
  }
  geometry.batch = x[0];
  geometry.in_channels = x[3];
  geometry.out_channels = filters[3];
  TENON_CUDNN_TRY(MeasureAxis(x[1], filters[0], strides[0], padding, geometry.rows));
  TENON_CUDNN_TRY(MeasureAxis(x[2], filters[1], strides[1], padding, geometry.columns));
  TENON_CUDNN_TRY(CheckShape("x with its uneven padding", geometry.extended_x()));
  return CheckShape("the output", geometry.y());
}

}  // namespace tenon::cudnn
