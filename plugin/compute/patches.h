// The patches of a convolution's images, as the rows of a matrix that reads them where they lie.

#ifndef TENON_PLUGIN_COMPUTE_PATCHES_H_
#define TENON_PLUGIN_COMPUTE_PATCHES_H_

#include <algorithm>
#include <cstdint>

#include "plugin/compute/axis.h"
#include "plugin/compute/window.h"
#include "plugin/compute/workers.h"

namespace tenon {

// The first group's, over images that are padded if they need it. The matrix has no data.
inline Matrix PatchesOf(const Window& w, int64_t images) {
  const auto extent = [&](const auto& axis) { return w.is_padded() ? axis.span() : axis.input; };
  const int64_t row = extent(w.x) * w.channels, plane = extent(w.y) * row;
  return {nullptr,
          {{images, extent(w.z) * plane},
           {w.z.output, w.z.stride * plane},
           {w.y.output, w.y.stride * row},
           {w.x.output, w.x.stride * w.channels}},
          {{w.z.taps, w.z.dilation * plane},
           {w.y.taps, w.y.dilation * row},
           {w.x.taps, w.x.dilation * w.channels},
           {w.channels / w.groups, 1}}};
}

// The patches of `images` images, one to a row, with a padded copy behind them if one is needed.
class Patches {
 public:
  Patches(const Workers& workers, const Window& w, const float* input, int64_t images) {
    if (w.is_padded()) {
      padded_ = workers.Allocate(images * w.z.span() * w.y.span() * w.x.span() * w.channels);
      if (padded_) Pad(workers, w, input, images);
      input = padded_.get();
    } else {
      // Negative padding skips inputs.
      input -= ((w.z.before * w.y.input + w.y.before) * w.x.input + w.x.before) * w.channels;
    }
    first_ = PatchesOf(w, images);
    first_.data = input;
    group_step_ = w.channels / w.groups;
  }

  // False if memory ran out.
  explicit operator bool() const { return first_.data; }

  Matrix OfGroup(int64_t group) const {
    return {first_.data + group * group_step_, first_.rows, first_.columns};
  }

 private:
  void Pad(const Workers& workers, const Window& w, const float* input, int64_t images) {
    const int64_t depth = w.z.span(), height = w.y.span(), width = w.x.span(), c = w.channels;
    const int64_t left = std::clamp<int64_t>(w.x.before, 0, width);
    const int64_t right = std::clamp(w.x.before + w.x.input, left, width);
    workers.ParallelRanges(images * depth * height, 2 * width * c, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        float* to = &padded_[i * width * c];
        const int64_t plane = i / height, y = i % height - w.y.before;
        const int64_t z = plane % depth - w.z.before;
        if (z < 0 || z >= w.z.input || y < 0 || y >= w.y.input || left == right) {
          std::fill_n(to, width * c, 0.f);
          continue;
        }
        const int64_t row = (plane / depth * w.z.input + z) * w.y.input + y;
        std::fill_n(to, left * c, 0.f);
        std::copy_n(input + (row * w.x.input + left - w.x.before) * c, (right - left) * c,
                    to + left * c);
        std::fill(to + right * c, to + width * c, 0.f);
      }
    });
  }

  Scratch padded_ = NoScratch();
  Matrix first_;
  int64_t group_step_;
};

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_PATCHES_H_
