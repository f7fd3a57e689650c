#include "plugin/kernels/windows.h"

#include <algorithm>
#include <utility>

namespace tenon::kernels {
namespace {

// With every size below this, no arithmetic on an Extent overflows.
constexpr int64_t kLargest = 1 << 24;

bool AllWithin(const Shape& values, size_t count, int64_t least) {
  return values.size() == count && std::all_of(values.begin(), values.end(), [&](int64_t value) {
           return value >= least && value < kLargest;
         });
}

bool IsSpatial(const Shape& steps, size_t rank) {
  return AllWithin(steps, rank, 1) && steps[0] == 1 && steps.back() == 1;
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

std::optional<Window> FindWindow(const ir::Node& node, const Shape& input, const Shape& taps) {
  const std::string layout = node.Get<std::string>("data_format");
  const size_t rank = layout.size();
  const Shape strides = node.Get<Shape>("strides");
  Shape dilations = node.Get<Shape>("dilations"), paddings = node.Get<Shape>("explicit_paddings");
  if (dilations.empty()) dilations.assign(rank, 1);
  if (paddings.empty()) paddings.assign(2 * rank, 0);
  if ((layout != "NHWC" && layout != "NDHWC") || !IsSpatial(strides, rank) ||
      !IsSpatial(dilations, rank) || !AllWithin(paddings, 2 * rank, 0) ||
      !AllWithin(input, rank, 1) || !AllWithin(taps, rank - 2, 1)) {
    return std::nullopt;
  }
  Window window{input[0], {}, {}, input.back()};
  Extent* const extents[] = {&window.x, &window.y, &window.z};
  for (size_t i = 1; i + 1 < rank; ++i) {
    Extent& extent = *extents[rank - 2 - i];
    extent = {input[i], 0, taps[i - 1], strides[i], dilations[i], paddings[2 * i]};
    if (!Complete(extent, node.Get<std::string>("padding") == "SAME", paddings[2 * i + 1]))
      return std::nullopt;
  }
  return window;
}

std::optional<Window> FindFilterWindow(const ir::Node& node, const Shape& input,
                                       const Shape& filter) {
  if (filter.size() < 4 || !AllWithin(filter, input.size(), 1)) return std::nullopt;
  std::optional<Window> window = FindWindow(node, input, Shape(filter.begin(), filter.end() - 2));
  if (!window || window->channels % filter.end()[-2]) return std::nullopt;
  window->groups = window->channels / filter.end()[-2];
  return filter.back() % window->groups ? std::nullopt : window;
}

Step WithSlices(const Window& window, Sliceable slices, std::function<Step(const Window&)> make,
                int64_t filter_size) {
  Step step = make(window);
  step.multiply_adds = window.batch * window.output_pixels() * filter_size;
  slices.count = window.batch;
  slices.prepare = [window, make = std::move(make)](int64_t images) {
    Window part = window;
    part.batch = images;
    return make(part);
  };
  step.sliceable = std::make_shared<const Sliceable>(std::move(slices));
  return step;
}

}  // namespace tenon::kernels
