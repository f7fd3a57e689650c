#include "plugin/compute/pool.h"

#include <atomic>

#include "plugin/compute/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugin/compute/pool.cc"
#include "hwy/foreach_target.h"
#include "plugin/compute/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

// The inputs that one output pixel sees.
struct Patch {
  template <typename Visit>
  HWY_INLINE void ForEach(const Visit& visit) const {
    for (int64_t z = 0, at = first; z < depth; ++z, at += plane) {
      if (height == 2 && width == 2) {  // The commonest, and too short for loops.
        visit(at), visit(at + pixel), visit(at + row), visit(at + row + pixel);
        continue;
      }
      for (int64_t y = 0; y < height; ++y) {
        for (int64_t x = 0; x < width; ++x) visit(at + y * row + x * pixel);
      }
    }
  }
  HWY_INLINE V Count() const { return Splat(static_cast<float>(depth * height * width)); }

  int64_t first, depth, height, width, plane, row, pixel;
};

// Calls `body(patch, output offset, access)` for each vector of the output rows [begin, end).
template <typename Body>
HWY_INLINE void ForEachOutput(const Window& w, int64_t begin, int64_t end, const Body& body) {
  const int64_t c = w.channels, row = w.x.input * c, plane = w.y.input * row;
  for (int64_t i = begin; i < end; ++i) {
    const int64_t y = i % w.y.output, top = w.y.FirstTap(y), height = w.y.EndTap(y) - top;
    const int64_t image = i / w.y.output / w.z.output, z = i / w.y.output % w.z.output;
    const int64_t front = w.z.FirstTap(z), depth = w.z.EndTap(z) - front;
    const int64_t start =
        (image * w.z.input + w.z.First(z) + front) * plane + (w.y.First(y) + top) * row;
    for (int64_t x = 0; x < w.x.output; ++x) {
      const int64_t left = w.x.FirstTap(x), width = w.x.EndTap(x) - left;
      const int64_t first = start + (w.x.First(x) + left) * c;
      ForEachVector(c, [&](int64_t j, auto access) HWY_ATTR {
        body(Patch{first + j, depth, height, width, plane, row, c}, (i * w.x.output + x) * c + j,
             access);
      });
    }
  }
}

template <typename Access>
HWY_INLINE V Largest(const Patch& patch, const float* input, Access access, V& witness) {
  V largest = access.Load(input + patch.first), sum = hn::Zero(D());
  patch.ForEach([&](int64_t at) HWY_ATTR {
    largest = hn::Max(largest, access.Load(input + at));
    sum = hn::Add(sum, access.Load(input + at));
  });
  witness = Witness(witness, sum);
  return largest;
}

bool MaxRows(const Window& w, const float* input, float* output, int64_t begin, int64_t end) {
  V witness = hn::Zero(D());
  ForEachOutput(w, begin, end, [&](const Patch& patch, int64_t to, auto access) HWY_ATTR {
    access.Store(Largest(patch, input, access, witness), output + to);
  });
  return SawOnlyFinite(witness);
}

bool MaxGradientRows(const Window& w, const float* input, const float* gradient, float* result,
                     int64_t begin, int64_t end) {
  V witness = hn::Zero(D());
  ForEachOutput(w, begin, end, [&](const Patch& patch, int64_t from, auto access) HWY_ATTR {
    const V largest = Largest(patch, input, access, witness);
    V unclaimed = access.Load(gradient + from);  // The first of equal inputs takes it all.
    patch.ForEach([&](int64_t at) HWY_ATTR {
      const auto wins = hn::Eq(access.Load(input + at), largest);
      access.Store(hn::Add(access.Load(result + at), hn::IfThenElseZero(wins, unclaimed)),
                   result + at);
      unclaimed = hn::IfThenZeroElse(wins, unclaimed);
    });
  });
  return SawOnlyFinite(witness);
}

// For windows that share no input, and together see them all, so that each is written once.
bool MaxGradientTiles(const Window& w, const float* input, const float* gradient, float* result,
                      int64_t begin, int64_t end) {
  const int64_t ahead = 2 * w.x.input * w.channels;
  V witness = hn::Zero(D());
  ForEachOutput(w, begin, end, [&](const Patch& patch, int64_t from, auto access) HWY_ATTR {
    const V largest = Largest(patch, input, access, witness);
    V unclaimed = access.Load(gradient + from);
    patch.ForEach([&](int64_t at) HWY_ATTR {
      Prefetch(input, at + ahead), Prefetch(result, at + ahead);
      const auto wins = hn::Eq(access.Load(input + at), largest);
      access.Store(hn::IfThenElseZero(wins, unclaimed), result + at);
      unclaimed = hn::IfThenZeroElse(wins, unclaimed);
    });
  });
  return SawOnlyFinite(witness);
}

