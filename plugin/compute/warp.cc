// Coordinates are computed a vector at a time, and rounded at each step as stock rounds them, since
// one that is off by a bit may choose another pixel.

#include "plugin/compute/warp.h"

#include <atomic>

#include "plugin/compute/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugin/compute/warp.cc"
#include "hwy/foreach_target.h"
#include "plugin/compute/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

using hn::Add, hn::Div, hn::IfThenElse, hn::Mul, hn::Sub;

HWY_INLINE V BringInside(V at, int64_t size, Warping::Outside outside) {
  if (outside == Warping::kConstant) return at;
  const V zero = Splat(0), length = Splat(size), last = Splat(size - 1);
  if (size == 1) return zero;
  V below = at, above = at;
  if (outside == Warping::kReflect) {
    const V period = Splat(2 * size);
    const V near = Sub(at, Mul(period, hn::Trunc(Div(at, period))));
    below =
        IfThenElse(hn::Lt(near, hn::Neg(length)), Add(near, period), Sub(hn::Neg(near), Splat(1)));
    above = IfThenElse(hn::Ge(near, length), Sub(Sub(period, near), Splat(1)), near);
  } else if (outside == Warping::kWrap) {
    const V turns = hn::Trunc(Div(at, last));
    below = Add(at, Mul(length, Sub(Splat(1), turns)));
    above = Sub(at, Mul(length, turns));
  }
  const V moved = IfThenElse(hn::Lt(at, zero), below, IfThenElse(hn::Gt(at, last), above, at));
  return Clamp(moved, zero, last);
}

// Halves go away from zero.
HWY_INLINE V Nearest(V at) {
  const V whole = hn::Trunc(at);
  return IfThenElse(hn::Ge(hn::Abs(Sub(at, whole)), Splat(0.5f)),
                    Add(whole, hn::CopySign(Splat(1), at)), whole);
}

// Where a vector of output pixels comes from.
struct Sources {
  float x[kMaxLanes], y[kMaxLanes], left[kMaxLanes], top[kMaxLanes];
};

HWY_INLINE bool FindSources(const Warping& w, const float* t, int64_t first, int64_t row,
                            Sources& to) {
  const V columns = hn::Min(hn::Iota(D(), first), Splat(w.output_width - 1));
  const auto line = [&](float across, float down, float constant) HWY_ATTR {
    return Add(Add(Mul(Splat(across), columns), Splat(down * row)), Splat(constant));
  };
  const V divisor = line(t[6], t[7], 1);
  V x = Div(line(t[0], t[1], t[2]), divisor), y = Div(line(t[3], t[4], t[5]), divisor);
  if (!hn::AllTrue(D(), hn::Lt(Add(hn::Abs(x), hn::Abs(y)), Splat(0x1p23f)))) return false;
  x = BringInside(x, w.width, w.outside);
  y = BringInside(y, w.height, w.outside);
  Whole().Store(x, to.x);
  Whole().Store(y, to.y);
  Whole().Store(w.interpolates ? hn::Floor(x) : Nearest(x), to.left);
  Whole().Store(w.interpolates ? hn::Floor(y) : Nearest(y), to.top);
  return true;
}

