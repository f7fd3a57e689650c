#include "plugin/compute/winograd_tiles.h"

#include "plugin/compute/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugin/compute/winograd_tiles.cc"
#include "hwy/foreach_target.h"
#include "plugin/compute/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

using hn::Add, hn::Mul, hn::MulAdd, hn::Sub;

// Size 4 interpolates at 0, ±kA, ±kB and infinity. These are exact in binary, and round several
// times less than the textbook's 1 and 2.
constexpr float kA = 0.625f, kB = 1.5f, kA2 = kA * kA, kB2 = kB * kB;

// A transform along one dimension takes kIn values from `in(i)` and gives kOut to `out(i, value)`.
#define TENON_TRANSFORM(Name, inputs, outputs)         \
  struct Name {                                        \
    static constexpr int kIn = inputs, kOut = outputs; \
    template <typename In, typename Out>               \
    static HWY_INLINE void Apply(In in, Out out);      \
  };                                                   \
  template <typename In, typename Out>                 \
  HWY_INLINE void Name::Apply(In in, Out out)

TENON_TRANSFORM(Input2, 4, 4) {
  const V d1 = in(1), d2 = in(2);
  out(0, Sub(in(0), d2)), out(1, Add(d1, d2)), out(2, Sub(d2, d1)), out(3, Sub(in(3), d1));
}

TENON_TRANSFORM(Filter2, 3, 4) {
  const V g0 = in(0), g1 = in(1), g2 = in(2), ends = Add(g0, g2);
  out(0, g0), out(1, Mul(Add(ends, g1), Splat(0.5f))), out(2, Mul(Sub(ends, g1), Splat(0.5f))),
      out(3, g2);
}

TENON_TRANSFORM(Output2, 4, 2) {
  const V m1 = in(1), m2 = in(2);
  out(0, Add(Add(m1, m2), in(0))), out(1, Add(Sub(m1, m2), in(3)));
}

// The transposes of Output2 and Filter2.
TENON_TRANSFORM(OutputGradient2, 2, 4) {
  const V y0 = in(0), y1 = in(1);
  out(0, y0), out(1, Add(y0, y1)), out(2, Sub(y0, y1)), out(3, y1);
}

TENON_TRANSFORM(FilterGradient2, 4, 3) {
  const V u1 = in(1), u2 = in(2), mean = Mul(Add(u1, u2), Splat(0.5f));
  out(0, Add(in(0), mean)), out(1, Mul(Sub(u1, u2), Splat(0.5f))), out(2, Add(in(3), mean));
}

TENON_TRANSFORM(Input4, 6, 6) {
  const V d1 = in(1), d2 = in(2), d3 = in(3), d4 = in(4);
  out(0, MulAdd(Splat(kA2 * kB2), in(0), MulAdd(Splat(-kA2 - kB2), d2, d4)));
  const auto pair = [&](int i, float point, float other_squared) HWY_ATTR {
    const V even = MulAdd(Splat(-other_squared), d2, d4),
            odd = MulAdd(Splat(-other_squared), d1, d3);
    out(i, MulAdd(Splat(point), odd, even)), out(i + 1, MulAdd(Splat(-point), odd, even));
  };
  pair(1, kA, kB2), pair(3, kB, kA2);
  out(5, MulAdd(Splat(kA2 * kB2), d1, MulAdd(Splat(-kA2 - kB2), d3, in(5))));
}

TENON_TRANSFORM(Filter4, 3, 6) {
  const V g0 = in(0), g1 = in(1), g2 = in(2);
  out(0, hn::Div(g0, Splat(kA2 * kB2)));
  const auto pair = [&](int i, float point, float other_squared) HWY_ATTR {
    const V even = MulAdd(Splat(point * point), g2, g0);
    const V divisor = Splat(2 * point * point * (point * point - other_squared));
    out(i, hn::Div(MulAdd(Splat(point), g1, even), divisor));
    out(i + 1, hn::Div(MulAdd(Splat(-point), g1, even), divisor));
  };
  pair(1, kA, kB2), pair(3, kB, kA2);
  out(5, g2);
}