void SharedMaxGradientRows(const Window& w, const float* input, const float* output,
                           const float* gradient, float* result, int64_t begin, int64_t end) {
  ForEachOutput(w, begin, end, [&](const Patch& patch, int64_t from, auto access) HWY_ATTR {
    const V largest = access.Load(output + from), share = access.Load(gradient + from);
    patch.ForEach([&](int64_t at) HWY_ATTR {
      const auto wins = hn::Lt(hn::Abs(hn::Sub(access.Load(input + at), largest)), Splat(1e-5f));
      access.Store(hn::Add(access.Load(result + at), hn::IfThenElseZero(wins, share)), result + at);
    });
  });
}

void AverageRows(const Window& w, const float* input, float* output, int64_t begin, int64_t end) {
  ForEachOutput(w, begin, end, [&](const Patch& patch, int64_t to, auto access) HWY_ATTR {
    V sum = hn::Zero(D());
    patch.ForEach([&](int64_t at) HWY_ATTR { sum = hn::Add(sum, access.Load(input + at)); });
    access.Store(hn::Div(sum, patch.Count()), output + to);
  });
}

void AverageGradientRows(const Window& w, const float* gradient, float* result, int64_t begin,
                         int64_t end) {
  ForEachOutput(w, begin, end, [&](const Patch& patch, int64_t from, auto access) HWY_ATTR {
    const V share = hn::Div(access.Load(gradient + from), patch.Count());
    patch.ForEach([&](int64_t at) HWY_ATTR {
      access.Store(hn::Add(access.Load(result + at), share), result + at);
    });
  });
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

HWY_EXPORT(MaxRows);
HWY_EXPORT(MaxGradientRows);
HWY_EXPORT(MaxGradientTiles);
HWY_EXPORT(SharedMaxGradientRows);
HWY_EXPORT(AverageRows);
HWY_EXPORT(AverageGradientRows);

namespace {

template <typename Body>
void OverRows(const Workers& workers, const Window& w, const Body& body) {
  workers.ParallelRanges(w.batch * w.z.output * w.y.output, w.x.output * w.channels * w.taps(),
                         body);
}

// Windows overlap, so each image's gradient is zeroed and added up by one thread.
template <typename Body>
void OverImages(const Workers& workers, const Window& w, float* gradient, const Body& body) {
  const int64_t size = w.input_pixels() * w.channels, rows = w.z.output * w.y.output;
  workers.ParallelRanges(w.batch, 3 * size, [&](int64_t begin, int64_t end) {
    for (int64_t image = begin; image < end; ++image) {
      std::fill_n(gradient + image * size, size, 0.f);
      body(image * rows, (image + 1) * rows);
    }
  });
}

}  // namespace

bool MaxPool(const Workers& workers, const Window& w, const float* input, float* output) {
  std::atomic<bool> finite{true};
  OverRows(workers, w, [&](int64_t begin, int64_t end) {
    if (!HWY_DYNAMIC_DISPATCH(MaxRows)(w, input, output, begin, end)) finite = false;
  });
  return finite;
}

bool MaxPoolGradient(const Workers& workers, const Window& w, const float* input,
                     const float* gradient, float* result) {
  std::atomic<bool> finite{true};
  const auto is_tiled = [](const Extent& e) {
    return e.taps == e.stride && e.span() - e.before >= e.input;
  };
  const bool tiles = is_tiled(w.z) && is_tiled(w.y) && is_tiled(w.x);
  const auto rows =
      tiles ? HWY_DYNAMIC_POINTER(MaxGradientTiles) : HWY_DYNAMIC_POINTER(MaxGradientRows);
  const auto body = [&](int64_t begin, int64_t end) {
    if (!rows(w, input, gradient, result, begin, end)) finite = false;
  };
  tiles ? OverRows(workers, w, body) : OverImages(workers, w, result, body);
  return finite;
}

void SharedMaxPoolGradient(const Workers& workers, const Window& w, const float* input,
                           const float* output, const float* gradient, float* result) {
  OverImages(workers, w, result, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(SharedMaxGradientRows)(w, input, output, gradient, result, begin, end);
  });
}

void AveragePool(const Workers& workers, const Window& w, const float* input, float* output) {
  OverRows(workers, w, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(AverageRows)(w, input, output, begin, end);
  });
}

void AveragePoolGradient(const Workers& workers, const Window& w, const float* gradient,
                         float* result) {
  OverImages(workers, w, result, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(AverageGradientRows)(w, gradient, result, begin, end);
  });
}

}  // namespace tenon
#endif
