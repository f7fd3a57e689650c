#include "plugin/compute/winograd_tiles.h"

#include "plugin/compute/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugin/compute/winograd_tiles.cc"
#include "hwy/foreach_target.h"
#include "plugin/compute/gemm_sums-inl.h"
#include "plugin/compute/winograd_transforms-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

using hn::Add;

// The transforms along one dimension, for kSize outputs and a filter of kTaps.
template <int kSize, int kTaps, int kPoints = kSize + kTaps - 1>
struct Side {
  using Input = winograd::Input<kPoints>;
  using Filter = winograd::Evaluate<kPoints, kTaps, true>;
  using Output = winograd::Collect<kPoints, kSize, false>;
  using OutputGradient = winograd::Evaluate<kPoints, kSize, false>;
  using FilterGradient = winograd::Collect<kPoints, kTaps, true>;
};

// The other dimension of a tile that is one row or column.
struct NoSide {
  static constexpr int kIn = 1, kOut = 1;
  using Input = NoSide;
  using Filter = NoSide;
  using Output = NoSide;
  using OutputGradient = NoSide;
  using FilterGradient = NoSide;
};

template <typename OfColumns, typename OfRows>
struct Both {
  using Down = OfColumns;
  using Along = OfRows;
  static constexpr bool kIsLine = Down::kIn == 1;
};

template <int kOutputs, typename Down, typename Along>
struct Kind {
  static constexpr int kSize = kOutputs;

  using Input = Both<typename Down::Input, typename Along::Input>;
  using Filter = Both<typename Down::Filter, typename Along::Filter>;
  using Output = Both<typename Down::Output, typename Along::Output>;
  using OutputGradient = Both<typename Down::OutputGradient, typename Along::OutputGradient>;
  using FilterGradient = Both<typename Down::FilterGradient, typename Along::FilterGradient>;
};

template <int kTaps>
using Line = Kind<2, NoSide, Side<2, kTaps>>;
template <int kDown, int kAlong, int kSize = 2>
using Plane = Kind<kSize, Side<kSize, kDown>, Side<kSize, kAlong>>;

// Returns `choose(kind)`.
template <typename Choose>
auto ForKind(const WinogradTiles& t, const Choose& choose) {
  if (t.size == 4) return choose(Plane<3, 3, 4>());
  switch (t.window.taps()) {
    case 3:
      return choose(Line<3>());
    case 5:
      return choose(Line<5>());
    case 7:
      return choose(Line<7>());
    case 4:
      return choose(Plane<2, 2>());
    case 6:
      return t.window.y.taps == 2 ? choose(Plane<2, 3>()) : choose(Plane<3, 2>());
    case 9:
      return choose(Plane<3, 3>());
    default:
      return choose(Plane<5, 5>());
  }
}

// Transforms the values `read(y, x)` and calls `write(y, x, value)`, in the order of rows for the
// first and of columns for the second. A line is read as row 0, and written as column 0. The
// compiler keeps as much of `middle` in registers as fits.
template <typename T, typename Read, typename Write>
HWY_INLINE void Transform(Read read, Write write) {
  using Down = typename T::Down;
  using Along = typename T::Along;
  if constexpr (T::kIsLine) {
    Along::Apply([&](int x) TENON_INLINE { return read(0, x); },
                 [&](int y, V v) TENON_INLINE { write(y, 0, v); });
  } else {
    alignas(64) float middle[Down::kIn][Along::kOut][kMaxLanes];
#pragma unroll
    for (int y = 0; y < Down::kIn; ++y) {
      Along::Apply([&](int x) TENON_INLINE { return read(y, x); },
                   [&](int x, V v) TENON_INLINE { Whole().Store(v, middle[y][x]); });
    }
#pragma unroll
    for (int x = 0; x < Along::kOut; ++x) {
      Down::Apply([&](int y) TENON_INLINE { return Whole().Load(middle[y][x]); },
                  [&](int y, V v) TENON_INLINE { write(y, x, v); });
    }
  }
}

// Keeps the compiler from working out, and spilling, an address for every value of a tile. Unlike
// the GEMM's Opaque, it is never moved out of a loop.
template <typename Value>
HWY_INLINE Value Unknown(Value value) {
  asm volatile("" : "+r"(value));
  return value;
}

