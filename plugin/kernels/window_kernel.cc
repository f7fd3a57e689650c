#include "plugin/kernels/window_kernel.h"

#include <algorithm>

namespace tenon {
namespace {

// With every size below this, no arithmetic on an Extent overflows.
constexpr int64_t kLargest = 1 << 24;

bool AllWithin(const std::vector<int64_t>& values, size_t count, int64_t least) {
  return values.size() == count && std::all_of(values.begin(), values.end(), [&](int64_t value) {
           return value >= least && value < kLargest;
         });
}

bool IsSpatial(const std::vector<int64_t>& steps) {
  return AllWithin(steps, 4, 1) && steps[0] == 1 && steps[3] == 1;
}

}  // namespace

WindowKernel::WindowKernel(const Attributes& attributes)
    : strides_(attributes.Ints("strides")),
      dilations_(attributes.Ints("dilations")),
      paddings_(attributes.Ints("explicit_paddings")),
      same_(attributes.String("padding") == "SAME") {
  if (dilations_.empty()) dilations_.assign(4, 1);
  if (paddings_.empty()) paddings_.assign(8, 0);
  usual_ = attributes.String("data_format") == "NHWC" && IsSpatial(strides_) &&
           IsSpatial(dilations_) && AllWithin(paddings_, 8, 0);
}

std::optional<Extent> WindowKernel::ResolveExtent(int dimension, int64_t input,
                                                  int64_t taps) const {
  Extent e{input, 0, taps, strides_[dimension], dilations_[dimension], paddings_[2 * dimension]};
  if (same_) {
    e.output = CeilDiv(input, e.stride);
    e.before = std::max<int64_t>(0, e.span() - input) / 2;
    return e;
  }
  const int64_t room = e.before + input + paddings_[2 * dimension + 1] - (taps - 1) * e.dilation;
  if (room < 1) return std::nullopt;
  e.output = CeilDiv(room, e.stride);
  return e;
}

std::optional<Window> WindowKernel::Resolve(const Shape& input, int64_t height,
                                            int64_t width) const {
  if (!usual_ || !AllWithin(input, 4, 1) || !AllWithin({height, width}, 2, 1)) return std::nullopt;
  const std::optional<Extent> y = ResolveExtent(1, input[1], height);
  const std::optional<Extent> x = ResolveExtent(2, input[2], width);
  if (!y || !x || y->span() >= kLargest || x->span() >= kLargest) return std::nullopt;
  return Window{input[0], *y, *x, input[3]};
}

std::optional<Window> WindowKernel::ResolveFilter(const Shape& input, const Shape& filter) const {
  if (!AllWithin(filter, 4, 1)) return std::nullopt;
  const std::optional<Window> window = Resolve(input, filter[0], filter[1]);
  return window && window->channels == filter[2] ? window : std::nullopt;
}

}  // namespace tenon
