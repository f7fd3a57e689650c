#include "plugin/kernels/windows.h"

#include <algorithm>

namespace tenon::kernels {
namespace {

// With every size below this, no arithmetic on an Extent overflows.
constexpr int64_t kLargest = 1 << 24;

bool AllWithin(const Shape& values, size_t count, int64_t least) {
  return values.size() == count && std::all_of(values.begin(), values.end(), [&](int64_t value) {
           return value >= least && value < kLargest;
         });
}

bool IsSpatial(const Shape& steps) {
  return AllWithin(steps, 4, 1) && steps[0] == 1 && steps[3] == 1;
}

// Sets the output's size, and for SAME the padding. Returns false if there is no output.
bool Complete(Extent& e, bool is_same, int64_t after) {
  if (is_same) {
    e.output = CeilDiv(e.input, e.stride);
    e.before = std::max<int64_t>(0, e.span() - e.input) / 2;
  } else {
    const int64_t room = e.before + e.input + after - (e.taps - 1) * e.dilation;
    if (room < 1) return false;
    e.output = CeilDiv(room, e.stride);
  }
  return e.span() < kLargest;
}

}  // namespace

std::optional<Window> FindWindow(const ir::Node& node, const Shape& input, int64_t height,
                                 int64_t width) {
  const Shape strides = node.Get<Shape>("strides");
  Shape dilations = node.Get<Shape>("dilations"), paddings = node.Get<Shape>("explicit_paddings");
  if (dilations.empty()) dilations.assign(4, 1);
  if (paddings.empty()) paddings.assign(8, 0);
  if (node.Get<std::string>("data_format") != "NHWC" || !IsSpatial(strides) ||
      !IsSpatial(dilations) || !AllWithin(paddings, 8, 0) || !AllWithin(input, 4, 1) ||
      !AllWithin({height, width}, 2, 1)) {
    return std::nullopt;
  }
  Window window{input[0],
                {input[1], 0, height, strides[1], dilations[1], paddings[2]},
                {input[2], 0, width, strides[2], dilations[2], paddings[4]},
                input[3]};
  const bool is_same = node.Get<std::string>("padding") == "SAME";
  const bool fits =
      Complete(window.y, is_same, paddings[3]) && Complete(window.x, is_same, paddings[5]);
  return fits ? std::optional(window) : std::nullopt;
}

std::optional<Window> FindFilterWindow(const ir::Node& node, const Shape& input,
                                       const Shape& filter) {
  if (!AllWithin(filter, 4, 1)) return std::nullopt;
  const std::optional<Window> window = FindWindow(node, input, filter[0], filter[1]);
  return window && window->channels == filter[2] ? window : std::nullopt;
}

}  // namespace tenon::kernels
