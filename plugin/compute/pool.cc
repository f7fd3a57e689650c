#include "plugin/compute/pool.h"

#include <atomic>
#include <limits>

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
      if (height == 2 && width == 2) {
        visit(at), visit(at + pixel), visit(at + row), visit(at + row + pixel);
        continue;
      }
      for (int64_t y = 0; y < height; ++y) {
#pragma clang loop unroll(disable)
        for (int64_t x = 0; x < width; ++x) visit(at + y * row + x * pixel);
      }
    }
  }
  HWY_INLINE V Count() const { return Splat(static_cast<float>(depth * height * width)); }

  int64_t first, depth, height, width, plane, row, pixel;
};

// The commonest patches are too small for loops.
template <int kSide>
struct SquarePatch {
  template <typename Visit>
  HWY_INLINE void ForEach(const Visit& visit) const {
#pragma unroll
    for (int i = 0; i < kSide * kSide; ++i) visit(first + i / kSide * row + i % kSide * pixel);
  }
  HWY_INLINE V Count() const { return Splat(kSide * kSide); }

  int64_t first, row, pixel;
};

// Calls `body(patch, output offset, access)` for each vector of the output rows [begin, end).
template <typename Body>
HWY_INLINE void ForEachOutput(const Window w, int64_t begin, int64_t end, const Body& body) {
  const int64_t c = w.channels, row = w.x.input * c, plane = w.y.input * row;
  const int64_t inner_begin = w.x.FirstOutput(0), inner_end = w.x.EndOutput(w.x.taps - 1);
  for (int64_t i = begin; i < end; ++i) {
    const int64_t y = i % w.y.output, top = w.y.FirstTap(y), height = w.y.EndTap(y) - top;
    const int64_t image = i / w.y.output / w.z.output, z = i / w.y.output % w.z.output;
    const int64_t front = w.z.FirstTap(z), depth = w.z.EndTap(z) - front;
    const int64_t start =
        (image * w.z.input + w.z.First(z) + front) * plane + (w.y.First(y) + top) * row;
    const auto squares = [&](auto patch) TENON_INLINE {
      int64_t first = start + w.x.First(inner_begin) * c, to = (i * w.x.output + inner_begin) * c;
      for (int64_t x = inner_begin; x < inner_end; ++x, first += w.x.stride * c, to += c) {
#pragma clang loop unroll(disable)
        for (int64_t j = 0; j < c; j += Lanes())
          body(decltype(patch){first + j, row, c}, to + j, Whole());
      }
    };
    const bool has_squares = depth == 1 && height == w.x.taps && (height == 2 || height == 3) &&
                             c % Lanes() == 0 && inner_begin < inner_end;
    for (int64_t x = 0; x < w.x.output; ++x) {
      if (has_squares && x == inner_begin) {
        height == 2 ? squares(SquarePatch<2>()) : squares(SquarePatch<3>());
        x = inner_end - 1;
        continue;
      }
      const int64_t left = w.x.FirstTap(x), width = w.x.EndTap(x) - left;
      const int64_t first = start + (w.x.First(x) + left) * c;
      ForEachVector(c, [&](int64_t j, auto access) TENON_INLINE {
        body(Patch{first + j, depth, height, width, plane, row, c}, (i * w.x.output + x) * c + j,
             access);
      });
    }
  }
}

bool MaxRows(const Window& w, const float* input, float* output, int64_t begin, int64_t end) {
  V witness = hn::Zero(D());
  ForEachOutput(w, begin, end, [&](auto patch, int64_t to, auto access) TENON_INLINE {
    V largest = Splat(std::numeric_limits<float>::lowest()), sum = Splat(-0.f);
    patch.ForEach([&](int64_t at) TENON_INLINE {
      const V value = access.Load(input + at);
      // x86 gives the second operand for a NaN.
      largest = HWY_ARCH_X86 ? hn::Max(value, largest)
                             : hn::IfThenElse(hn::Gt(value, largest), value, largest);
      sum = hn::Add(sum, value);
    });
    witness = Witness(witness, sum);
    access.Store(largest, output + to);
  });
  return SawOnlyFinite(witness);
}

// See FindWinners. As on stock, an input takes over only from a smaller one.
template <typename AnyPatch, typename Access>
HWY_INLINE V Winner(const AnyPatch& patch, const float* input, Access access) {
  V largest = access.Load(input + patch.first), winner = Splat(1), number = Splat(0);
  patch.ForEach([&](int64_t at) TENON_INLINE {
    const V value = access.Load(input + at);
    const auto wins = hn::Lt(largest, value);
    number = hn::Add(number, Splat(1));
    winner = hn::Max(winner, hn::IfThenElseZero(wins, number));
    largest = HWY_ARCH_X86 ? hn::Max(value, largest) : hn::IfThenElse(wins, value, largest);
  });
  return hn::IfThenElse(hn::Gt(largest, Splat(0)), winner, hn::Neg(winner));
}

