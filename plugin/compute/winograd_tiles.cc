#include "plugin/compute/winograd_tiles.h"

#include "plugin/compute/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugin/compute/winograd_tiles.cc"
#include "hwy/foreach_target.h"
#include "plugin/compute/winograd_transforms-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

using hn::Add;

// A tile of kSize outputs for a filter of kTaps, along both dimensions or along one.
template <int kOutputs, int kTaps, bool kBoth>
struct Kind {
  static constexpr int kSize = kOutputs, kPoints = kSize + kTaps - 1;
  static constexpr bool kIsSquare = kBoth;

  using Input = winograd::Input<kPoints>;
  using Filter = winograd::Evaluate<kPoints, kTaps, true>;
  using Output = winograd::Collect<kPoints, kSize, false>;
  using OutputGradient = winograd::Evaluate<kPoints, kSize, false>;
  using FilterGradient = winograd::Collect<kPoints, kTaps, true>;
};

// Returns `choose(kind)`.
template <typename Choose>
auto ForKind(const WinogradTiles& t, const Choose& choose) {
  if (t.size == 4) return choose(Kind<4, 3, true>());
  switch (t.window.taps()) {
    case 3:
      return choose(Kind<2, 3, false>());
    case 5:
      return choose(Kind<2, 5, false>());
    case 7:
      return choose(Kind<2, 7, false>());
    case 9:
      return choose(Kind<2, 3, true>());
    default:
      return choose(Kind<2, 5, true>());
  }
}

// `read(y, apply)` calls `apply` with a function that gives row y's values, and `write(x, apply)`
// with one that takes column x's. A tile that is not square is read as row 0, and written as column
// 0. Unrolling the loops would make the compiler work out, and spill, an address for every value.
template <typename T, bool kIsSquare, typename Read, typename Write>
HWY_INLINE void Transform(Read read, Write write) {
  if constexpr (!kIsSquare) {
    read(0, [&](auto in)
                TENON_INLINE { write(0, [&](auto out) TENON_INLINE { T::Apply(in, out); }); });
  } else {
    alignas(64) float middle[T::kIn][T::kOut][kMaxLanes];
#pragma clang loop unroll(disable)
    for (int64_t y = 0; y < T::kIn; ++y) {
      read(y, [&](auto in) TENON_INLINE {
        T::Apply(in, [&](int x, V v) TENON_INLINE { Whole().Store(v, middle[y][x]); });
      });
    }
#pragma clang loop unroll(disable)
    for (int64_t x = 0; x < T::kOut; ++x) {
      write(x, [&](auto out) TENON_INLINE {
        T::Apply([&](int y) TENON_INLINE { return Whole().Load(middle[y][x]); }, out);
      });
    }
  }
}

// For Transform: a tile's values, row by row and `step` apart.
template <typename T, typename Access>
HWY_INLINE auto Reader(const float* from, int64_t step, Access access) {
  return [=](int64_t y, auto apply) TENON_INLINE {
    apply([&](int x) TENON_INLINE { return access.Load(from + y * T::kIn * step + x * step); });
  };
}

template <typename T, bool kIsSquare, typename Access>
HWY_INLINE auto Writer(float* to, int64_t step, Access access) {
  const int64_t row = (kIsSquare ? T::kOut : 1) * step;
  return [=](int64_t x, auto apply) TENON_INLINE {
    apply([&](int y, V v) TENON_INLINE { access.Store(v, to + x * step + y * row); });
  };
}

// How far it is to a tile that comes soon, but not so soon that fetching it would be too late.
int64_t DistanceAhead(int size, int64_t width, int64_t channels) {
  return width * channels <= 4096 ? size * width * channels : 2 * size * channels;
}

// Memory delivers about one cache line while so many floats are transformed.
constexpr int64_t kFloatsPerFetch = 48;

// Calls `body(index from begin, image, top, left)` for each tile, which has `floats` at each point.
// Meanwhile it serves the lookahead.
template <typename Body>
HWY_INLINE void ForEachTile(const WinogradTiles& t, int64_t begin, int64_t end, int64_t floats,
                            const Body& body) {
  const int64_t fetches = t.lookahead ? t.points() * floats / kFloatsPerFetch : 0;
  const int64_t down = t.down(), across = t.across(), height = t.height(), width = t.width();
  int64_t image = begin / (down * across), y = begin / across % down, x = begin % across;
  for (int64_t i = 0; i < end - begin; ++i) {
    if (fetches && !t.lookahead->is_empty()) {
      const auto [address, step] = t.lookahead->Take(fetches);
      for (int64_t line = 0; line < fetches; ++line)
        __builtin_prefetch(address + line * step, 0, 2);
    }
    body(i, image, y * height, x * width);
    if (++x == across) x = 0, ++y;
    if (y == down) y = 0, ++image;
  }
}

