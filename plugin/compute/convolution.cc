#include "plugin/compute/convolution.h"

#include <algorithm>

#include "plugin/compute/gemm.h"
#include "plugin/compute/phases.h"
#include "plugin/compute/winograd.h"

namespace tenon {
namespace {

// Images are padded in groups of about this many output pixels, which then sit in the cache.
constexpr int64_t kGroupPixels = 512;
// As many as an image has.
constexpr int64_t kFewChannels = 4;

// The patches of `images` images, one to a row, with a padded copy behind them if one is needed.
class Patches {
 public:
  Patches(const Workers& workers, const Window& w, const float* input, int64_t images) {
    int64_t height = w.y.input, width = w.x.input;
    if (w.is_padded()) {
      height = w.y.span(), width = w.x.span();
      padded_ = workers.Allocate(images * height * width * w.channels);
      if (padded_) Pad(workers, w, input, images);
      input = padded_.get();
    } else {
      // Negative padding skips inputs.
      input -= (w.y.before * width + w.x.before) * w.channels;
    }
    const int64_t row = width * w.channels;
    matrix = {
        input,
        {{images, height * row},
         {w.y.output, w.y.stride * row},
         {w.x.output, w.x.stride * w.channels}},
        {{w.y.taps, w.y.dilation * row}, {w.x.taps, w.x.dilation * w.channels}, {w.channels, 1}}};
  }

  Matrix matrix;  // With null data if memory ran out.

 private:
  void Pad(const Workers& workers, const Window& w, const float* input, int64_t images) {
    const int64_t height = w.y.span(), width = w.x.span(), c = w.channels;
    const int64_t left = std::clamp<int64_t>(w.x.before, 0, width);
    const int64_t right = std::clamp(w.x.before + w.x.input, left, width);
    workers.ParallelRanges(images * height, 2 * width * c, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        float* to = &padded_[i * width * c];
        const int64_t y = i % height - w.y.before;
        if (y < 0 || y >= w.y.input || left == right) {
          std::fill_n(to, width * c, 0.f);
          continue;
        }
        const int64_t pixel = (i / height * w.y.input + y) * w.x.input + left - w.x.before;
        std::fill_n(to, left * c, 0.f);
        std::copy_n(input + pixel * c, (right - left) * c, to + left * c);
        std::fill(to + right * c, to + width * c, 0.f);
      }
    });
  }

  Scratch padded_ = NoScratch();
};

// How many images to pad at once: a few on each thread, or all of them on all threads together.
int64_t GroupSize(const Workers& workers, const Window& w) {
  const int64_t size = CeilDiv(kGroupPixels, w.output_pixels());
  return w.is_padded() && w.batch >= 4 * size * workers.threads() ? size : w.batch;
}

void ConvolveInto(const Workers& workers, const Window& w, const float* input, const Matrix& filter,
                  const float* packed, const Epilogue& epilogue, const Destination& out) {
  const int64_t group = GroupSize(workers, w);
  Scratch own_packed = NoScratch();
  if (!packed && group < w.batch) {
    own_packed = Pack(workers, filter);
    if (!(packed = own_packed.get())) return;
  }
  const Workers inner = group < w.batch ? workers.Serial() : workers;
  workers.ParallelFor(CeilDiv(w.batch, group), [&](int64_t task) {
    const int64_t first = task * group, images = std::min(group, w.batch - first);
    const Patches patches(inner, w, input + first * w.input_pixels() * w.channels, images);
    if (!patches.matrix.data) return;
    Multiply(inner, {patches.matrix, filter, out.data + first * out.image, out.Pixels(w, images),
                     packed, false, epilogue.At(first * out.image, 0)});
  });
}

// Adds the patches of one row of outputs to an image, a tap and a channel at a time.
void AddPatches(const Window& w, const float* patches, int64_t y, float* image) {
  const int64_t c = w.channels, patch = w.taps() * c, step = w.x.stride * c;
  for (int64_t ty = w.y.FirstTap(y); ty < w.y.EndTap(y); ++ty) {
    for (int64_t tx = 0; tx < w.x.taps; ++tx) {
      const int64_t first = w.x.FirstOutput(tx), count = w.x.EndOutput(tx) - first;
      const int64_t pixel =
          (w.y.First(y) + ty * w.y.dilation) * w.x.input + w.x.First(first) + tx * w.x.dilation;
      for (int64_t channel = 0; channel < c && count > 0; ++channel) {
        const float* from = patches + first * patch + (ty * w.x.taps + tx) * c + channel;
        float* to = image + pixel * c + channel;
        for (int64_t x = 0; x < count; ++x) to[x * step] += from[x * patch];
      }
    }
  }
}

