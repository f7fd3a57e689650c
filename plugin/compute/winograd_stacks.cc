// Winograd's part for volumes and strides, which both become the channels of a plain 2-D
// convolution. A *stack* is a copy of the images that holds side by side the planes that one output
// plane sees, and the pixels that one stride passes. So a 4 by 4 filter of stride 2 becomes a 2 by
// 2 one over four times the channels.

#include <algorithm>

#include "plugin/compute/rearrange.h"
#include "plugin/compute/winograd.h"

namespace tenon {
namespace {

// So many floats of such images are made at a time, for each thread. They stay in its cache.
constexpr int64_t kStackedFloats = 160 << 10;
// But reading a large filter, and transforming its gradient, takes about so many tiles to repay.
constexpr int64_t kLeastTiles = 192;

// How many neighbours along a row or column become one pixel.
int64_t Fold(const Extent& e) { return e.dilation == 1 && e.taps % e.stride == 0 ? e.stride : 1; }

Extent Folded(const Extent& e) {
  const int64_t taps = e.taps / Fold(e);
  return taps == e.taps ? e : Extent{e.output + taps - 1, e.output, taps, 1, 1, 0};
}

// As a window whose outputs are the stack's pixels, and whose taps are what each holds.
Extent Gathering(const Extent& e) {
  const int64_t fold = Fold(e);
  return {e.input, Folded(e).input, fold, fold, 1, fold > 1 ? e.before : 0};
}

// Copies the images of the output planes [first, first + count).
void Stack(const Workers& workers, const Window& unstacked, const float* input, int64_t first,
           int64_t count, float* images) {
  const int64_t c = unstacked.channels;
  const Window w{0, Gathering(unstacked.y), Gathering(unstacked.x), c, unstacked.z};
  const int64_t width = w.taps() * c, across = w.x.output;
  const int64_t first_whole = w.x.FirstOutput(0), end_whole = w.x.EndOutput(w.x.taps - 1);
  workers.ParallelRanges(count * w.y.output, 2 * across * width, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t plane = first + row / w.y.output, z = plane % w.z.output, y = row % w.y.output;
      float* const to = images + row * across * width;
      const int64_t front = w.z.FirstTap(z), back = w.z.EndTap(z);
      const int64_t top = w.y.FirstTap(y), bottom = w.y.EndTap(y);
      const bool meets_padding = back - front < w.z.taps || bottom - top < w.y.taps;
      std::fill_n(to, (meets_padding ? across : first_whole) * width, 0.f);
      std::fill(to + end_whole * width, to + across * width, 0.f);
      for (int64_t dz = front; dz < back; ++dz) {
        const int64_t source = plane / w.z.output * w.z.input + w.z.First(z) + dz * w.z.dilation;
        for (int64_t dy = top; dy < bottom; ++dy) {
          const float* const from =
              input + (source * w.y.input + w.y.First(y) + dy) * w.x.input * c;
          for (int64_t dx = 0; dx < w.x.taps; ++dx) {
            const int64_t left = w.x.FirstOutput(dx), pixels = w.x.EndOutput(dx) - left;
            if (pixels <= 0) continue;
            CopyMatrix(
                workers.Serial(),
                {from + (w.x.First(left) + dx) * c, Axis(pixels, w.x.stride * c), Axis(c, 1)},
                to + left * width + ((dz * w.y.taps + dy) * w.x.taps + dx) * c,
                Axis(pixels, width));
          }
        }
      }
    }
  });
}

}  // namespace

std::optional<Window> Winograd::Stacked(const Window& w) {
  const int64_t fold = Fold(w.y) * Fold(w.x);
  if (w.is_flat() && fold == 1) return std::nullopt;
  Window images{w.batch * w.z.output, Folded(w.y), Folded(w.x), w.z.taps * fold * w.channels};
  images.groups = w.groups;
  return images;
}

Axis Winograd::StackedRows(const Axis& rows) const {
  if (!unstacked_) return rows;
  const Window& w = *unstacked_;
  const int64_t c = w.channels, row = w.x.taps * c, down = Fold(w.y), along = Fold(w.x);
  return {{w.y.taps / down, rows.Offset(down * row)},
          {w.x.taps / along, rows.Offset(along * c)},
          {w.z.taps, rows.Offset(w.y.taps * row)},
          {down, rows.Offset(row)},
          {along, rows.Offset(c)},
          {c, rows.Offset(1)}};
}

bool Winograd::ForEachStack(const Workers& workers, const float* input,
                            const StackBody& body) const {
  const Window& all = tiles_.window;
  const int64_t floats = all.input_pixels() * all.channels;
  const int64_t most = std::max(kStackedFloats * workers.threads() / floats,
                                CeilDiv(kLeastTiles, tiles_.down() * tiles_.across()));
  const int64_t planes = CeilDiv(all.batch, CeilDiv(all.batch, most));
  const Scratch images = workers.Allocate(planes * floats);
  Winograd flat = *this;
  flat.unstacked_.reset();
  for (int64_t first = 0; first < all.batch && images; first += planes) {
    const int64_t count = std::min(planes, all.batch - first);
    Stack(workers, *unstacked_, input, first, count, images.get());
    const int64_t pixel = first * all.output_pixels();
    if (!body(flat.WithBatch(count), images.get(), pixel)) return false;
  }
  return true;
}

bool Winograd::ConvolveStacks(const Workers& workers, const float* input, const Matrix& filter,
                              const float* prepared, const Epilogue& epilogue,
                              const Destination& output) const {
  const Matrix stacked{filter.data, StackedRows(filter.rows), filter.columns};
  return ForEachStack(
      workers, input, [&](const Winograd& flat, const float* images, int64_t pixel) {
        Destination planes = output;
        if (unstacked_->z.output > 1) planes.image = output.plane;
        const int64_t offset = pixel / tiles_.window.output_pixels() * planes.image;
        planes.data += offset;
        return flat.Convolve(workers, images, stacked, prepared, epilogue.At(offset, 0), planes);
      });
}

bool Winograd::FilterGradientOfStacks(const Workers& workers, const float* input,
                                      const float* gradient, float* result) const {
  const int64_t n = tiles_.features, rows = tiles_.window.taps() * tiles_.window.channels;
  const Axis places = StackedRows(Axis(rows, n));
  const Scratch part = workers.Allocate(rows * n);
  if (!part) return true;
  return ForEachStack(workers, input,
                      [&](const Winograd& flat, const float* images, int64_t pixel) {
                        if (!flat.FilterGradient(workers, images, gradient + pixel * n, part.get()))
                          return false;
                        workers.ParallelRanges(rows, 3 * n, [&](int64_t begin, int64_t end) {
                          for (int64_t row = begin; row < end; ++row) {
                            float* const sums = result + places.Offset(row);
                            for (int64_t i = 0; i < n; ++i)
                              sums[i] = (pixel ? sums[i] : 0) + part[row * n + i];
                          }
                        });
                        return true;
                      });
}

}  // namespace tenon
