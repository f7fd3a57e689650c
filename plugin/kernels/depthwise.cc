// DepthwiseConv2dNative and its gradients. With a channel multiplier, each channel is repeated
// first.

#include "plugin/kernels/depthwise.h"

#include <numeric>

#include "plugin/compute/depthwise.h"
#include "plugin/compute/finite.h"
#include "plugin/kernels/bands.h"
#include "plugin/kernels/windows.h"

namespace tenon::kernels {
namespace {

Window WithChannels(Window window, int64_t channels) {
  window.channels = channels;
  return window;
}

// Calls `use(images)` with `features` channels to a pixel, unless memory runs out.
template <typename Use>
void WithRepeats(const Call& call, const Window& w, int64_t features, const Use& use) {
  const int64_t times = features / w.channels, count = w.batch * w.input_pixels() * w.channels;
  if (times == 1) return use(call.input(0));
  const Scratch repeated = call.workers.Allocate(count * times);
  if (!repeated) return;
  call.workers.ParallelRanges(count, 4 * times, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      std::fill_n(&repeated[i * times], times, call.input(0)[i]);
  });
  use(repeated.get());
}

// Stock's CPU kernels ignore the dilations attribute or refuse it, so that case stays theirs.
std::optional<Window> FindDepthwiseWindow(const ir::Node& node, const Shape& input,
                                          const Shape& filter) {
  const std::optional<Window> w = FindFilterWindow(node, input, filter);
  return w && w->groups == 1 && w->y.dilation == 1 && w->x.dilation == 1 ? w : std::nullopt;
}

std::optional<Step> Forward(const Request& request) {
  const Shape& filter = request.inputs[1].shape;
  const auto window = FindDepthwiseWindow(request.node, request.inputs[0].shape, filter);
  if (!window) return std::nullopt;
  return DepthwiseStep(*window, filter[2] * filter[3]);
}

std::optional<Step> InputGradient(const Request& request) {
  const Shape& filter = request.inputs[1].shape;
  const auto window = FindDepthwiseWindow(request.node, ShapeInput(request, 0), filter);
  if (!window || request.inputs[2].shape != OutputShape(*window, filter[2] * filter[3]))
    return std::nullopt;
  return DepthwiseInputGradientStep(*window, filter[2] * filter[3], /*may_decline=*/true);
}

std::optional<Step> FilterGradient(const Request& request) {
  const Shape filter = ShapeInput(request, 1);
  const auto window = FindDepthwiseWindow(request.node, request.inputs[0].shape, filter);
  if (!window || request.inputs[2].shape != OutputShape(*window, filter[2] * filter[3]))
    return std::nullopt;
  return DepthwiseFilterGradientStep(*window, filter, /*may_decline=*/true);
}

TENON_KERNEL("DepthwiseConv2dNative", Forward);
TENON_KERNEL("DepthwiseConv2dNativeBackpropInput", InputGradient);
TENON_KERNEL("DepthwiseConv2dNativeBackpropFilter", FilterGradient);

Step ForwardStep(Window window, int64_t features) {
  window.groups = window.channels;
  return BandedStep({window, features, [features](const Call& call, const Window& w) {
                       WithRepeats(call, w, features, [&](const float* images) {
                         Depthwise(call.workers, WithChannels(w, features), images, call.input(1),
                                   call.epilogue, call.floats());
                       });
                     }});
}

Step InputGradientStep(const Window& w, int64_t features, bool may_decline) {
  return *StepOf({w.batch, w.y.input, w.x.input, w.channels}, [=](const Call& call) {
    if (may_decline && !AllFinite(call.input(1), w.taps() * features)) return false;
    const int64_t times = features / w.channels, count = w.batch * w.input_pixels() * w.channels;
    const Scratch terms = times > 1 ? call.workers.Allocate(count * times) : NoScratch();
    if (times > 1 && !terms) return true;
    DepthwiseInputGradient(call.workers, WithChannels(w, features), call.input(1), call.input(2),
                           terms ? terms.get() : call.floats());
    call.workers.ParallelRanges(terms ? count : 0, 4 * times, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        call.floats()[i] = std::accumulate(&terms[i * times], &terms[i * times] + times, 0.f);
    });
    return true;
  });
}

// Adds what the padding's zeros give, which is NaN for a gradient that is not finite.
void MultiplyPadding(const Window& w, int64_t features, const float* gradient, float* result) {
  const auto sees_input = [](const Extent& e, int64_t output, int64_t tap) {
    return tap >= e.FirstTap(output) && tap < e.EndTap(output);
  };
  for (int64_t pixel = 0; pixel < w.batch * w.output_pixels(); ++pixel, gradient += features) {
    for (int64_t tap = 0; tap < w.taps(); ++tap) {
      if (sees_input(w.y, pixel / w.x.output % w.y.output, tap / w.x.taps) &&
          sees_input(w.x, pixel % w.x.output, tap % w.x.taps)) {
        continue;
      }
      for (int64_t i = 0; i < features; ++i) result[tap * features + i] += 0 * gradient[i];
    }
  }
}

Step FilterGradientStep(const Window& w, const Shape& filter, bool may_decline) {
  return *StepOf(filter, [=, features = filter[2] * filter[3]](const Call& call) {
    WithRepeats(call, w, features, [&](const float* images) {
      DepthwiseFilterGradient(call.workers, WithChannels(w, features), images, call.input(2),
                              call.floats());
    });
    // On stock, an infinite gradient also meets the padding's zeros. Here it shows in the result,
    // which is quicker to check, unless its window lies wholly in the padding.
    const bool is_finite = w.y.has_empty_window() || w.x.has_empty_window()
                               ? AllFinite(call.input(2), w.batch * w.output_pixels() * features)
                               : AllFinite(call.floats(), w.taps() * features);
    if (!is_finite && !may_decline) MultiplyPadding(w, features, call.input(2), call.floats());
    return is_finite || !may_decline;
  });
}

}  // namespace

Step DepthwiseStep(Window window, int64_t features) {
  return WithSlices(
      window, {{InputFloats(window), 0}}, [=](const Window& w) { return ForwardStep(w, features); },
      window.taps() * features);
}

Step DepthwiseInputGradientStep(const Window& window, int64_t features, bool may_decline) {
  return WithSlices(
      window, {{0, 0, window.output_pixels() * features}},
      [=](const Window& w) { return InputGradientStep(w, features, may_decline); },
      window.taps() * features);
}

Step DepthwiseFilterGradientStep(const Window& window, const Shape& filter, bool may_decline) {
  const int64_t floats = window.output_pixels() * filter[2] * filter[3];
  return WithSlices(
      window, {{InputFloats(window), 0, floats}, ElementCount(filter), /*sums=*/true},
      [=](const Window& w) { return FilterGradientStep(w, filter, may_decline); },
      ElementCount(filter));
}

}  // namespace tenon::kernels
