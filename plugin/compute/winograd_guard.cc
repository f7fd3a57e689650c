#include "plugin/compute/winograd_guard.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <mutex>
#include <set>
#include <utility>

#include "plugin/compute/finite.h"
#include "plugin/compute/gemm.h"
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

// The part of `size` inputs from `first` on that is no padding.
std::pair<int64_t, int64_t> Inside(const Extent& extent, int64_t first, int64_t size) {
  const int64_t begin = std::clamp<int64_t>(first, 0, extent.input);
  return {begin, std::clamp(first + size, begin, extent.input)};
}

// Appends the tile's outputs whose window has no magnitude of `enough`.
void SearchTile(const Window& w, const float* magnitudes, int64_t image, int64_t top, int64_t left,
                float enough, Overshadowed& found) {
  for (int64_t y = top; y < std::min(top + 4, w.y.output); ++y) {
    const auto [first_row, end_row] = Inside(w.y, y - w.y.before, 3);
    for (int64_t x = left; x < std::min(left + 4, w.x.output); ++x) {
      const auto [first_column, end_column] = Inside(w.x, x - w.x.before, 3);
      float own = 0;
      for (int64_t i = first_row; i < end_row; ++i) {
        for (int64_t j = first_column; j < end_column; ++j)
          own = std::max(own, magnitudes[i * w.x.input + j]);
      }
      if (own < enough)
        (own > 0 ? found.faint : found.blank).push_back((image * w.y.output + y) * w.x.output + x);
    }
  }
}

// Appends the overshadowed outputs of a row of tiles, given the magnitudes of its image's pixels.
// `lows` and `highs` have room for a row of those.
void SearchRow(const Window& w, const float* magnitudes, int64_t image, int64_t top,
               float* __restrict lows, float* __restrict highs, Overshadowed& found) {
  const int64_t y0 = top - w.y.before, width = w.x.input;
  std::fill_n(lows, width, INFINITY);
  std::fill_n(highs, width, 0.f);
  for (auto [y, end] = Inside(w.y, y0, kSpan); y < end; ++y) {
    for (int64_t x = 0; x < width; ++x) {
      const float value = magnitudes[y * width + x];
      lows[x] = value < lows[x] ? value : lows[x];
      highs[x] = value > highs[x] ? value : highs[x];
    }
  }
  for (int64_t left = 0; left < w.x.output; left += 4) {
    const int64_t x0 = left - w.x.before;
    float least = INFINITY, most = 0;
    for (auto [x, end] = Inside(w.x, x0, kSpan); x < end; ++x) {
      least = std::min(least, lows[x]);
      most = std::max(most, highs[x]);
    }
    const bool every_window_has_a_pixel =
        y0 > -3 && x0 > -3 && y0 + 3 < w.y.input && x0 + 3 < width;
    if (least < most / kWidestRange || !every_window_has_a_pixel)
      SearchTile(w, magnitudes, image, top, left, most / kWidestRange, found);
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

constexpr int kNegative = 1, kPositive = 2;
// So many floats of each point stay in the cache while they are transformed and measured.
constexpr int64_t kChunkFloats = 512;

// Writes these channels of a filter's gradient, and adds to the sums of FinishFilterGradient.
// Returns the signs that the middle tap has beyond doubt.
int TransformChannels(const WinogradTiles& tiles, const float* points, int64_t step, int64_t begin,
                      int64_t end, float* gradient, float* of_channels, float* of_features) {
  const Magnitudes magnitudes = Magnitudes::Get();
  const int64_t c = tiles.window.channels, n = tiles.features, taps = tiles.window.taps();
  const int64_t chunk = CeilDiv(kChunkFloats, n);
  std::vector<float> largest(chunk * n);
  int signs = 0;
  for (int64_t first = begin; first < end; first += chunk) {
    const int64_t rows = std::min(chunk, end - first);
    float* const own = gradient + first * n;
    tiles.ToFilterGradient(points + first * n, step, rows * n, own);
    magnitudes.largest_of_columns(points + first * n, tiles.points(), step, rows * n,
                                  largest.data());
    for (int64_t tap = 0; tap <= taps; ++tap) {
      magnitudes.sum(tap < taps ? own + tap * c * n : largest.data(), rows, n,
                     of_channels + tap * c + first, of_features + tap * n);
    }
    for (int64_t i = 0; i < rows * n && signs != (kNegative | kPositive); ++i) {
      const float middle = own[taps / 2 * c * n + i] * kMostCancellation;
      signs |= middle < -largest[i] ? kNegative : middle > largest[i] ? kPositive : 0;
    }
  }
  return signs;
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
        std::vector<float> room(2 * w.x.input);
        for (int64_t row = begin; row < end; ++row) {
          const int64_t image = row / tiles.down(), top = row % tiles.down() * 4;
          SearchRow(w, &magnitudes[image * w.input_pixels()], image, top, &room[0],
                    &room[w.x.input], found);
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

bool FinishFilterGradient(const Workers& workers, const WinogradTiles& tiles, const float* points,
                          int64_t step, const float* input, const float* output_gradient,
                          float* gradient) {
  const int64_t c = tiles.window.channels, n = tiles.features, taps = tiles.window.taps();
  const int64_t tasks = std::min(c, workers.TasksFor(2 * tiles.points() * c * n));
  // Sums of magnitudes, for each tap and then for the largest points.
  std::vector<float> of_channels((taps + 1) * c), of_features((taps + 1) * n);
  std::atomic<int> signs{0};
  SumOfParts(workers, tasks, of_features.size(), of_features.data(), [&](int64_t task, float* own) {
    std::fill_n(own, of_features.size(), 0.f);
    signs |= TransformChannels(tiles, points, step, c * task / tasks, c * (task + 1) / tasks,
                               gradient, of_channels.data(), own);
  });
  if (signs != (kNegative | kPositive) || !AllFinite(of_channels.data(), taps * c)) return false;
  std::set<int64_t> doubtful;  // Channels, and then features.
  const auto doubt = [&](const std::vector<float>& sums, int64_t count, int64_t first) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      for (int64_t i = 0; i < count; ++i) {
        if (!(sums[tap * count + i] * kMostCancellation >= sums[taps * count + i]))
          doubtful.insert(first + i);
      }
    }
  };
  doubt(of_channels, c, 0);
  doubt(of_features, n, c);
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
