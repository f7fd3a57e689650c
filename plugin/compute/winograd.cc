#include "plugin/compute/winograd.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <vector>

#include "plugin/compute/gemm.h"
#include "plugin/compute/isa.h"
#include "plugin/compute/rearrange.h"
#include "plugin/compute/winograd_guard.h"

namespace tenon {
namespace {

// What one thread may fill of its second-level cache with the filter, and with tiles.
constexpr int64_t kFilterFloats = 160 << 10, kTileFloats = 64 << 10;
// A filter of so many floats can be read from the last-level cache by each thread.
constexpr int64_t kRereadFloats = 640 << 10;
// Tiles to a block where all threads share it: enough to repay reading the filter from memory.
constexpr int64_t kSharedTiles = 96;

// A product is fastest on a multiple of this many rows, and of a third as many steps.
constexpr int64_t kGroup = 12;

// In multiply-adds, for each float that is stacked.
constexpr double kStackingCost = 16;

// With fewer channels, blocks of tiles are too short for a scaled filter.
constexpr int64_t kLeastScaled = 128;
// The time of a GEMM with a scaled B, over that of the usual one.
constexpr double kScaledTime = 0.8;

// Room for a block's points.
struct Points {
  Points(const Workers& workers, const WinogradTiles& tiles, int64_t count, int64_t width)
      : width(width),
        step(OddLines(count * width)),
        memory(workers.Allocate(tiles.points() * step)) {}

  float* Tile(int64_t index) const { return &memory[index * width]; }
  float* Point(int64_t index) const { return &memory[index * step]; }

  const int64_t width, step;
  const Scratch memory;
};

// The tiles, with what their transforms of images need. Without `zeros`, memory ran out.
struct ReadyTiles : WinogradTiles {
  ReadyTiles(const Workers& workers, const WinogradTiles& tiles)
      : WinogradTiles(tiles), memory(workers.Allocate(std::max(window.channels, features))) {
    if (memory) std::fill_n(memory.get(), std::max(window.channels, features), 0.f);
    zeros = memory.get();
    lookahead = workers.lookahead();
  }

  const Scratch memory;
};

// Blocks are even, and where that costs little, whole groups of tiles.
int64_t BlockStart(int64_t total, int64_t block, int64_t blocks) {
  const int64_t start = total * block / blocks;
  return block == blocks || total < 2 * kGroup * blocks ? start : start / kGroup * kGroup;
}

int64_t TilesInCache(const WinogradTiles& t) {
  // Every CPU with AVX-512 has a second-level cache of 1 MiB or more.
  const int64_t floats = t.lanes == kMaxLanes ? kTileFloats * 25 / 16 : kTileFloats;
  return std::max<int64_t>(24, floats / (t.points() * (t.window.channels + t.features)));
}

// Computes these output pixels directly, from a copy of their patches.
void ConvolvePixels(const Workers& workers, const Window& w, const std::vector<int64_t>& pixels,
                    const float* input, const Matrix& filter, const Epilogue& epilogue,
                    const Destination& output) {
  const Axis places = output.Pixels(w, w.batch);
  const int64_t c = w.channels, n = filter.columns.size(), total = pixels.size();
  const int64_t most = std::min(total, 2 * kSharedTiles * workers.threads());
  const Scratch memory = total ? workers.Allocate(most * (9 * c + 2 * n)) : NoScratch();
  for (int64_t first = 0; first < total && memory; first += most) {
    const int64_t count = std::min(most, total - first);
    float *patches = memory.get(), *residuals = patches + most * 9 * c,
          *sums = residuals + most * n;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t pixel = pixels[first + i], image = pixel / w.output_pixels();
      for (int64_t tap = 0; tap < 9; ++tap) {
        const int64_t y = w.y.First(pixel / w.x.output % w.y.output) + tap / 3;
        const int64_t x = w.x.First(pixel % w.x.output) + tap % 3;
        float* to = patches + (i * 9 + tap) * c;
        if (y < 0 || y >= w.y.input || x < 0 || x >= w.x.input) {
          std::fill_n(to, c, 0.f);
        } else {
          std::copy_n(input + ((image * w.y.input + y) * w.x.input + x) * c, c, to);
        }
      }
      if (epilogue.residual)
        std::copy_n(epilogue.residual + places.Offset(pixel), n, residuals + i * n);
    }
    Product product{Matrix::RowMajor(patches, count, 9 * c), filter, sums, Axis(count, n)};
    product.epilogue = epilogue;
    if (epilogue.residual) product.epilogue.residual = residuals;
    Multiply(workers, product);
    for (int64_t i = 0; i < count; ++i)
      std::copy_n(sums + i * n, n, output.data + places.Offset(pixels[first + i]));
  }
}

// Sets these output pixels to what a sum of 0 gives.
void ClearPixels(const Workers& workers, const Window& w, const std::vector<int64_t>& pixels,
                 int64_t features, const Epilogue& epilogue, const Destination& output) {
  const Axis places = output.Pixels(w, w.batch);
  workers.ParallelRanges(pixels.size(), 2 * features, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t offset = places.Offset(pixels[i]);
      std::fill_n(output.data + offset, features, 0.f);
      epilogue.At(offset, 0).ApplyToRow(features, output.data + offset);
    }
  });
}

