// Winograd's part for volumes. The planes that one output plane sees are copied side by side, as
// the channels of one image, and that is convolved in two dimensions.

#include <algorithm>

#include "plugin/compute/rearrange.h"
#include "plugin/compute/winograd.h"

namespace tenon {
namespace {

// So many floats of such images are made at a time, for each thread. They stay in its cache.
constexpr int64_t kStackedFloats = 160 << 10;
// But reading a large filter, and transforming its gradient, takes about so many tiles to repay.
constexpr int64_t kLeastTiles = 192;

// Copies the images of the output planes [first, first + count).
void Stack(const Workers& workers, const Window& w, const float* input, int64_t first,
           int64_t count, float* images) {
  const int64_t c = w.channels, width = w.z.taps * c, row_floats = w.x.input * c;
  workers.ParallelRanges(count * w.y.input, 2 * w.x.input * width, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t plane = first + row / w.y.input, z = plane % w.z.output;
      float* const to = images + row * w.x.input * width;
      const int64_t front = w.z.FirstTap(z), taps = w.z.EndTap(z) - front;
      if (taps < w.z.taps) std::fill_n(to, w.x.input * width, 0.f);
      for (int64_t tap = front; tap < front + taps; ++tap) {
        const int64_t source = plane / w.z.output * w.z.input + w.z.First(z) + tap * w.z.dilation;
        const float* const from = input + (source * w.y.input + row % w.y.input) * row_floats;
        CopyMatrix(workers.Serial(), Matrix::RowMajor(from, w.x.input, c), to + tap * c,
                   Axis(w.x.input, width));
      }
    }
  });
}

}  // namespace

Window Winograd::Stacked(const Window& w) {
  Window images{w.batch * w.z.output, w.y, w.x, w.z.taps * w.channels};
  images.groups = w.groups;
  return images;
}

Axis Winograd::StackedRows(const Axis& rows) const {
  if (!volume_) return rows;
  const Window& w = *volume_;
  const int64_t c = w.channels;
  return {{w.y.taps, rows.Offset(w.x.taps * c)},
          {w.x.taps, rows.Offset(c)},
          {w.z.taps, rows.Offset(w.y.taps * w.x.taps * c)},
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
  flat.volume_.reset();
  for (int64_t first = 0; first < all.batch && images; first += planes) {
    const int64_t count = std::min(planes, all.batch - first);
    Stack(workers, *volume_, input, first, count, images.get());
    const int64_t pixel = first * all.output_pixels();
    if (!body(flat.WithBatch(count), images.get(), pixel)) return false;
  }
  return true;
}

bool Winograd::ConvolveVolumes(const Workers& workers, const float* input, const Matrix& filter,
                               const float* prepared, const Epilogue& epilogue,
                               float* output) const {
  const Matrix stacked{filter.data, StackedRows(filter.rows), filter.columns};
  return ForEachStack(
      workers, input, [&](const Winograd& flat, const float* images, int64_t pixel) {
        const int64_t offset = pixel * (epilogue.pitch ? epilogue.pitch : tiles_.features);
        return flat.Convolve(workers, images, stacked, prepared, epilogue.At(offset, 0),
                             output + offset);
      });
}

bool Winograd::FilterGradientOfVolumes(const Workers& workers, const float* input,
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
