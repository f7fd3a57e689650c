#include "plugin/compute/few_channels.h"

#include <algorithm>

#include "plugin/compute/gemm.h"

namespace tenon {
namespace {

// As many as an image has. A pixel is then one short vector.
constexpr int64_t kFewChannels = 4;
// The GEMM makes about so many patches at a time, which the second-level cache holds.
constexpr int64_t kBandPixels = 256;
// So many of them stay in the first-level cache while they are added, tap by tap.
constexpr int64_t kRunPixels = 64;

// Into how many tasks an image's rows are cut. Each repeats the patches on its border.
int64_t PartsOfImage(const Window& w, int threads) {
  const int64_t most = w.y.input / (4 * w.y.taps * w.y.dilation);
  const int64_t for_all = CeilDiv(threads, w.batch * w.z.input);
  return for_all == 1 ? 1
                      : std::clamp<int64_t>(most, 1, most >= 2 * for_all ? 2 * for_all : for_all);
}

// Adds the patches of one row of the source, `pitch` apart, to an image of kFewChannels channels,
// whose spare ones take whatever follows in the patch.
void AddPatches(const Window& w, const float* patches, int64_t pitch, int64_t y, float* image) {
  const int64_t stride = w.x.stride;
  for (int64_t left = 0; left < w.x.output; left += kRunPixels) {
    for (int64_t tx = 0; tx < w.x.taps; ++tx) {
      const int64_t first = std::max(left, w.x.FirstOutput(tx));
      const int64_t count = std::min(left + kRunPixels, w.x.EndOutput(tx)) - first;
      for (int64_t ty = w.y.FirstTap(y); ty < w.y.EndTap(y); ++ty) {
        const int64_t pixel =
            (w.y.First(y) + ty * w.y.dilation) * w.x.input + w.x.First(first) + tx * w.x.dilation;
        const int64_t tap = first * pitch + (ty * w.x.taps + tx) * w.channels;
        for (int64_t x = 0; x < count; ++x) {
          float* const to = image + (pixel + x * stride) * kFewChannels;
          float sums[kFewChannels];
          for (int i = 0; i < kFewChannels; ++i) sums[i] = to[i] + patches[tap + x * pitch + i];
          std::copy_n(sums, kFewChannels, to);
        }
      }
    }
  }
}

// Multiplies by the weights, which it packs apart for each tap along the depth of a volume.
class PatchMaker {
 public:
  PatchMaker(const Workers& workers, const Window& w, const Matrix& weights)
      : workers_(workers.Serial()),
        depth_(weights.rows.size()),
        band_(CeilDiv(kBandPixels, w.x.output)),
        band_pixels_(band_ * w.x.output) {
    const Axis& all = weights.columns;
    const Axis columns{{w.y.taps * w.x.taps, all.Offset(w.channels)}, {w.channels, all.Offset(1)}};
    // The panels' zeros count as columns, since whole vectors are the faster to store.
    pitch_ = PackedSize({nullptr, weights.rows, columns}) / depth_;
    packed_ = workers.Allocate(w.z.taps * depth_ * pitch_);
    for (int64_t tap = 0; tap < w.z.taps && packed_; ++tap) {
      PackInto(workers, {weights.data + all.Offset(tap * columns.size()), weights.rows, columns},
               &packed_[tap * depth_ * pitch_]);
    }
  }

  // False if memory ran out.
  explicit operator bool() const { return packed_ != nullptr; }
  int64_t band_floats() const { return band_pixels_ * pitch_; }

  // Adds to the window's rows of an image what one plane of the source gives them through that tap.
  void AddPlane(const Window& w, int64_t tap, const float* plane, float* patches,
                float* image) const {
    const int64_t end = w.y.EndOutput(0);
    for (int64_t row = w.y.FirstOutput(w.y.taps - 1); row < end; row += band_) {
      const int64_t rows = std::min(band_, end - row), count = rows * w.x.output;
      Multiply(workers_, {Matrix::RowMajor(plane + row * w.x.output * depth_, count, depth_),
                          Matrix::RowMajor(nullptr, depth_, pitch_), patches, Axis(count, pitch_),
                          &packed_[tap * depth_ * pitch_]});
      for (int64_t y = 0; y < rows; ++y)
        AddPatches(w, patches + y * w.x.output * pitch_, pitch_, row + y, image);
    }
  }