void WinnerRows(const Window& w, const float* input, float* winners, int64_t begin, int64_t end) {
  ForEachOutput(w, begin, end, [&](auto patch, int64_t to, auto access) TENON_INLINE {
    access.Store(Winner(patch, input, access), winners + to);
  });
}

// Finds the winners itself if they are null. Unless it `kAdds`, the windows share no input.
template <bool kAdds>
void RouteRows(const Window& w, const float* input, const float* winners, const float* gradient,
               float* result, int64_t begin, int64_t end) {
  const int64_t ahead = w.y.stride * w.x.input * w.channels;
  ForEachOutput(w, begin, end, [&](auto patch, int64_t from, auto access) TENON_INLINE {
    const V winner = hn::Abs(winners ? access.Load(winners + from) : Winner(patch, input, access));
    const V share = access.Load(gradient + from);
    V number = Splat(0);
    patch.ForEach([&](int64_t at) TENON_INLINE {
      number = hn::Add(number, Splat(1));
      const V own = hn::IfThenElseZero(hn::Eq(winner, number), share);
      if (!winners) Prefetch(input, at + ahead), Prefetch(result, at + ahead);
      access.Store(kAdds ? hn::Add(access.Load(result + at), own) : own, result + at);
    });
  });
}

void Route(bool adds, const Window& w, const float* input, const float* winners,
           const float* gradient, float* result, int64_t begin, int64_t end) {
  (adds ? RouteRows<true> : RouteRows<false>)(w, input, winners, gradient, result, begin, end);
}

void SharedMaxGradientRows(const Window& w, const float* input, const float* output,
                           const float* gradient, float* result, int64_t begin, int64_t end) {
  ForEachOutput(w, begin, end, [&](auto patch, int64_t from, auto access) TENON_INLINE {
    const V largest = access.Load(output + from), share = access.Load(gradient + from);
    patch.ForEach([&](int64_t at) TENON_INLINE {
      const auto wins = hn::Lt(hn::Abs(hn::Sub(access.Load(input + at), largest)), Splat(1e-5f));
      access.Store(hn::Add(access.Load(result + at), hn::IfThenElseZero(wins, share)), result + at);
    });
  });
}

void AverageRows(const Window& w, const float* input, float* output, int64_t begin, int64_t end) {
  ForEachOutput(w, begin, end, [&](auto patch, int64_t to, auto access) TENON_INLINE {
    V sum = hn::Zero(D());
    patch.ForEach([&](int64_t at) TENON_INLINE { sum = hn::Add(sum, access.Load(input + at)); });
    access.Store(hn::Div(sum, patch.Count()), output + to);
  });
}

void AverageGradientRows(const Window& w, const float* gradient, float* result, int64_t begin,
                         int64_t end) {
  ForEachOutput(w, begin, end, [&](auto patch, int64_t from, auto access) TENON_INLINE {
    const V share = hn::Div(access.Load(gradient + from), patch.Count());
    patch.ForEach([&](int64_t at) TENON_INLINE {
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
HWY_EXPORT(WinnerRows);
HWY_EXPORT(Route);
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

void RouteAll(const Workers& workers, const Window& w, const float* input, const float* winners,
              const float* gradient, float* result) {
  const auto is_tiled = [](const Extent& e) {
    return e.taps == e.stride && e.span() - e.before >= e.input;
  };
  const bool tiles = is_tiled(w.z) && is_tiled(w.y) && is_tiled(w.x);
  const auto body = [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(Route)(!tiles, w, input, winners, gradient, result, begin, end);
  };
  tiles ? OverRows(workers, w, body) : OverImages(workers, w, result, body);
}

}  // namespace

bool MaxPool(const Workers& workers, const Window& w, const float* input, float* output) {
  std::atomic<bool> finite{true};
  OverRows(workers, w, [&](int64_t begin, int64_t end) {
    if (!HWY_DYNAMIC_DISPATCH(MaxRows)(w, input, output, begin, end)) finite = false;
  });
  return finite;
}

void IncludeZeroPadding(const Window& w, float* output) {
  const auto is_inside = [](const Extent& e, int64_t o) {
    return e.EndTap(o) - e.FirstTap(o) == e.taps;
  };
  for (int64_t row = 0; row < w.batch * w.y.output; ++row) {
    const bool is_row_inside = is_inside(w.y, row % w.y.output);
    for (int64_t x = 0; x < w.x.output; ++x, output += w.channels) {
      if (is_row_inside && is_inside(w.x, x)) continue;
      for (int64_t c = 0; c < w.channels; ++c) output[c] = std::max(output[c], 0.f);
    }
  }
}

void MaxPoolGradient(const Workers& workers, const Window& w, const float* input,
                     const float* gradient, float* result) {
  RouteAll(workers, w, input, nullptr, gradient, result);
}

void FindWinners(const Workers& workers, const Window& w, const float* input, float* winners) {
  OverRows(workers, w, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(WinnerRows)(w, input, winners, begin, end);
  });
}

void RouteToWinners(const Workers& workers, const Window& w, const float* winners,
                    const float* gradient, float* result) {
  RouteAll(workers, w, nullptr, winners, gradient, result);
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