bool is_enabled = true;

}  // namespace

void Winograd::SetEnabled(bool enabled) { is_enabled = enabled; }

std::optional<Winograd> Winograd::IfFaster(const Window& given, int64_t features, Use use,
                                           int threads) {
  const std::optional<Window> stacked = Stacked(given);
  const Window w = stacked.value_or(given);
  if (!is_enabled || !WinogradTiles::Suit(w) || std::min(w.channels, features) < kMaxLanes)
    return std::nullopt;
  // In multiply-adds. Fetching a weight costs about 16 of them, transforming and packing one 48
  // more, and transforming a value of an image 7. A few threads leave memory the time to deliver
  // cached weights while they multiply.
  const auto with_fetching = [&](double uses) {
    return use == Use::kInference && threads <= 4 ? std::hypot(uses, 16) : uses + 16;
  };
  const double weights = static_cast<double>(w.channels) * features;
  const auto is_scaled = [&](int64_t rows, int64_t depth) {
    return use == Use::kInference && PrefersScaled(Matrix::RowMajor(nullptr, rows, depth),
                                                   Matrix::RowMajor(nullptr, depth, features));
  };
  const auto uses = [&](int64_t rows, bool scaled) { return rows * (scaled ? kScaledTime : 1); };
  const int64_t pixels = w.batch * w.output_pixels();
  // A volume with planes of 2 by 2 taps gains only where the estimate is well ahead.
  const double margin = w.taps() == 4 && !given.is_flat() ? 0.65 : 0.85;
  double least = margin * w.taps() * weights *
                 with_fetching(uses(pixels, is_scaled(pixels, w.taps() * w.channels)));
  if (stacked) least -= kStackingCost * w.batch * w.input_pixels() * w.channels;
  std::optional<Winograd> best;
  for (int size = 2; size <= (w.taps() == 9 ? 4 : 2); size += 2) {
    if (use == Use::kTraining && size + std::max(w.y.taps, w.x.taps) - 1 > 4) break;
    const WinogradTiles tiles{w, features, size};
    const bool scaled =
        is_scaled(tiles.count(), w.channels) && std::min(w.channels, features) >= kLeastScaled;
    const double per_weight =
        with_fetching(uses(tiles.count(), scaled)) + (use == Use::kInference ? 0 : 48);
    const double cost =
        tiles.points() * (weights * per_weight + tiles.count() * 7 * (w.channels + features));
    if (cost >= least) continue;
    least = cost;
    best = Winograd(tiles);
    best->cost_ = cost, best->is_scaled_ = scaled;
  }
  if (best && stacked) best->unstacked_ = given;
  return best;
}

std::string Winograd::Key() const {
  const Window& w = unstacked_ ? *unstacked_ : tiles_.window;
  std::string key = is_scaled_ ? "scaled winograd" : "winograd";
  for (const int64_t number : {int64_t{tiles_.size}, w.z.taps, w.y.taps, w.x.taps,
                               tiles_.window.y.taps, tiles_.window.x.taps})
    key += " " + std::to_string(number);
  return key + " ";
}

int64_t Winograd::transformed_floats() const {
  const Matrix point = Matrix::RowMajor(nullptr, tiles_.window.channels, tiles_.features);
  return tiles_.points() * (is_scaled_ ? ScaledSize(point) : OddLines(PackedSize(point)));
}

bool Winograd::FilterFitsCache() const { return transformed_floats() <= kFilterFloats; }

Scratch Winograd::Prepare(const Workers& workers, const Matrix& filter) const {
  Scratch prepared = NoScratch();
  const auto room = [&](int64_t floats) { return (prepared = workers.Allocate(floats)).get(); };
  return PrepareIn(workers, filter, room) ? std::move(prepared) : NoScratch();
}

bool Winograd::PrepareInto(const Workers& workers, const Matrix& filter, float* prepared) const {
  return PrepareIn(workers, filter, [&](int64_t) { return prepared; });
}