 private:
  const Workers workers_;
  const int64_t depth_, band_, band_pixels_;  // The second is in rows of the source.
  int64_t pitch_;
  Scratch packed_ = NoScratch();
};

// Drops the spare channels, and applies the epilogue.
void StorePixels(const float* image, int64_t pixels, int64_t channels, const Epilogue& epilogue,
                 float* result) {
  const int64_t pitch = epilogue.pitch ? epilogue.pitch : channels;
  const int64_t whole = epilogue.pitch ? 0 : std::max<int64_t>(0, pixels - kFewChannels);
  for (int64_t i = 0; i < whole; ++i)
    std::copy_n(image + i * kFewChannels, kFewChannels, result + i * pitch);
  for (int64_t i = whole; i < pixels; ++i)
    std::copy_n(image + i * kFewChannels, channels, result + i * pitch);
  for (int64_t i = 0; i < pixels && epilogue.has_terms(); ++i)
    epilogue.At(i * pitch, 0).ApplyToRow(channels, result + i * pitch);
  if (epilogue.on_finished) (*epilogue.on_finished)(result, {pixels * channels});
}

}  // namespace

bool SuitsPatchSums(const Window& w, int64_t depth) {
  return w.channels <= kFewChannels && w.y.taps * w.x.taps > 1 && depth >= 16 && w.groups == 1;
}

bool HasPatchSumsFor(const Window& w, int threads) {
  return 2 * w.batch * w.z.input * PartsOfImage(w, threads) >= threads;
}

void SumPatches(const Workers& workers, const Window& w, const Matrix& weights, const float* source,
                const Epilogue& epilogue, float* images) {
  const PatchMaker maker(workers, w, weights);
  if (!maker) return;
  const int64_t parts = PartsOfImage(w, workers.threads()), depth = weights.rows.size();
  const int64_t plane_floats = w.y.output * w.x.output * depth;
  const int64_t sum_floats = kFewChannels * (1 + CeilDiv(w.y.input, parts) * w.x.input);
  const int64_t tasks = w.batch * w.z.input * parts;
  workers.ParallelRanges(tasks, w.z.taps * plane_floats / parts, [&](int64_t begin, int64_t end) {
    const Scratch patches = workers.Allocate(maker.band_floats() + sum_floats);
    for (int64_t task = begin; task < end && patches; ++task) {
      const int64_t plane = task / parts, top = w.y.input * (task % parts) / parts;
      Window part = w;
      part.y.input = w.y.input * (task % parts + 1) / parts - top;
      part.y.before += top;
      // The last patch's spare channels are the first of these zeros.
      std::fill_n(&patches[maker.band_floats()], sum_floats, 0.f);
      float* const sums = &patches[maker.band_floats() + kFewChannels];
      for (int64_t tap = 0; tap < w.z.taps; ++tap) {
        const int64_t reach = plane % w.z.input + w.z.before - tap * w.z.dilation;
        if (reach < 0 || reach % w.z.stride || reach / w.z.stride >= w.z.output) continue;
        const int64_t from = plane / w.z.input * w.z.output + reach / w.z.stride;
        maker.AddPlane(part, tap, source + from * plane_floats, patches.get(), sums);
      }
      const int64_t offset =
          (plane * w.y.input + top) * w.x.input * (epilogue.pitch ? epilogue.pitch : w.channels);
      StorePixels(sums, part.y.input * w.x.input, w.channels, epilogue.At(offset, 0),
                  images + offset);
    }
  });
}

std::optional<Window> MirrorOfFewFeatures(const Window& w, int64_t features) {
  Window mirror = w;
  mirror.channels = features;
  for (Extent* e : {&mirror.z, &mirror.y, &mirror.x}) {
    if (e->stride != 1 || e->has_empty_window()) return std::nullopt;
    *e = {e->output, e->input, e->taps, 1, e->dilation, (e->taps - 1) * e->dilation - e->before};
  }
  return SuitsPatchSums(mirror, w.channels) ? std::optional(mirror) : std::nullopt;
}

}  // namespace tenon
