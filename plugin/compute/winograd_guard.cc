#include "plugin/compute/winograd_guard.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <mutex>
#include <set>

#include "plugin/compute/magnitudes.h"

namespace tenon {
namespace {

// A pixel's magnitude is one number for all features, so no feature may weigh a channel this much
// less than the sizes of that channel's and that feature's other weights lead one to expect.
constexpr float kWidestImbalance = 256;

// How much larger than an output's own window the rest of its tile may be. A tile of 4 rounds about
// five units of its largest value, so an output's error stays below 2e-5 of its own scale.
constexpr float kWidestRange = 32;

// In ordinary training the largest point is about 20 times a gradient's value.
constexpr float kMostCancellation = 1024;

constexpr int kSpan = 6;  // Of a tile of 4.

// Appends the tile's overshadowed outputs, given the magnitudes of its image's pixels.
void SearchTile(const Window& w, const float* magnitudes, int64_t image, int64_t top, int64_t left,
                Overshadowed& found) {
  const int64_t y0 = top - w.y.before, x0 = left - w.x.before;
  const auto over = [&](int64_t y_first, int64_t x_first, int64_t size, const auto& visit) {
    const int64_t y_end = std::min(y_first + size, w.y.input);
    const int64_t x_end = std::min(x_first + size, w.x.input);
    for (int64_t y = std::max<int64_t>(y_first, 0); y < y_end; ++y) {
      for (int64_t x = std::max<int64_t>(x_first, 0); x < x_end; ++x)
        visit(magnitudes[y * w.x.input + x]);
    }
  };
  float least = INFINITY, most = 0;
  over(y0, x0, kSpan, [&](float value) {
    least = std::min(least, value);
    most = std::max(most, value);
  });
  const float enough = most / kWidestRange;
  const bool every_window_has_a_pixel =
      y0 > -3 && x0 > -3 && y0 + 3 < w.y.input && x0 + 3 < w.x.input;
  if (least >= enough && every_window_has_a_pixel) return;
  for (int64_t y = top; y < std::min(top + 4, w.y.output); ++y) {
    for (int64_t x = left; x < std::min(left + 4, w.x.output); ++x) {
      float own = 0;
      over(y - w.y.before, x - w.x.before, 3, [&](float value) { own = std::max(own, value); });
      if (own < enough)
        (own > 0 ? found.faint : found.blank).push_back((image * w.y.output + y) * w.x.output + x);
    }
  }
}

// Sums the gradient of one channel's or one feature's weights over its nonzero pixels, unless those
// are more than an eighth of all.
bool SumSparseTerms(const WinogradTiles& tiles, bool is_channel, int64_t index, const float* input,
                    const float* output_gradient, float* gradient) {
  const Window& w = tiles.window;
  const int64_t c = w.channels, n = tiles.features;
  struct Images {
    const float* data;
    int64_t height, width, depth;
  };
  const Images inputs{input, w.y.input, w.x.input, c},
      outputs{output_gradient, w.y.output, w.x.output, n};
  const Images &own = is_channel ? inputs : outputs, &other = is_channel ? outputs : inputs;
  const int64_t pixels = w.batch * own.height * own.width, direction = is_channel ? -1 : 1;
  std::vector<double> sums(w.taps() * other.depth);
  for (int64_t pixel = 0, terms = 0; pixel < pixels; ++pixel) {
    const double value = own.data[pixel * own.depth + index];
    if (value == 0) continue;
    if (++terms > pixels / 8) return false;
    const int64_t row = pixel / own.width, image = row / own.height;
    for (int64_t tap = 0; tap < w.taps(); ++tap) {
      const int64_t y = row % own.height + direction * (tap / w.x.taps - w.y.before);
      const int64_t x = pixel % own.width + direction * (tap % w.x.taps - w.x.before);
      if (y < 0 || y >= other.height || x < 0 || x >= other.width) continue;
      const float* factors =
          other.data + ((image * other.height + y) * other.width + x) * other.depth;
      for (int64_t i = 0; i < other.depth; ++i) sums[tap * other.depth + i] += value * factors[i];
    }
  }
  for (int64_t tap = 0; tap < w.taps(); ++tap) {
    for (int64_t i = 0; i < other.depth; ++i)
      gradient[tap * c * n + (is_channel ? index * n + i : i * n + index)] =
          sums[tap * other.depth + i];
  }
  return true;
}

}  // namespace

bool IsOrdinaryFilter(const WinogradTiles& tiles, const float* filter, float* weights) {
  const int64_t c = tiles.window.channels, n = tiles.features;
  std::vector<float> low(n), high(n);
  std::fill_n(weights, c, 0.f);
  int64_t zeros = 0;
  for (int64_t tap = 0; tap < tiles.window.taps(); ++tap)
    zeros += Magnitudes::Get().survey(filter + tap * c * n, c, n, low.data(), high.data(), weights);
  if (zeros || std::count(low.begin(), low.end(), 0.f) || std::count(high.begin(), high.end(), 0.f))
    return false;
  if (tiles.size == 2) return true;  // Which needs no magnitudes.

  const float largest = *std::max_element(weights, weights + c);
  std::vector<float> least(n), own(n);
  for (int64_t j = 0; j < n; ++j)
    least[j] = std::max(high[j], -low[j]) / largest / kWidestImbalance;
  int faint = 0;
  for (int64_t i = 0; i < c && !faint; ++i) {
    Magnitudes::Get().largest_of_columns(filter + i * n, 9, c * n, n, own.data());
    for (int64_t j = 0; j < n; ++j) faint += own[j] < least[j] * weights[i];
  }
  return !faint;
}

std::optional<Overshadowed> FindOvershadowedPixels(const Workers& workers,
                                                   const WinogradTiles& tiles, const float* input,
                                                   const float* weights) {
  // In a tile of 2, each output is made of its own window's values alone.
  Overshadowed pixels;
  if (tiles.size == 2) return pixels;
  const Window& w = tiles.window;
  const Scratch magnitudes = workers.Allocate(w.batch * w.input_pixels());
  if (!magnitudes) return std::nullopt;
  workers.ParallelRanges(w.batch * w.input_pixels(), w.channels, [&](int64_t begin, int64_t end) {
    Magnitudes::Get().largest_of_rows(input + begin * w.channels, end - begin, w.channels, weights,
                                      &magnitudes[begin]);
  });
  std::mutex mutex;
  workers.ParallelRanges(
      w.batch * tiles.down(), 2 * kSpan * kSpan * tiles.across(), [&](int64_t begin, int64_t end) {
        Overshadowed found;
        for (int64_t row = begin; row < end; ++row) {
          const int64_t image = row / tiles.down(), top = row % tiles.down() * 4;
          for (int64_t left = 0; left < w.x.output; left += 4)
            SearchTile(w, &magnitudes[image * w.input_pixels()], image, top, left, found);
        }
        std::lock_guard lock(mutex);
        pixels.faint.insert(pixels.faint.end(), found.faint.begin(), found.faint.end());
        pixels.blank.insert(pixels.blank.end(), found.blank.begin(), found.blank.end());
      });
  if (static_cast<int64_t>(pixels.faint.size()) > w.batch * w.output_pixels() / 4)
    return std::nullopt;
  std::sort(pixels.faint.begin(), pixels.faint.end());
  return pixels;
}

bool MendFilterGradient(const Workers& workers, const WinogradTiles& tiles, const float* points,
                        const float* input, const float* output_gradient, float* gradient) {
  const Magnitudes magnitudes = Magnitudes::Get();
  const int64_t c = tiles.window.channels, n = tiles.features;
  std::vector<float> largest(n), scale(c + n), own(c + n);  // The channels', then the features'.
  bool has_negative = false, has_positive = false;
  for (int64_t i = 0; i < c; ++i) {
    magnitudes.largest_of_columns(points + i * n, tiles.points(), c * n, n, largest.data());
    magnitudes.sum(largest.data(), 1, n, &scale[i], &scale[c]);
    for (int64_t j = 0; j < n && !(has_negative && has_positive); ++j) {
      const float center = gradient[(tiles.window.taps() / 2 * c + i) * n + j] * kMostCancellation;
      has_negative |= center < -largest[j];
      has_positive |= center > largest[j];
    }
  }
  if (!has_negative || !has_positive) return false;
  std::set<int64_t> doubtful;
  for (int64_t tap = 0; tap < tiles.window.taps(); ++tap) {
    std::fill(own.begin(), own.end(), 0.f);
    magnitudes.sum(gradient + tap * c * n, c, n, &own[0], &own[c]);
    for (int64_t i = 0; i < c + n; ++i) {
      if (!(own[i] * kMostCancellation >= scale[i])) doubtful.insert(i);
    }
  }
  if (static_cast<int64_t>(doubtful.size()) > (c + n) / 4) return false;
  std::atomic<bool> is_mended{true};
  // The two kinds write the same weights, so they take turns.
  for (const bool is_channel : {true, false}) {
    const auto middle = doubtful.lower_bound(c);
    const std::vector<int64_t> some(is_channel ? doubtful.begin() : middle,
                                    is_channel ? middle : doubtful.end());
    workers.ParallelFor(some.size(), [&](int64_t i) {
      if (is_mended && !SumSparseTerms(tiles, is_channel, some[i] - (is_channel ? 0 : c), input,
                                       output_gradient, gradient))
        is_mended = false;
    });
  }
  return is_mended;
}

}  // namespace tenon