bool Winograd::PrepareIn(const Workers& workers, const Matrix& filter,
                         const std::function<float*(int64_t)>& room) const {
  const int64_t c = tiles_.window.channels, n = tiles_.features;
  const Axis rows = StackedRows(filter.rows);
  const bool is_dense = filter.columns.is_contiguous() && rows.is_one_run() && rows.step() == n;
  const Scratch dense = is_dense ? NoScratch() : workers.Allocate(filter.rows.size() * n);
  if (!is_dense && !dense) return false;
  if (dense)
    CopyMatrix(workers, {filter.data, rows, filter.columns}, dense.get(), Axis(rows.size(), n));
  const float* taps = dense ? dense.get() : filter.data;

  std::vector<float> header(header_floats());
  const bool is_ordinary = IsOrdinaryFilter(tiles_, taps, header.data());
  header[c] = is_ordinary;
  float* const prepared =
      room(is_ordinary ? prepared_floats() : header_floats() + PackedSize(filter));
  if (!prepared) return false;
  float* const body = std::copy(header.begin(), header.end(), prepared);
  if (!is_ordinary) {
    PackInto(workers, filter, body);
  } else if (!is_scaled_) {
    Transform(workers, taps, body);
  } else {
    return TransformAndScale(workers, taps, body);
  }
  return true;
}

const float* Winograd::DirectPanels(const float* prepared) const {
  return prepared[tiles_.window.channels] ? nullptr : prepared + header_floats();
}

// Straight into the GEMM's panels, since a large filter's points would go to memory and back.
void Winograd::Transform(const Workers& workers, const float* taps, float* packed) const {
  const int64_t c = tiles_.window.channels, n = tiles_.features, points = tiles_.points();
  const int64_t width = PanelWidth(Matrix::RowMajor(nullptr, c, n));
  const int64_t step = transformed_floats() / points;
  workers.ParallelRanges(
      CeilDiv(n, width) * c, 2 * points * std::min(width, n), [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          const int64_t left = i / c * width, row = i % c, columns = std::min(width, n - left);
          const int64_t padded = RoundUp(columns, tiles_.lanes);
          float* const to = packed + left * c + row * padded;
          tiles_.FromFilter(taps + row * n + left, c * n, columns, to, step);
          for (int64_t p = 0; p < points && columns < padded; ++p)
            std::fill_n(to + p * step + columns, padded - columns, 0.f);
        }
      });
}

bool Winograd::TransformAndScale(const Workers& workers, const float* taps, float* scaled) const {
  const int64_t c = tiles_.window.channels, n = tiles_.features;
  const Points points(workers, tiles_, c, n);
  if (!points.memory) return false;
  workers.ParallelRanges(c, 2 * tiles_.points() * n, [&](int64_t begin, int64_t end) {
    tiles_.FromFilter(taps + begin * n, c * n, (end - begin) * n, points.Tile(begin), points.step);
  });
  const int64_t size = transformed_floats() / tiles_.points();
  workers.ParallelRanges(tiles_.points(), 2 * size, [&](int64_t begin, int64_t end) {
    for (int64_t p = begin; p < end; ++p)
      ScaleInto(workers.Serial(), Matrix::RowMajor(points.Point(p), c, n), &scaled[p * size]);
  });
  return true;
}

bool Winograd::Convolve(const Workers& workers, const float* input, const Matrix& filter,
                        const float* prepared, const Epilogue& epilogue, float* output) const {
  const int64_t pitch = epilogue.pitch ? epilogue.pitch : tiles_.features;
  return Convolve(workers, input, filter, prepared, epilogue,
                  Destination::Dense(tiles_.window, pitch, output));
}

bool Winograd::Convolve(const Workers& workers, const float* input, const Matrix& filter,
                        const float* prepared, const Epilogue& epilogue,
                        const Destination& output) const {
  if (DirectPanels(prepared)) return false;
  if (unstacked_) return ConvolveStacks(workers, input, filter, prepared, epilogue, output);
  const auto overshadowed = FindOvershadowedPixels(workers, tiles_, input, /*weights=*/prepared);
  if (!overshadowed || !ConvolveTiles(workers, input, prepared + header_floats(), epilogue, output))
    return false;
  ConvolvePixels(workers, tiles_.window, overshadowed->faint, input, filter, epilogue, output);
  ClearPixels(workers, tiles_.window, overshadowed->blank, tiles_.features, epilogue, output);
  return true;
}