// Transforms the tiles of images, where the first tile starts `above` and `before` the corner.
template <typename K, typename T>
void FromImages(const WinogradTiles& tiles, const float* images, int64_t height, int64_t width,
                int64_t channels, int64_t above, int64_t before, int64_t begin, int64_t end,
                float* points, int64_t step) {
  const int64_t ahead = DistanceAhead(K::kSize, width, channels);
  const bool is_upright = !K::kIsSquare && tiles.width() == 1;
  const int64_t along = is_upright ? width * channels : channels;
  ForEachTile(
      tiles, begin, end, channels,
      [&](int64_t i, int64_t image, int64_t top, int64_t left) TENON_INLINE {
        top -= above, left -= before;
        const int64_t corner = ((image * height + top) * width + left) * channels;
        const auto within = [](int64_t first, int64_t size) {  // A bit for each one that exists.
          const int64_t low = std::clamp<int64_t>(-first, 0, T::kIn);
          return (1 << std::clamp<int64_t>(size - first, low, T::kIn)) - (1 << low);
        };
        int rows = within(top, height), columns = within(left, width);
        if (is_upright) std::swap(rows, columns);
        ForEachWholeVector(channels, [&](int64_t c, auto access) TENON_INLINE {
          const auto read = [&](int64_t y, auto apply) TENON_INLINE {
            const int64_t row = corner + y * width * channels + c;
            if (c % 16 == 0) {
              for (int x = T::kIn - K::kSize; x < T::kIn; ++x)
                Prefetch(images, row + x * along + ahead);
            }
            const int present = rows >> y & 1 ? columns : 0;
            const auto load = [&](int x)
                                  TENON_INLINE { return access.Load(images + (row + x * along)); };
            if (present == (1 << T::kIn) - 1) return apply(load);
            apply([&](int x) TENON_INLINE { return present >> x & 1 ? load(x) : hn::Zero(D()); });
          };
          Transform<T, K::kIsSquare>(
              read, Writer<T, K::kIsSquare>(points + i * channels + c, step, access));
        });
      });
}

void Inputs(const WinogradTiles& t, const float* input, int64_t begin, int64_t end, float* points,
            int64_t step) {
  const Window& w = t.window;
  const auto from =
      ForKind(t, [](auto k) { return &FromImages<decltype(k), typename decltype(k)::Input>; });
  from(t, input, w.y.input, w.x.input, w.channels, w.y.before, w.x.before, begin, end, points,
       step);
}

void OutputGradients(const WinogradTiles& t, const float* gradient, int64_t begin, int64_t end,
                     float* points, int64_t step) {
  const auto from = ForKind(
      t, [](auto k) { return &FromImages<decltype(k), typename decltype(k)::OutputGradient>; });
  from(t, gradient, t.window.y.output, t.window.x.output, t.features, 0, 0, begin, end, points,
       step);
}

template <typename K, typename T = typename K::Output>
bool ToImages(const WinogradTiles& tiles, const float* points, int64_t step, int64_t begin,
              int64_t end, Epilogue epilogue, float* output) {
  const int64_t height = tiles.window.y.output, width = tiles.window.x.output,
                features = tiles.features;
  V witness = hn::Zero(D());
  const int64_t pitch = epilogue.pitch ? epilogue.pitch : features;
  const bool is_level = !K::kIsSquare && tiles.height() == 1;
  const int64_t row = is_level ? pitch : width * pitch,
                ahead = DistanceAhead(T::kOut, width, pitch);
  const bool is_plain = !epilogue.has_terms();
  ForEachTile(tiles, begin, end, features,
              [&](int64_t i, int64_t image, int64_t top, int64_t left) TENON_INLINE {
                const int64_t corner = ((image * height + top) * width + left) * pitch;
                const int64_t rows = is_level ? width - left : height - top, columns = width - left;
                ForEachWholeVector(features, [&](int64_t c, auto access) TENON_INLINE {
                  V total = hn::Zero(D());
                  const auto write = [&](int64_t x, auto apply) TENON_INLINE {
                    if (x >= columns) return;
                    const int64_t column = corner + x * pitch + c;
                    if (c % 16 == 0) {
                      for (int y = 0; y < T::kOut; ++y) Prefetch(output, column + y * row + ahead);
                    }
                    apply([&](int y, V sum) TENON_INLINE {
                      if (y >= rows) return;
                      total = Add(total, sum);
                      if (!is_plain) sum = Finish(sum, epilogue, column + y * row, c, access);
                      access.Store(sum, output + column + y * row);
                    });
                  };
                  Transform<T, K::kIsSquare>(
                      Reader<T>(points + i * tiles.sum_width() + c, step, access), write);
                  witness = Witness(witness, total);
                });
              });
  return SawOnlyFinite(witness);
}

bool Outputs(const WinogradTiles& t, const float* points, int64_t step, int64_t begin, int64_t end,
             const Epilogue& epilogue, float* output) {
  const auto to = ForKind(t, [](auto k) { return &ToImages<decltype(k)>; });
  return to(t, points, step, begin, end, epilogue, output);
}

template <typename K, typename T>
void Planes(const float* from, int64_t from_step, int64_t count, float* to, int64_t to_step) {
  ForEachVector(count, [&](int64_t i, auto access) TENON_INLINE {
    Transform<T, K::kIsSquare>(Reader<T>(from + i, from_step, access),
                               Writer<T, K::kIsSquare>(to + i, to_step, access));
  });
}

void Filters(const WinogradTiles& t, const float* taps, int64_t tap_step, int64_t count,
             float* points, int64_t step) {
  const auto planes =
      ForKind(t, [](auto k) { return &Planes<decltype(k), typename decltype(k)::Filter>; });
  planes(taps, tap_step, count, points, step);
}

void FilterGradients(const WinogradTiles& t, const float* points, int64_t count, float* taps) {
  const auto planes =
      ForKind(t, [](auto k) { return &Planes<decltype(k), typename decltype(k)::FilterGradient>; });
  planes(points, count, count, taps, count);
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
  HWY_DYNAMIC_DISPATCH(Filters)(*this, taps, tap_step, count, points, step);
}

void WinogradTiles::ToFilterGradient(const float* points, int64_t count, float* taps) const {
  HWY_DYNAMIC_DISPATCH(FilterGradients)(*this, points, count, taps);
}

}  // namespace tenon
#endif