// Interpolates a vector of pixels that have up to four channels, a pixel to a vector of four lanes.
// That reads and writes a little past each, so the caller leaves room. Returns false, and does
// nothing, unless all their neighbours are inside.
HWY_INLINE bool InterpolateInside(const Warping& w, const float* pixels, const Sources& s,
                                  float* output) {
  const V x = Whole().Load(s.x), y = Whole().Load(s.y), one = Splat(1);
  const V left = Whole().Load(s.left), top = Whole().Load(s.top);
  const auto is_inside =
      hn::And(hn::Ge(hn::Min(left, top), Splat(0)),
              hn::And(hn::Lt(left, Splat(w.width - 1)), hn::Lt(top, Splat(w.height - 1))));
  if (!hn::AllTrue(D(), is_inside)) return false;
  const hn::RebindToSigned<D> integers;
  const int64_t c = w.channels, row = w.width * c;
  int32_t offsets[kMaxLanes];
  hn::StoreU(Add(Mul(hn::ConvertTo(integers, top), hn::Set(integers, row)),
                 Mul(hn::ConvertTo(integers, left), hn::Set(integers, c))),
             integers, offsets);
  float weights[4][kMaxLanes];
  Whole().Store(Sub(Add(left, one), x), weights[0]);
  Whole().Store(Sub(x, left), weights[1]);
  Whole().Store(Sub(Add(top, one), y), weights[2]);
  Whole().Store(Sub(y, top), weights[3]);
  const hn::CappedTag<float, 4> d;
#pragma clang loop unroll(disable)
  for (int64_t j = 0; j < Lanes(); ++j, output += c) {
    const auto across = [&](const float* from) HWY_ATTR {
      return Add(Mul(hn::Set(d, weights[0][j]), hn::LoadU(d, from)),
                 Mul(hn::Set(d, weights[1][j]), hn::LoadU(d, from + c)));
    };
    const float* const corner = pixels + offsets[j];
    hn::StoreU(Add(Mul(hn::Set(d, weights[2][j]), across(corner)),
                   Mul(hn::Set(d, weights[3][j]), across(corner + row))),
               d, output);
  }
  return true;
}

// `fill` is a pixel.
bool Rows(const Warping& w, const float* input, const float* transforms, const float* fill,
          float* output, int64_t begin, int64_t end) {
  const int64_t c = w.channels;
  output += begin * w.output_width * c;
  for (int64_t i = begin; i < end; ++i) {
    const int64_t image = i / w.output_height;
    const float* const pixels = input + image * w.height * w.width * c;
    const bool has_room = w.interpolates && c <= 4 && image + 1 < w.batch && i + 1 < end &&
                          w.height * w.width * c <= INT32_MAX;
    const auto at = [&](uint64_t y, uint64_t x) HWY_ATTR {
      const bool is_inside =
          y < static_cast<uint64_t>(w.height) && x < static_cast<uint64_t>(w.width);
      return is_inside ? pixels + (y * w.width + x) * c : fill;
    };
    for (int64_t first = 0; first < w.output_width; first += Lanes()) {
      Sources s;
      if (!FindSources(w, transforms + image * w.transform_step, first, i % w.output_height, s))
        return false;
      if (has_room && first + Lanes() <= w.output_width &&
          InterpolateInside(w, pixels, s, output)) {
        output += Lanes() * c;
        continue;
      }
      for (int64_t j = 0; j < std::min(Lanes(), w.output_width - first); ++j, output += c) {
        const int64_t y = s.top[j], x = s.left[j];
        if (!w.interpolates) {
          std::copy_n(at(y, x), c, output);
          continue;
        }
        const float *const p00 = at(y, x), *const p01 = at(y, x + 1), *const p10 = at(y + 1, x),
                           *const p11 = at(y + 1, x + 1);
        const float right = s.x[j] - s.left[j], left = s.left[j] + 1 - s.x[j];
        const float down = s.y[j] - s.top[j], up = s.top[j] + 1 - s.y[j];
#pragma clang loop vectorize(disable) unroll(disable)
        for (int64_t k = 0; k < c; ++k)
          output[k] =
              up * (left * p00[k] + right * p01[k]) + down * (left * p10[k] + right * p11[k]);
      }
    }
  }
  return true;
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

HWY_EXPORT(Rows);

bool Warp(const Workers& workers, const Warping& w, const float* input, const float* transforms,
          float fill, float* output) {
  const Scratch filled = workers.Allocate(w.channels);
  if (!filled) return true;
  std::fill_n(filled.get(), w.channels, fill);
  std::atomic<bool> fits{true};
  const int64_t cost = 16 * w.output_width * (w.channels + 2);
  workers.ParallelRanges(w.batch * w.output_height, cost, [&](int64_t begin, int64_t end) {
    if (!HWY_DYNAMIC_DISPATCH(Rows)(w, input, transforms, filled.get(), output, begin, end))
      fits = false;
  });
  return fits;
}

}  // namespace tenon
#endif