// With few channels, a GEMM into the gradient itself would leave most of each vector idle. One into
// whole patches does not, and those are then added to the pixels that they cover.
void InputGradientByPatches(const Workers& workers, const Window& w, const float* filter,
                            const float* output_gradient, int64_t features, float* input_gradient) {
  const int64_t c = w.channels, patch = w.taps() * c, band = CeilDiv(kGroupPixels / 2, w.x.output);
  const Matrix transposed = FilterMatrix(w, filter, features).Transposed();
  const Scratch packed = Pack(workers, transposed);
  if (!packed) return;
  workers.ParallelRanges(w.batch, w.output_pixels() * features, [&](int64_t begin, int64_t end) {
    const Scratch patches = workers.Allocate(band * w.x.output * patch);
    for (int64_t image = begin; image < end && patches; ++image) {
      float* const result = input_gradient + image * w.input_pixels() * c;
      std::fill_n(result, w.input_pixels() * c, 0.f);
      for (int64_t top = 0; top < w.y.output; top += band) {
        const int64_t pixels = std::min(band, w.y.output - top) * w.x.output;
        const float* gradient =
            output_gradient + (image * w.output_pixels() + top * w.x.output) * features;
        Multiply(workers.Serial(), {Matrix::RowMajor(gradient, pixels, features), transposed,
                                    patches.get(), Axis(pixels, patch), packed.get()});
        for (int64_t y = top; (y - top) * w.x.output < pixels; ++y)
          AddPatches(w, &patches[(y - top) * w.x.output * patch], y, result);
      }
    }
  });
}

}  // namespace

void Convolve(const Workers& workers, const Window& w, const float* input, const Matrix& filter,
              const float* packed_filter, const Epilogue& epilogue, float* output) {
  const int64_t features = filter.columns.size();
  ConvolveInto(workers, w, input, filter, packed_filter, epilogue,
               Destination::Dense(w, features, output));
}

void ConvolutionInputGradient(const Workers& workers, const Window& w, const float* filter,
                              const float* output_gradient, int64_t features,
                              float* input_gradient) {
  if (w.channels <= kFewChannels && w.taps() > 1 && features >= 16 && w.batch >= workers.threads())
    return InputGradientByPatches(workers, w, filter, output_gradient, features, input_gradient);
  const int64_t tap = w.channels * features;
  ForEachPhase(
      workers, w, input_gradient, [&](const Phase& y, const Phase& x, const Destination& out) {
        const Matrix flipped{filter + (y.last_tap * w.x.taps + x.last_tap) * tap,
                             {{y.extent.taps, -y.tap_step * w.x.taps * tap},
                              {x.extent.taps, -x.tap_step * tap},
                              {features, 1}},
                             Axis(w.channels, features)};
        const Window phase{w.batch, y.extent, x.extent, features};
        const auto winograd = Winograd::IfFaster(phase, w.channels, Winograd::Use::kGradient);
        if (!winograd || w.y.stride * w.x.stride > 1)
          return ConvolveInto(workers, phase, output_gradient, flipped, nullptr, {}, out);
        const Scratch prepared = winograd->Prepare(workers, flipped);
        if (prepared &&
            !winograd->Convolve(workers, output_gradient, flipped, prepared.get(), {}, out.data)) {
          ConvolveInto(workers, phase, output_gradient, flipped,
                       winograd->DirectPanels(prepared.get()), {}, out);
        }
      });
}

void ConvolutionFilterGradient(const Workers& workers, const Window& w, const float* input,
                               const float* output_gradient, int64_t features,
                               float* filter_gradient) {
  const auto winograd = Winograd::IfFaster(w, features, Winograd::Use::kGradient);
  if (winograd && winograd->FilterGradient(workers, input, output_gradient, filter_gradient))
    return;
  const int64_t rows = w.taps() * w.channels, pixels = w.output_pixels();
  // Each part has a gradient of its own to add up, which must cost little beside its products.
  const int64_t group = rows * features <= 64 << 10 ? GroupSize(workers, w) : w.batch;
  const int64_t groups = CeilDiv(w.batch, group), parts = std::min(groups, workers.most_tasks());
  const Workers inner = groups > 1 ? workers.Serial() : workers;
  SumOfParts(workers, parts, rows * features, filter_gradient, [&](int64_t part, float* sum) {
    const int64_t begin = groups * part / parts, end = groups * (part + 1) / parts;
    for (int64_t i = begin; i < end; ++i) {
      const int64_t first = i * group, images = std::min(group, w.batch - first);
      const Patches patches(inner, w, input + first * w.input_pixels() * w.channels, images);
      if (!patches.matrix.data) return;
      const Matrix gradient =
          Matrix::RowMajor(output_gradient + first * pixels * features, images * pixels, features);
      Multiply(inner, {patches.matrix.Transposed(), gradient, sum, Axis(rows, features), nullptr,
                       /*accumulate=*/i > begin});
    }
  });
}

}  // namespace tenon