// For Transform: a tile's values, row by row and `step` apart.
template <typename T, typename Access>
HWY_INLINE auto Reader(const float* from, int64_t step, Access access) {
  return [=, next = 0, row = from](int y, int x) TENON_INLINE mutable {
    if (y > next) row = Unknown(row + T::Along::kIn * step), next = y;
    return access.Load(row + x * step);
  };
}

template <typename T, typename Access>
HWY_INLINE auto Writer(float* to, int64_t step, Access access) {
  return [=, row = (T::kIsLine ? 1 : T::Along::kOut) * step, next = 0](int y, int x, V v)
             TENON_INLINE mutable {
               if (x > next) to = Unknown(to + step), next = x;
               access.Store(v, to + y * row);
             };
}

// How far it is to a tile that comes soon, but not so soon that fetching it would be too late.
int64_t DistanceAhead(int size, int64_t row, int64_t pixel) {
  return row <= 4096 ? size * row : 2 * size * pixel;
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

// What Moved must add to get from one array into another.
HWY_INLINE int64_t Distance(const float* from, const float* to) {
  return (reinterpret_cast<intptr_t>(to) - reinterpret_cast<intptr_t>(from)) >> 2;
}

// Where a tile's pixels lie, in floats from its corner. A line has one row.
template <int kRows, int kColumns>
struct Places {
  Places() = default;
  Places(int64_t down, int64_t along) {
    for (int y = 0; y < kRows; ++y) {
      for (int x = 0; x < kColumns; ++x) at[y][x] = y * down + x * along;
    }
  }

  int64_t at[kRows][kColumns];
};

// Transforms the tiles of images, where the first tile starts `above` and `before` the corner.
template <typename K, typename T>
void FromImages(const WinogradTiles& tiles, const float* images, int64_t height, int64_t width,
                int64_t channels, int64_t above, int64_t before, int64_t begin, int64_t end,
                float* points, int64_t step) {
  constexpr int kRows = T::Down::kIn, kColumns = T::Along::kIn;
  using TilePlaces = Places<kRows, kColumns>;
  const int64_t ahead = DistanceAhead(K::kSize, width * channels, channels);
  const bool is_upright = T::kIsLine && tiles.width() == 1;
  const TilePlaces inside(width * channels, is_upright ? width * channels : channels);
  TilePlaces edge;
  const auto transform = [&](int64_t i, int64_t image, int64_t top, int64_t left) TENON_INLINE {
    top -= above, left -= before;
    const float* const corner = Moved(images, ((image * height + top) * width + left) * channels);
    int64_t rows = height - top, columns = width - left;
    const TilePlaces* places = &inside;
    if (is_upright) std::swap(rows, columns), std::swap(top, left);
    if ((top | left | (rows - kRows) | (columns - kColumns)) < 0) {
      const int64_t nowhere = Distance(corner, tiles.zeros);
      edge = inside;
      places = &edge;
#pragma unroll
      for (int y = 0; y < kRows; ++y) {
        if (y + top < 0 || y >= rows) std::fill_n(edge.at[y], kColumns, nowhere);
      }
#pragma unroll
      for (int x = 0; x < kColumns; ++x) {
        if (x + left >= 0 && x < columns) continue;
        for (int y = 0; y < kRows; ++y) edge.at[y][x] = nowhere;
      }
    }
    ForEachWholeVector(channels, [&](int64_t c, Whole) TENON_INLINE {
      const auto& at = Unknown(places)->at;
      const float* const from = Unknown(Moved(corner, c));
      const float* const soon = Unknown(Moved(from, ahead));
      const auto read = [&](int y, int x) TENON_INLINE {
        if (y >= kRows - K::kSize && x >= kColumns - K::kSize) Prefetch(soon, at[y][x]);
        return Whole().Load(Moved(from, at[y][x]));
      };
      Transform<T>(read, Writer<T>(Unknown(points + i * channels + c), step, Whole()));
    });
  };
  ForEachTile(tiles, begin, end, channels, transform);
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
              int64_t end, const Epilogue& epilogue, Destination output) {
  constexpr int kRows = T::Down::kOut, kVectors = T::Along::kOut;
  using TilePlaces = Places<kRows, kVectors>;
  const int64_t height = tiles.window.y.output, width = tiles.window.x.output,
                features = tiles.features, sum_width = tiles.sum_width();
  V witness = hn::Zero(D());
  const bool is_upright = T::kIsLine && tiles.width() == 1, has_terms = epilogue.has_terms();
  const int64_t along = is_upright ? output.row : output.pixel,
                ahead = DistanceAhead(K::kSize, output.row, output.pixel);
  const TilePlaces inside(output.row, along);
  TilePlaces edge;
  const auto transform = [&](int64_t i, int64_t image, int64_t top, int64_t left) TENON_INLINE {
    const int64_t corner = image * output.image + top * output.row + left * output.pixel;
    int64_t rows = height - top, columns = width - left;
    if (is_upright) std::swap(rows, columns);
    const TilePlaces* places = &inside;
    if (rows < kRows || columns < kVectors) {
      // What lies outside goes to the corner, whose own value is stored last.
      places = &edge;
      for (int y = 0; y < kRows; ++y) {
        for (int x = 0; x < kVectors; ++x)
          edge.at[y][x] = y < rows && x < columns ? inside.at[y][x] : 0;
      }
    }
    ForEachWholeVector(features, [&](int64_t c, Whole) TENON_INLINE {
      alignas(64) float sums[kRows][kVectors][kMaxLanes];
      Transform<T>(Reader<T>(Unknown(points + i * sum_width + c), step, Whole()),
                   [&](int y, int x, V sum)
                       TENON_INLINE { Whole().Store(sum, T::kIsLine ? sums[0][y] : sums[y][x]); });
      TENON_ROWS(TENON_VECTORS, TENON_DECLARE)
      V total = hn::Zero(D());
      TENON_UPDATE(Whole().Load(sums[r][v]))
      TENON_UPDATE((total = r + v ? Add(total, sum) : sum, sum))
      witness = Witness(witness, total);
      const auto& at = Unknown(places)->at;
      const int64_t offset = corner + c;
      if (has_terms)
        TENON_EPILOGUE(epilogue, Whole().Load(data + c), Whole().Load(data + offset + at[r][v]))
      float* const to = Unknown(output.data + offset);
      const float* const soon = Unknown(Moved(to, ahead));
      TENON_UPDATE((Prefetch(soon, at[r][v]), sum))
      TENON_UPDATE((r + v ? Whole().Store(sum, to + at[r][v]) : void(), sum))
      Whole().Store(sum_0_0, to);
    });
  };
  ForEachTile(tiles, begin, end, features, transform);
  return SawOnlyFinite(witness);
}

bool Outputs(const WinogradTiles& t, const float* points, int64_t step, int64_t begin, int64_t end,
             const Epilogue& epilogue, const Destination& output) {
  const auto to = ForKind(t, [](auto k) { return &ToImages<decltype(k)>; });
  return to(t, points, step, begin, end, epilogue, output);
}

template <typename T>
void Planes(const float* from, int64_t from_step, int64_t count, float* to, int64_t to_step) {
  ForEachVector(count, [&](int64_t i, auto access) TENON_INLINE {
    Transform<T>(Reader<T>(from + i, from_step, access), Writer<T>(to + i, to_step, access));
  });
}

void Filters(const WinogradTiles& t, const float* taps, int64_t tap_step, int64_t count,
             float* points, int64_t step) {
  const auto planes = ForKind(t, [](auto k) { return &Planes<typename decltype(k)::Filter>; });
  planes(taps, tap_step, count, points, step);
}

void FilterGradients(const WinogradTiles& t, const float* points, int64_t step, int64_t count,
                     float* taps) {
  const auto planes =
      ForKind(t, [](auto k) { return &Planes<typename decltype(k)::FilterGradient>; });
  planes(points, step, count, taps, t.window.channels * t.features);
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
                             const Epilogue& epilogue, const Destination& output) const {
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

void WinogradTiles::ToFilterGradient(const float* points, int64_t step, int64_t count,
                                     float* taps) const {
  HWY_DYNAMIC_DISPATCH(FilterGradients)(*this, points, step, count, taps);
}

}  // namespace tenon
#endif