TENON_TRANSFORM(Output4, 6, 4) {
  const V m1 = in(1), m2 = in(2), m3 = in(3), m4 = in(4);
  const V a_sum = Add(m1, m2), a_difference = Sub(m1, m2), b_sum = Add(m3, m4),
          b_difference = Sub(m3, m4);
  out(0, Add(Add(a_sum, b_sum), in(0)));
  out(1, MulAdd(Splat(kA), a_difference, Mul(Splat(kB), b_difference)));
  out(2, MulAdd(Splat(kA2), a_sum, Mul(Splat(kB2), b_sum)));
  out(3, MulAdd(Splat(kA2 * kA), a_difference, MulAdd(Splat(kB2 * kB), b_difference, in(5))));
}

#define TENON_INLINE HWY_ATTR __attribute__((always_inline))

// Applies the transform along both dimensions: from `in(y, x)` to `out(y, x, value)`.
template <typename T, typename In, typename Out>
HWY_INLINE void Square(In in, Out out) {
  alignas(64) float middle[T::kIn][T::kOut][kMaxLanes];
#pragma unroll
  for (int y = 0; y < T::kIn; ++y) {
    T::Apply([&](int x) TENON_INLINE { return in(y, x); },
             [&](int x, V v) TENON_INLINE { Whole().Store(v, middle[y][x]); });
  }
#pragma unroll
  for (int x = 0; x < T::kOut; ++x) {
    T::Apply([&](int y) TENON_INLINE { return Whole().Load(middle[y][x]); },
             [&](int y, V v) TENON_INLINE { out(y, x, v); });
  }
}

// Calls `body(index from begin, image, top, left)` for each tile.
template <typename Body>
HWY_INLINE void ForEachTile(const WinogradTiles& t, int64_t begin, int64_t end, const Body& body) {
  const int64_t down = t.down(), across = t.across();
  int64_t image = begin / (down * across), y = begin / across % down, x = begin % across;
  for (int64_t i = 0; i < end - begin; ++i) {
    body(i, image, y * t.size, x * t.size);
    if (++x == across) x = 0, ++y;
    if (y == down) y = 0, ++image;
  }
}

// Transforms the tiles of images, where the first tile starts `above` and `before` the corner.
template <typename T>
void FromImages(const WinogradTiles& tiles, const float* images, int64_t height, int64_t width,
                int64_t channels, int64_t above, int64_t before, int64_t begin, int64_t end,
                float* points, int64_t step) {
  ForEachTile(tiles, begin, end,
              [&](int64_t i, int64_t image, int64_t top, int64_t left) TENON_INLINE {
                top -= above, left -= before;
                const int64_t corner = ((image * height + top) * width + left) * channels;
                const auto within = [](int64_t first,
                                       int64_t size) {  // A bit for each row or column that exists.
                  const int64_t low = std::clamp<int64_t>(-first, 0, T::kIn),
                                high = std::clamp<int64_t>(size - first, low, T::kIn);
                  return (1 << high) - (1 << low);
                };
                const int rows = within(top, height), columns = within(left, width);
                ForEachVector(channels, [&](int64_t c, auto access) TENON_INLINE {
                  float* to = points + i * channels + c;
                  Square<T>(
                      [&](int y, int x) TENON_INLINE {
                        return (rows >> y & columns >> x & 1)
                                   ? access.Load(images + (corner + (y * width + x) * channels + c))
                                   : hn::Zero(D());
                      },
                      [&](int y, int x, V v)
                          TENON_INLINE { access.Store(v, to + (y * T::kOut + x) * step); });
                });
              });
}

void Inputs(const WinogradTiles& t, const float* input, int64_t begin, int64_t end, float* points,
            int64_t step) {
  const Window& w = t.window;
  (t.size == 2 ? FromImages<Input2> : FromImages<Input4>)(t, input, w.y.input, w.x.input,
                                                          w.channels, w.y.before, w.x.before, begin,
                                                          end, points, step);
}