bool Winograd::ConvolveTiles(const Workers& workers, const float* input, const float* filter,
                             const Epilogue& epilogue, const Destination& output) const {
  const int64_t c = tiles_.window.channels, n = tiles_.sum_width(), total = tiles_.count(),
                points = tiles_.points();
  const int64_t filter_step = transformed_floats() / points;
  // Either each thread takes small blocks through all three stages, or all share each stage. That
  // reads the filter less often, but moves every point from one core to another twice.
  const bool fits = FilterFitsCache();
  const bool apart =
      transformed_floats() <= kRereadFloats && total >= (fits ? 1 : 4) * kGroup * workers.threads();
  const Workers outer = apart ? workers : workers.Serial(),
                inner = apart ? workers.Serial() : workers;
  const int64_t blocks =
      RoundUp(CeilDiv(total, apart && fits ? TilesInCache(tiles_) : kSharedTiles), outer.threads());
  const ReadyTiles tiles(workers, tiles_);
  if (!tiles.zeros) return true;
  PackedMatrix packed;
  (is_scaled_ ? packed.scaled : packed.panels) = filter;
  std::atomic<bool> finite{true};
  outer.ParallelRanges(blocks, kTileFloats, [&](int64_t first_block, int64_t end_block) {
    const Points inputs(inner, tiles_, CeilDiv(total, blocks) + kGroup, c),
        sums(inner, tiles_, CeilDiv(total, blocks) + kGroup, n);
    for (int64_t block = first_block; block < end_block && inputs.memory && sums.memory; ++block) {
      const int64_t first = BlockStart(total, block, blocks),
                    count = BlockStart(total, block + 1, blocks) - first;
      inner.ParallelRanges(count, 2 * points * c, [&](int64_t begin, int64_t end) {
        tiles.FromInput(input, first + begin, first + end, inputs.Tile(begin), inputs.step);
      });
      MultiplySeries(inner,
                     {Matrix::RowMajor(inputs.Point(0), count, c), Matrix::RowMajor(nullptr, c, n),
                      sums.Point(0), Axis(count, n), packed},
                     {points, inputs.step, filter_step, sums.step});
      inner.ParallelRanges(count, 2 * points * n, [&](int64_t begin, int64_t end) {
        if (!tiles.ToOutput(sums.Tile(begin), sums.step, first + begin, first + end, epilogue,
                            output))
          finite = false;
      });
    }
  });
  return finite;
}

bool Winograd::FilterGradient(const Workers& workers, const float* input, const float* gradient,
                              float* result) const {
  if (unstacked_) return FilterGradientOfStacks(workers, input, gradient, result);
  const int64_t c = tiles_.window.channels, n = tiles_.features, total = tiles_.count(),
                points = tiles_.points();
  const int64_t step = OddLines(c * n);
  const Scratch sum = workers.Allocate(points * step);
  const ReadyTiles tiles(workers, tiles_);
  if (!sum || !tiles.zeros) return true;
  // The tiles are the depth here, so a block is longer than in Convolve.
  const int64_t blocks = CeilDiv(
      total, std::max<int64_t>(TilesInCache(tiles_), FilterFitsCache() ? 64 : 2 * kSharedTiles));
  const int64_t parts =
      FilterFitsCache() ? std::clamp<int64_t>(blocks / 2, 1, workers.most_tasks()) : 1;
  const Workers inner = parts > 1 ? workers.Serial() : workers;
  SumOfParts(workers, parts, points * step, sum.get(), [&](int64_t part, float* own) {
    for (int64_t p = 0; p < points; ++p)
      std::fill(own + p * step + c * n, own + (p + 1) * step, 0.f);
    const Points inputs(inner, tiles_, CeilDiv(total, blocks) + kGroup, c),
        gradients(inner, tiles_, CeilDiv(total, blocks) + kGroup, n);
    const int64_t first_block = blocks * part / parts, end_block = blocks * (part + 1) / parts;
    for (int64_t block = first_block; block < end_block && inputs.memory && gradients.memory;
         ++block) {
      const int64_t first = BlockStart(total, block, blocks),
                    count = BlockStart(total, block + 1, blocks) - first;
      inner.ParallelRanges(count, 2 * points * (c + n), [&](int64_t begin, int64_t end) {
        tiles.FromInput(input, first + begin, first + end, inputs.Tile(begin), inputs.step);
        tiles.FromOutputGradient(gradient, first + begin, first + end, gradients.Tile(begin),
                                 gradients.step);
      });
      MultiplySeries(inner,
                     {Matrix::RowMajor(inputs.Point(0), count, c).Transposed(),
                      Matrix::RowMajor(gradients.Point(0), count, n), own, Axis(c, n), nullptr,
                      /*accumulate=*/block > first_block},
                     {points, inputs.step, gradients.step, step});
    }
  });
  return FinishFilterGradient(workers, tiles_, sum.get(), step, input, gradient, result);
}

}  // namespace tenon
