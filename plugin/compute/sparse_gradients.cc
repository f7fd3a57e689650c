#include "plugin/compute/sparse_gradients.h"

#include <algorithm>
#include <optional>

#include "plugin/compute/convolution.h"
#include "plugin/compute/gemm_panels.h"
#include "plugin/compute/gemm_sparse.h"
#include "plugin/compute/patches.h"
#include "plugin/compute/rearrange.h"
#include "plugin/compute/winograd.h"

namespace tenon {
namespace {

using gemm::Range;

// So many floats of patches stay in the second-level cache until they are added.
constexpr int64_t kBandFloats = 48 << 10, kLeastBandPixels = 48;
// A filter's gradient takes about so many pixels at a time.
constexpr int64_t kSetPixels = 1024;
// Each band reads all weights, and each part of a filter's gradient has a sum of its own to add up.
// That needs a filter that the cache holds, and so many pixels for each thread.
constexpr int64_t kMostWeights = 96 << 10, kLeastPixels = 512;
// Each form's time on Zen 3, as a share of the direct one's. The filter's is set lower than it is,
// since Winograd's filter gradient takes longer than its estimate.
constexpr double kInputTime = 0.45, kFilterTime = 0.35;

bool Gains(const Window& w, int64_t features, int threads, double time,
           const std::optional<Winograd>& winograd) {
  if (!gemm::CanSkipZeros() || !w.is_flat() || w.groups > 1 || w.channels % 16 ||
      w.taps() * w.channels < 64 || features < 32 || w.batch < 2 * threads) {
    return false;
  }
  const int64_t pixels = w.batch * w.output_pixels(), weights = w.taps() * w.channels * features;
  return weights <= kMostWeights && pixels >= kLeastPixels * threads &&
         (!winograd || time * pixels * weights < winograd->cost());
}

// Adds the patches of the outputs [begin, end), which count through all images.
void AddPatches(const Window& w, const float* __restrict patch, int64_t begin, int64_t end,
                float* __restrict images) {
  const int64_t c = w.channels;
  int64_t x = begin % w.x.output, y = begin / w.x.output % w.y.output;
  images += begin / w.output_pixels() * w.input_pixels() * c;
  for (int64_t i = begin; i < end; ++i, patch += w.taps() * c) {
    const int64_t tx = w.x.FirstTap(x), floats = (w.x.EndTap(x) - tx) * c;
    for (int64_t ty = w.y.FirstTap(y), last = w.y.EndTap(y); ty < last && floats > 0; ++ty) {
      const int64_t row = w.y.First(y) + ty * w.y.dilation;
      float* const to = images + (row * w.x.input + w.x.First(x) + tx) * c;
      const float* const from = patch + (ty * w.x.taps + tx) * c;
      for (int64_t j = 0; j < floats; ++j) to[j] += from[j];
    }
    if (++x < w.x.output) continue;
    x = 0;
    if (++y == w.y.output) y = 0, images += w.input_pixels() * c;
  }
}

}  // namespace

bool SuitsSparseInputGradient(const Window& w, int64_t features, int threads) {
  // The phases of a stride have filters so small that Winograd's algorithm saves less.
  const auto parts = InputGradient(w, features).parts();
  return w.x.dilation == 1 && Gains(w, features, threads, kInputTime,
                                    parts.size() == 1 ? parts[0].winograd : std::nullopt);
}

bool SuitsSparseFilterGradient(const Window& w, int64_t features, int threads) {
  return Gains(w, features, threads, kFilterTime,
               Winograd::IfFaster(w, features, Winograd::Use::kGradient));
}

void SparseInputGradient(const Workers& workers, const Window& w, const Matrix& weights,
                         const PackedMatrix& packed, const float* output_gradient,
                         float* input_gradient) {
  const int64_t features = weights.rows.size(), patch = weights.columns.size();
  const int64_t pixels = w.output_pixels(), image = w.input_pixels() * w.channels;
  const int64_t band = std::max(kLeastBandPixels, kBandFloats / patch);
  const Scratch own = packed.panels ? NoScratch() : Pack(workers, weights);
  if (!packed.panels && !own) return;
  workers.ParallelRanges(w.batch, pixels * patch * features / 32, [&](int64_t begin, int64_t end) {
    const Scratch patches = workers.Allocate(band * patch);
    if (!patches) return;
    const int64_t count = (end - begin) * pixels, bands = CeilDiv(count, band);
    for (int64_t i = 0, cleared = begin; i < bands; ++i) {
      const Range part = Range::Part(count, i, bands);
      const int64_t rows = part.end - part.begin;
      const int64_t first = begin * pixels + part.begin, last = first + rows;
      for (; cleared * pixels < last; ++cleared)
        std::fill_n(input_gradient + cleared * image, image, 0.f);
      Multiply(workers.Serial(),
               {Matrix::RowMajor(output_gradient + first * features, rows, features), weights,
                patches.get(), Axis(rows, patch), own ? own.get() : packed});
      AddPatches(w, patches.get(), first, last, input_gradient);
    }
  });
}

void SparseFilterGradient(const Workers& workers, const Window& w, const float* input,
                          const float* output_gradient, int64_t features, float* filter_gradient) {
  const int64_t patch = w.taps() * w.channels, pixels = w.output_pixels();
  const int64_t parts =
      std::min<int64_t>(w.batch, workers.threads() == 1 ? 1 : 2 * workers.threads());
  const Scratch transposed = workers.Allocate(features * patch);
  if (!transposed) return;
  SumOfParts(workers, parts, features * patch, transposed.get(), [&](int64_t part, float* sum) {
    const Range share = Range::Part(w.batch, part, parts);
    const int64_t count = share.end - share.begin;
    const int64_t sets = std::clamp<int64_t>(count * pixels / kSetPixels, 1, count);
    for (int64_t i = 0; i < sets; ++i) {
      const Range set = Range::Part(count, i, sets);
      const int64_t first = share.begin + set.begin, images = set.end - set.begin;
      const Patches patches(workers.Serial(), w, input + first * w.input_pixels() * w.channels,
                            images);
      if (!patches) return;
      const Matrix gradient =
          Matrix::RowMajor(output_gradient + first * pixels * features, images * pixels, features);
      Product product{gradient.Transposed(), patches.OfGroup(0), sum, Axis(features, patch)};
      product.accumulate = i > 0;
      product.may_copy_b = false;
      Multiply(workers.Serial(), product);
    }
  });
  CopyMatrix(workers, Matrix::RowMajor(transposed.get(), features, patch).Transposed(),
             filter_gradient, Axis(patch, features));
}

}  // namespace tenon