void OutputGradients(const WinogradTiles& t, const float* gradient, int64_t begin, int64_t end,
                     float* points, int64_t step) {
  FromImages<OutputGradient2>(t, gradient, t.window.y.output, t.window.x.output, t.features, 0, 0,
                              begin, end, points, step);
}

template <typename T>
bool ToImages(const WinogradTiles& tiles, const float* points, int64_t step, int64_t begin,
              int64_t end, Epilogue epilogue, float* output) {
  const int64_t height = tiles.window.y.output, width = tiles.window.x.output,
                features = tiles.features;
  V witness = hn::Zero(D());
  ForEachTile(
      tiles, begin, end, [&](int64_t i, int64_t image, int64_t top, int64_t left) TENON_INLINE {
        const int64_t corner = ((image * height + top) * width + left) * features;
        ForEachVector(features, [&](int64_t c, auto access) TENON_INLINE {
          const float* from = points + i * features + c;
          V total = hn::Zero(D());
          Square<T>([&](int y, int x)
                        TENON_INLINE { return access.Load(from + (y * T::kIn + x) * step); },
                    [&](int y, int x, V sum) TENON_INLINE {
                      if (top + y >= height || left + x >= width) return;
                      const int64_t offset = corner + (y * width + x) * features + c;
                      total = Add(total, sum);
                      access.Store(Finish(sum, epilogue, offset, c, access), output + offset);
                    });
          witness = Witness(witness, total);
        });
      });
  return SawOnlyFinite(witness);
}

bool Outputs(const WinogradTiles& t, const float* points, int64_t step, int64_t begin, int64_t end,
             const Epilogue& epilogue, float* output) {
  return (t.size == 2 ? ToImages<Output2> : ToImages<Output4>)(t, points, step, begin, end,
                                                               epilogue, output);
}

template <typename T>
void Planes(const float* from, int64_t from_step, int64_t count, float* to, int64_t to_step) {
  ForEachVector(count, [&](int64_t i, auto access) TENON_INLINE {
    Square<T>([&](int y, int x)
                  TENON_INLINE { return access.Load(from + (y * T::kIn + x) * from_step + i); },
              [&](int y, int x, V v)
                  TENON_INLINE { access.Store(v, to + (y * T::kOut + x) * to_step + i); });
  });
}

void Filters(int size, const float* taps, int64_t tap_step, int64_t count, float* points,
             int64_t step) {
  (size == 2 ? Planes<Filter2> : Planes<Filter4>)(taps, tap_step, count, points, step);
}

void FilterGradients(const float* points, int64_t count, float* taps) {
  Planes<FilterGradient2>(points, count, count, taps, count);
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

HWY_EXPORT(Inputs);
HWY_EXPORT(Outputs);
HWY_EXPORT(OutputGradients);
HWY_EXPORT(Filters);
HWY_EXPORT(FilterGradients);

void WinogradTiles::FromInput(const float* input, int64_t begin, int64_t end, float* points,
                              int64_t step) const {
  HWY_DYNAMIC_DISPATCH(Inputs)(*this, input, begin, end, points, step);
}

bool WinogradTiles::ToOutput(const float* points, int64_t step, int64_t begin, int64_t end,
                             const Epilogue& epilogue, float* output) const {
  return HWY_DYNAMIC_DISPATCH(Outputs)(*this, points, step, begin, end, epilogue, output);
}

void WinogradTiles::FromOutputGradient(const float* gradient, int64_t begin, int64_t end,
                                       float* points, int64_t step) const {
  HWY_DYNAMIC_DISPATCH(OutputGradients)(*this, gradient, begin, end, points, step);
}

void WinogradTiles::FromFilter(const float* taps, int64_t tap_step, int64_t count, float* points,
                               int64_t step) const {
  HWY_DYNAMIC_DISPATCH(Filters)(size, taps, tap_step, count, points, step);
}

void WinogradTiles::ToFilterGradient(const float* points, int64_t count, float* taps) const {
  HWY_DYNAMIC_DISPATCH(FilterGradients)(points, count, taps);
}

}  // namespace tenon
#endif
