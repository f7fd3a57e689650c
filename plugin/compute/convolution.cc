#include "plugin/compute/convolution.h"

#include <algorithm>
#include <atomic>

#include "plugin/compute/few_channels.h"
#include "plugin/compute/finite.h"
#include "plugin/compute/gemm.h"
#include "plugin/compute/patches.h"
#include "plugin/compute/rearrange.h"

namespace tenon {
namespace {

// Images are padded in sets of about this many output pixels, which then sit in the cache.
constexpr int64_t kSetPixels = 512;

// The first group's share of a filter or a gradient, and how far it is to the next one's.
struct Shares {
  Matrix OfGroup(int64_t group) const {
    return {first.data + group * step, first.rows, first.columns};
  }

  Matrix first;
  int64_t step;
};

// Calls `body(workers, group)` for each group: on one thread each, if they are enough for all.
template <typename Body>
void ForEachGroup(const Workers& workers, const Window& w, const Body& body) {
  if (w.groups < 2 * workers.threads()) {
    for (int64_t group = 0; group < w.groups; ++group) body(workers, group);
    return;
  }
  workers.ParallelFor(w.groups, [&](int64_t group) { body(workers.Serial(), group); });
}

// How many images to pad at once: a few on each thread, or all of them on all threads together.
int64_t ImagesAtOnce(const Workers& workers, const Window& w) {
  const int64_t size = CeilDiv(kSetPixels, w.output_pixels());
  // The groups of a convolution share each cache line of the images.
  const bool gains = w.is_padded() || w.groups > 1;
  return gains && w.batch >= 4 * size * workers.threads() ? size : w.batch;
}

void ConvolveInto(const Workers& workers, const Window& w, const float* input,
                  const Shares& filters, PackedMatrix packed, const Epilogue& epilogue,
                  const Destination& out) {
  const int64_t set = ImagesAtOnce(workers, w), columns = filters.first.columns.size();
  Scratch own_packed = NoScratch();
  if (!packed.panels && !packed.scaled && set < w.batch && w.groups == 1) {
    own_packed = (PrefersScaledFilter(w, filters.first) ? PackScaled : PackCompactly)(
        workers, filters.first);
    if (!own_packed) return;
    packed = ReadPacking(own_packed.get());
  }
  const Workers inner = set < w.batch ? workers.Serial() : workers;
  workers.ParallelFor(CeilDiv(w.batch, set), [&](int64_t task) {
    const int64_t first = task * set, images = std::min(set, w.batch - first);
    const Patches patches(inner, w, input + first * w.input_pixels() * w.channels, images);
    if (!patches) return;
    ForEachGroup(inner, w, [&](const Workers& own, int64_t group) {
      const int64_t offset = first * out.image + group * columns;
      Multiply(own, {patches.OfGroup(group), filters.OfGroup(group), out.data + offset,
                     out.Pixels(w, images), packed, false, epilogue.At(offset, group * columns)});
    });
  });
}

void DirectFilterGradient(const Workers& workers, const Window& w, const float* input,
                          const float* output_gradient, int64_t features, bool is_mirror,
                          float* filter_gradient) {
  const int64_t rows = w.taps() * w.channels / w.groups, pixels = w.output_pixels();
  const int64_t share = features / w.groups;
  // Each part has a gradient of its own to add up, which must cost little beside its products.
  const int64_t set = rows * features <= 64 << 10 ? ImagesAtOnce(workers, w) : w.batch;
  const int64_t sets = CeilDiv(w.batch, set), parts = std::min(sets, workers.most_tasks());
  const Workers inner = sets > 1 ? workers.Serial() : workers;
  SumOfParts(workers, parts, rows * features, filter_gradient, [&](int64_t part, float* sum) {
    const int64_t begin = sets * part / parts, end = sets * (part + 1) / parts;
    for (int64_t i = begin; i < end; ++i) {
      const int64_t first = i * set, images = std::min(set, w.batch - first);
      const Patches patches(inner, w, input + first * w.input_pixels() * w.channels, images);
      if (!patches) return;
      const Shares gradients{{output_gradient + first * pixels * features,
                              Axis(images * pixels, features), Axis(share, 1)},
                             share};
      ForEachGroup(inner, w, [&](const Workers& own, int64_t group) {
        Product product{patches.OfGroup(group).Transposed(), gradients.OfGroup(group),
                        sum + group * share, Axis(rows, features)};
        product.accumulate = i > begin;
        product.is_like_narrow = is_mirror;
        Multiply(own, product);
      });
    }
  });
}

// The mirror's taps, as steps through a filter from its last tap back.
Axis::Level ReversedTaps(const Window& w, int64_t features) {
  return {w.taps(), -w.channels * features};
}

// Returns false unless the features are few. With a filter that is not finite, the padding counts.
bool ConvolveByPatches(const Workers& workers, const Window& w, const float* input,
                       const Matrix& filter, const Epilogue& epilogue, float* output) {
  const int64_t features = filter.columns.size(), weights = filter.rows.size() * features;
  const std::optional<Window> mirror = MirrorOfFewFeatures(w, features);
  if (!mirror || !HasPatchSumsFor(*mirror, workers.threads()) || !AllFinite(filter.data, weights))
    return false;
  const Matrix reversed{filter.data + weights - w.channels * features,
                        Axis(w.channels, features),
                        {ReversedTaps(w, features), {features, 1}}};
  SumPatches(workers, *mirror, reversed, input, epilogue, output);
  return true;
}

// With few features, the two operands change places, so that the channels fill the vectors. That
// pads the gradient and not the images, so whatever is not finite is left to the usual way.
bool FilterGradientOfMirror(const Workers& workers, const Window& w, const float* input,
                            const float* output_gradient, int64_t features, float* result) {
  const std::optional<Window> mirror = MirrorOfFewFeatures(w, features);
  if (!mirror || !AllFinite(output_gradient, w.batch * w.output_pixels() * features)) return false;
  const int64_t tap = w.channels * features, size = w.taps() * tap;
  const Scratch mirrored = workers.Allocate(size);
  if (!mirrored) return true;
  DirectFilterGradient(workers, *mirror, output_gradient, input, w.channels, /*is_mirror=*/true,
                       mirrored.get());
  CopyMatrix(workers,
             {&mirrored[size - tap],
              {ReversedTaps(w, features), {w.channels, 1}},
              Axis(features, w.channels)},
             result, Axis(w.taps() * w.channels, features));
  return AllFinite(result, size);
}

}  // namespace

bool PrefersScaledFilter(const Window& w, const Matrix& filter) {
  return PrefersScaled(PatchesOf(w, w.batch), filter);
}

bool MayOverwriteResidual(const Window& w, const Matrix& filter) {
  return w.groups == 1 && !MirrorOfFewFeatures(w, filter.columns.size()) && SumsInOnePass(filter);
}

void Convolve(const Workers& workers, const Window& w, const float* input, const Matrix& filter,
              const PackedMatrix& packed_filter, const Epilogue& epilogue, float* output) {
  if (ConvolveByPatches(workers, w, input, filter, epilogue, output)) return;
  const int64_t features = filter.columns.size(), share = features / w.groups;
  ConvolveInto(workers, w, input,
               {{filter.data, filter.rows, Axis(share, filter.columns.step())}, share},
               packed_filter, epilogue,
               Destination::Dense(w, epilogue.pitch ? epilogue.pitch : features, output));
}

InputGradient::InputGradient(const Window& w, int64_t features, bool is_steady, int threads)
    : window_(w), features_(features) {
  const bool is_strided = w.z.stride * w.y.stride * w.x.stride > 1;
  // With a stride, this is often a decoder's forward pass.
  const auto use = is_steady    ? Winograd::Use::kInference
                   : is_strided ? Winograd::Use::kTraining
                                : Winograd::Use::kGradient;
  const bool has_even_planes = w.z.input % w.z.stride == 0;
  for (const Phases& phases : PhasesOf(w)) {
    const auto winograd = has_even_planes
                              ? Winograd::IfFaster(WindowOf(phases), w.channels, use, threads)
                              : std::nullopt;
    parts_.push_back({phases, winograd, floats_});
    floats_ += RoundUp(
        winograd ? winograd->prepared_floats() : PackedSize(Flipped(phases, nullptr)), kMaxLanes);
  }
}

InputGradient InputGradient::WithBatch(int64_t batch) const {
  InputGradient other = *this;
  other.window_.batch = batch;
  for (Part& part : other.parts_) {
    if (part.winograd) part.winograd = part.winograd->WithBatch(batch);
  }
  return other;
}

Window InputGradient::WindowOf(const Phases& p) const {
  return {window_.batch, p.y.extent, p.x.extent, features_, p.z.extent, window_.groups};
}

Matrix InputGradient::Flipped(const Phases& phases, const float* filter) const {
  const auto& [z, y, x] = phases;
  const int64_t channels = window_.channels / window_.groups, tap = channels * features_;
  const int64_t row = window_.x.taps * tap, plane = window_.y.taps * row;
  return {filter ? filter + z.last_tap * plane + y.last_tap * row + x.last_tap * tap : nullptr,
          {{z.extent.taps, -z.tap_step * plane},
           {y.extent.taps, -y.tap_step * row},
           {x.extent.taps, -x.tap_step * tap},
           {features_ / window_.groups, 1}},
          Axis(channels, features_)};
}

int64_t InputGradient::packed_floats() const {
  return SuitsPatchSums(window_, features_) || window_.groups > 1 ? 0 : floats_;
}

std::string InputGradient::PackingKey() const {
  std::string key = "flipped";
  for (const Extent& e : {window_.z, window_.y, window_.x}) key += " " + std::to_string(e.taps);
  for (const Part& part : parts_) {
    const Matrix flipped = Flipped(part.phases, nullptr);
    for (const Phase& phase : {part.phases.z, part.phases.y, part.phases.x})
      key += " " + std::to_string(phase.last_tap);
    key += " " + (part.winograd ? part.winograd->Key() : "") + flipped.rows.Key() +
           flipped.columns.Key();
  }
  return key;
}

Scratch InputGradient::Pack(const Workers& workers, const float* filter) const {
  Scratch packed = workers.Allocate(floats_);
  if (!packed) return packed;
  packed[0] = IsFinite(workers, filter, nullptr);
  for (const auto& [phases, winograd, offset] : parts_) {
    const Matrix flipped = Flipped(phases, filter);
    if (!winograd) {
      PackInto(workers, flipped, &packed[offset]);
    } else if (!winograd->PrepareInto(workers, flipped, &packed[offset])) {
      return NoScratch();
    }
  }
  return packed;
}

bool InputGradient::IsFinite(const Workers& workers, const float* filter,
                             const float* packed) const {
  if (packed) return packed[0];
  std::atomic<bool> is_finite{true};
  const int64_t weights = window_.taps() * window_.channels / window_.groups * features_;
  workers.ParallelRanges(weights, 1, [&](int64_t begin, int64_t end) {
    if (!AllFinite(filter + begin, end - begin)) is_finite = false;
  });
  return is_finite;
}

void InputGradient::Run(const Workers& workers, const float* filter, const float* packed,
                        const float* output_gradient, const Epilogue& epilogue,
                        float* input_gradient) const {
  if (SuitsPatchSums(window_, features_) && HasPatchSumsFor(window_, workers.threads())) {
    return SumPatches(workers, window_, FilterMatrix(window_, filter, features_).Transposed(),
                      output_gradient, epilogue, input_gradient);
  }
  auto next = parts_.begin();
  ForEachPhase(workers, window_, input_gradient, [&](const Phases& phases, const Destination& out) {
    const Part& part = *next++;
    const std::optional<Winograd>& winograd = part.winograd;
    const Matrix flipped = Flipped(phases, filter);
    const Epilogue terms = epilogue.At(out.data - input_gradient, 0);
    const Scratch own = winograd && !packed ? winograd->Prepare(workers, flipped) : NoScratch();
    const float* const ready = packed ? packed + part.offset : own.get();
    if (winograd &&
        (!ready || winograd->Convolve(workers, output_gradient, flipped, ready, terms, out)))
      return;
    ConvolveInto(workers, WindowOf(phases), output_gradient, {flipped, features_ / window_.groups},
                 winograd ? winograd->DirectPanels(ready) : ready, terms, out);
  });
}

void ConvolutionFilterGradient(const Workers& workers, const Window& w, const float* input,
                               const float* output_gradient, int64_t features,
                               float* filter_gradient) {
  if (FilterGradientOfMirror(workers, w, input, output_gradient, features, filter_gradient)) return;
  const auto winograd = Winograd::IfFaster(w, features, Winograd::Use::kGradient);
  if (winograd && winograd->FilterGradient(workers, input, output_gradient, filter_gradient))
    return;
  DirectFilterGradient(workers, w, input, output_gradient, features, /*is_mirror=*/false,
                       filter_gradient);
}

}  // namespace tenon
