#include "plugin/compute/gemm_tiles.h"

#include <utility>

#include "plugin/compute/gemm_fetching.h"
#include "plugin/compute/simd.h"
#include "plugin/compute/workers.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugin/compute/gemm_tiles.cc"
#include "hwy/foreach_target.h"
#include "plugin/compute/gemm_sums-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

using gemm::Ahead, gemm::Fetching, gemm::FetchingOfA;

// Keeps the compiler from rewriting the address as a base and an index.
HWY_INLINE const float* Opaque(const float* address) {
  asm("" : "+r"(address));
  return address;
}

// Vector `v` of a row of B, whose elements are of type T.
template <typename T>
HWY_INLINE V LoadB(const float* row, int64_t v) {
  if constexpr (std::is_same_v<T, float>) {
    return hn::LoadU(D(), row + v * Lanes());
  } else {
    return hn::PromoteTo(
        D(), hn::LoadU(hn::Rebind<T, D>(), reinterpret_cast<const T*>(row) + v * Lanes()));
  }
}

// Applies the epilogue to a tile's sums, and stores them in the rows `c_rows`.
#define TENON_FINISH_TILE(last)                                                                 \
  const auto load = [&](const float* row, int v) TENON_INLINE {                                 \
    return v == kVectors - 1 ? last.Load(row + v * lanes) : Whole().Load(row + v * lanes);      \
  };                                                                                            \
  const auto store = [&](V sum, float* row, int v) TENON_INLINE {                               \
    v == kVectors - 1 ? last.Store(sum, row + v * lanes) : Whole().Store(sum, row + v * lanes); \
    return sum;                                                                                 \
  };                                                                                            \
  float* const c = strip.c;                                                                     \
  const Epilogue& epilogue = strip.epilogue;                                                    \
  if (strip.accumulate) TENON_UPDATE(hn::Add(sum, load(c + c_rows[r], v)))                      \
  if (has_terms) TENON_EPILOGUE(epilogue, load(data, v), load(data + c_rows[r], v))             \
  float* rows[kRows];                                                                           \
  for (int r = 0; r < kRows; ++r) rows[r] = c + c_rows[r];                                      \
  TENON_UPDATE(store(sum, rows[r], v))

// `last` accesses the panel's last vector, which alone may be partial. Unless kAStep is 0, the tile
// takes four steps at a time; if it is positive, it is A's step and B is packed.
template <int kRows, int kVectors, typename Access, int kAStep = 0, typename T = float>
HWY_NOINLINE void Tile(const Strip& strip, int64_t first_row, const Ahead& given, Access last) {
  // Passed by value, it would be copied as a vector, which waits for all of the last tile's stores.
  Ahead ahead = given;
  const int64_t lanes = Lanes();
  const float* a[kRows];
  for (int r = 0; r < kRows; ++r) a[r] = strip.a + strip.a_rows[first_row + r];
  const int64_t* c_rows = strip.c_rows + first_row;
  const int64_t a_step = strip.a_step, b_step = strip.b_step;
  const float* b = strip.b;

  bool rows_adjoin = kVectors == 1;
  for (int r = 1; r < kRows; ++r) rows_adjoin &= a[r] == a[0] + r;

  TENON_ROWS(TENON_VECTORS, TENON_DECLARE)
  uint64_t steps = 0;
  for (int run = 0; run < strip.run_count; ++run) {
    int64_t at = strip.runs[run].offset;
    const float* const end = b + strip.runs[run].length * b_step;
    if constexpr (kVectors == 1 && !kFewRegisters && std::is_same_v<T, float>) {
      // Each broadcast feeds one multiply-add and is folded into it, which on x86 is a single
      // operation only for an address of the form register + constant. AVX2 cannot fold it, and is
      // faster in the plain loop below.
      if (a_step == 1) {
        for (; end - b >= 8 * b_step; at += 8) {
          const float* rows[kRows];
          for (int r = 0; r < kRows; ++r) rows[r] = Opaque(a[r] + at);
#pragma unroll
          for (int i = 0; i < 8; ++i, b += b_step) {
            TENON_UPDATE(hn::MulAdd(Splat(rows[r][i]), hn::LoadU(D(), b), sum))
            asm volatile("" ::: "memory");  // Or the compiler finishes one row before the next.
          }
        }
      } else if (rows_adjoin) {
#pragma clang loop unroll_count(2)
        for (const float* column = a[0] + at; b != end;
             b += b_step, column = Opaque(column + a_step)) {
          TENON_UPDATE(hn::MulAdd(Splat(column[r]), hn::LoadU(D(), b), sum))
        }
      }
    }
    if constexpr (kAStep != 0) {
#pragma clang loop unroll(disable)
      for (int64_t odd = strip.runs[run].length % 4; odd > 0; --odd, at += a_step, b += b_step)
        TENON_UPDATE(hn::MulAdd(Splat(a[r][at]), hn::LoadU(D(), b + v * lanes), sum))
#pragma clang loop unroll(disable)
      while (b != end) {
        __builtin_prefetch(ahead.address += ahead.step, 0, 2);
        if (ahead.a_lines) ahead.FetchTwoLinesOfA();
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          TENON_UPDATE(hn::MulAdd(Splat(a[r][at]), hn::LoadU(D(), b + v * lanes), sum))
          asm volatile("" ::: "memory");
          at += kAStep > 0 ? kAStep : a_step, b += kAStep > 0 ? kVectors * lanes : b_step;
          // Or the compiler keeps an address for each row and step, and spills the sums for them.
          if constexpr (kAStep < 0) asm("" : "+r"(at), "+r"(b));
        }
      }
      continue;
    }
    if (kVectors > 1 && ahead.a_lines) {
#pragma clang loop unroll(disable)
      for (; b != end; ++at, b += b_step) {
        __builtin_prefetch(ahead.address += ahead.step, 0, 2);
        __builtin_prefetch(ahead.a + ahead.a_lines[steps++ / 2], 0, 2);
        TENON_UPDATE(hn::MulAdd(Splat(a[r][at]), LoadB<T>(b, v), sum))
      }
    }
#pragma clang loop unroll(disable)
    for (; b != end; at += a_step, b += b_step) {
      // One vector of B to a step leaves the load ports no time for it.
      if constexpr (kVectors > 1) __builtin_prefetch(ahead.address += ahead.step, 0, 2);
      TENON_UPDATE(hn::MulAdd(Splat(a[r][at]), LoadB<T>(b, v), sum))
    }
  }

  constexpr bool has_terms = true;
  TENON_FINISH_TILE(last)
}

// Asks for the rows that a tile will write, and add, while the tile before it is at work.
template <int kVectors>
HWY_INLINE void PrefetchResult(const Strip& strip, int64_t begin, int64_t end, bool has_terms) {
  const auto fetch = [&](const float* data) TENON_INLINE {
    for (int64_t r = begin; r < end; ++r) {
      for (int64_t i = 0; i < kVectors * Lanes(); i += 16)
        __builtin_prefetch(data + strip.c_rows[r] + i);
    }
  };
  fetch(strip.c);
  if (has_terms && strip.epilogue.addend) fetch(strip.epilogue.addend);
  if (has_terms && strip.epilogue.residual) fetch(strip.epilogue.residual);
}

constexpr int kSingleSteps = -1;

// The usual strip has a packed B, and a depth that comes in whole fours. Its tiles [first, end) go
// without most of what Tile does before its first step, which at a depth of 64 is a tenth of the
// time. A's step is kAStep, unless that is 0. With kSingleSteps, every run has the length 1.
template <int kRows, int kVectors, int kAStep, bool kIsOneRun, bool kFetchesA>
HWY_NOINLINE void UsualTiles(const Strip& strip, const Fetching& fetching, const FetchingOfA& of_a,
                             int64_t first, int64_t end, int64_t row) {
  const int64_t lanes = Lanes(), a_step = kAStep ? kAStep : strip.a_step;
  const bool has_terms = strip.epilogue.has_terms();
  for (int64_t tile = first; tile < end; ++tile, row += kRows) {
    const int64_t* const c_rows = strip.c_rows + row;
    if (strip.fetches_c) PrefetchResult<kVectors>(strip, row, row + kRows, has_terms);
    const float* a[kRows];
    for (int r = 0; r < kRows; ++r) a[r] = Opaque(strip.a + strip.a_rows[row + r]);
    Ahead ahead = kAStep == kSingleSteps ? Ahead() : fetching.Of(tile, 4);
    if constexpr (kFetchesA) of_a.AddTo(ahead, row + kRows);
    TENON_ROWS(TENON_VECTORS, TENON_DECLARE)
    const float* b = strip.b;
    const Strip::Run* run = strip.runs;
    do {
      if constexpr (kAStep == kSingleSteps) {
        TENON_UPDATE(hn::MulAdd(Splat(a[r][run->offset]), hn::LoadU(D(), b + v * lanes), sum))
        b += kVectors * lanes;
        continue;
      }
      const float* const run_end = b + (kIsOneRun ? strip.depth : run->length) * kVectors * lanes;
      int64_t at = run->offset;
#pragma clang loop unroll(disable)
      do {
        __builtin_prefetch(ahead.address += ahead.step, 0, 2);
        if constexpr (kFetchesA) ahead.FetchTwoLinesOfA();
#pragma unroll
        for (int i = 0; i < 4; ++i, b += kVectors * lanes) {
          TENON_UPDATE(hn::MulAdd(Splat(a[r][at]), hn::LoadU(D(), b + v * lanes), sum))
          asm volatile("" ::: "memory");
          at += a_step;
          if constexpr (kAStep == 0) asm("" : "+r"(at));
        }
      } while (b != run_end);
    } while (!kIsOneRun && ++run != strip.runs + strip.run_count);
    TENON_FINISH_TILE(Whole())
  }
}

template <int kAStep, bool kIsOneRun = true, bool kFetchesA = false>
void UsualStrip(const Strip& strip, const EvenTiles& tiles, const Fetching& fetching,
                const FetchingOfA& of_a, int64_t first) {
  const int64_t tall = std::max(first, tiles.height == 6 ? tiles.count : tiles.taller);
  UsualTiles<6, 2, kAStep, kIsOneRun, kFetchesA>(strip, fetching, of_a, first, tall,
                                                 tiles.Start(first));
  if (tall < tiles.count)
    UsualTiles<5, 2, kAStep, kIsOneRun, kFetchesA>(strip, fetching, of_a, tall, tiles.count,
                                                   tiles.Start(tall));
}

// An image's patches come in runs of 3 or 9, each too short to repay a loop of its own.
constexpr int64_t kMostSingleSteps = 160;

[[maybe_unused]] void ShallowStrip(Strip strip, const EvenTiles& tiles, const Fetching& fetching,
                                   const FetchingOfA& of_a) {
  Strip::Run steps[kMostSingleSteps], *next = steps;
  for (const Strip::Run* run = strip.runs; run != strip.runs + strip.run_count; ++run) {
    for (int64_t i = 0; i < run->length; ++i) *next++ = {run->offset + i * strip.a_step, 1};
  }
  strip.runs = steps;
  strip.run_count = static_cast<int>(strip.depth);
  UsualStrip<kSingleSteps, false>(strip, tiles, fetching, of_a, 0);
}

// Reads the operands at their sources, and stores what it has read for the tiles that follow.
template <int kRows, bool kCopiesA, bool kCopiesB>
HWY_NOINLINE void CopyingTile(const Strip& strip, int64_t row, const Ahead& given) {
  constexpr int kVectors = 2;
  Ahead ahead = given;
  const int64_t lanes = Lanes(), *const c_rows = strip.c_rows + row;
  const float* a[kRows];
  for (int r = 0; r < kRows; ++r) a[r] = strip.a + strip.a_rows[row + r] + strip.runs->offset;
  // The last groups start before their tile's rows.
  const int64_t shift = strip.a_rows[row] % kPackedRows;
  float *group = const_cast<float*>(a[0]) - (kCopiesA ? shift : 0),
        *panel = const_cast<float*>(strip.b);
  const float* column = kCopiesA ? strip.a_source.data + row : nullptr;
  const float* b = kCopiesB ? strip.b_source.data : strip.b;
  const int64_t a_step = kCopiesA ? strip.a_source.step : strip.a_step;
  const int64_t b_step = kCopiesB ? strip.b_source.step : strip.b_step;
  int64_t at = 0;
  TENON_ROWS(TENON_VECTORS, TENON_DECLARE)
  const auto step = [&]() TENON_INLINE {
    if constexpr (kCopiesA)
      Whole().Store(Whole().Load(column - shift), group), group += kPackedRows;
    const V left = Whole().Load(b), right = Whole().Load(b + lanes);
    if constexpr (kCopiesB)
      Whole().Store(left, panel), Whole().Store(right, panel + lanes), panel += 2 * lanes;
    TENON_UPDATE(hn::MulAdd(Splat(kCopiesA ? column[r] : a[r][at]), v ? right : left, sum))
    asm volatile("" ::: "memory");
    b = Opaque(b + b_step);
    if constexpr (kCopiesA) column = Opaque(column + a_step);
    if constexpr (!kCopiesA) asm("" : "+r"(at += a_step));
  };
#pragma clang loop unroll(disable)
  for (int64_t odd = strip.depth % 4; odd > 0; --odd) step();
#pragma clang loop unroll(disable)
  for (int64_t fours = strip.depth / 4; fours > 0; --fours) {
    __builtin_prefetch(ahead.address += ahead.step, 0, 2);
    if (!kCopiesA && ahead.a_lines) ahead.FetchTwoLinesOfA();
    step(), step(), step(), step();
  }
  constexpr bool has_terms = true;
  TENON_FINISH_TILE(Whole())
}

// Runs the tiles that have something to copy, and returns their number.
template <int kTallest = 6>
int64_t CopyingTiles(const Strip& strip, const EvenTiles& tiles, const Fetching& fetching,
                     const FetchingOfA& of_a) {
  static constexpr void (*kTiles[][2])(const Strip&, int64_t, const Ahead&) = {
      {CopyingTile<kTallest - 1, false, true>, CopyingTile<kTallest, false, true>},
      {CopyingTile<kTallest - 1, true, false>, CopyingTile<kTallest, true, false>},
      {CopyingTile<kTallest - 1, true, true>, CopyingTile<kTallest, true, true>}};
  const int64_t count = strip.a_source.data ? tiles.count : 1;
  for (int64_t tile = 0; tile < count; ++tile) {
    const int64_t row = tiles.Start(tile), end = tiles.Start(tile + 1);
    if (strip.fetches_c) PrefetchResult<2>(strip, row, end, true);
    Ahead ahead = fetching.Of(tile, 4);
    if (of_a.is_needed()) of_a.AddTo(ahead, end);
    const int kind = !strip.a_source.data ? 0 : tile == 0 && strip.b_source.data ? 2 : 1;
    kTiles[kind][end - row == kTallest](strip, row, ahead);
  }
  return count;
}

// With 12 sums, counting and fetching are a fifth of a step's instructions unless several steps
// share them. That shows as soon as another thread runs on the same core.
using UnrolledTile = void (*)(const Strip&, int64_t, const Ahead&, Whole);

template <int kVectors, typename Access, int... kIndex>
void Tiles(const Strip& strip, Access last, std::integer_sequence<int, kIndex...>) {
  static constexpr void (*kTiles[])(const Strip&, int64_t, const Ahead&,
                                    Access) = {Tile<kIndex + 1, kVectors, Access>...};
  const EvenTiles tiles(strip.rows, TileRows(kVectors));
  const Fetching fetching(strip, tiles.count, kVectors * Lanes(), kFewRegisters);
  const FetchingOfA of_a(strip, TileRows(kVectors));
  const UnrolledTile* unrolled = nullptr;  // The tiles of 5 and of 6 rows.
  int64_t first = 0;
  if constexpr (kFewRegisters && kVectors == 2 && std::is_same_v<Access, Whole>) {
    if constexpr (hn::MaxLanes(D()) == kPackedRows) {
      if (strip.a_source.data || strip.b_source.data)
        first = CopyingTiles(strip, tiles, fetching, of_a);
      if (first == tiles.count) return;
    }
    static constexpr UnrolledTile kByRow[] = {Tile<5, 2, Whole, 1>, Tile<6, 2, Whole, 1>};
    static constexpr UnrolledTile kAny[] = {Tile<5, 2, Whole, -1>, Tile<6, 2, Whole, -1>};
    const bool is_packed = strip.b_step == strip.columns;
    if (tiles.height >= 5 && strip.depth >= 8 * strip.run_count && fetching.is_light())
      unrolled = is_packed && strip.a_step == 1 ? kByRow : kAny;
    const auto has_fours = [](const Strip::Run& run) { return run.length % 4 == 0; };
    const bool is_in_fours = std::all_of(strip.runs, strip.runs + strip.run_count, has_fours);
    if (!is_in_fours && is_packed && !first && tiles.height >= 5 && tiles.count >= 4 &&
        strip.depth <= std::min<int64_t>(kMostSingleSteps, 24 * strip.run_count))
      return ShallowStrip(strip, tiles, fetching, of_a);
    if (unrolled && is_packed && is_in_fours && !(of_a.is_needed() && strip.run_count > 1)) {
      const auto usual = of_a.is_needed() ? UsualStrip<1, true, true>
                         : strip.run_count > 1
                             ? (strip.a_step == 1 ? UsualStrip<1, false> : UsualStrip<0, false>)
                         : strip.a_step == 1           ? UsualStrip<1>
                         : strip.a_step == kPackedRows ? UsualStrip<kPackedRows>
                                                       : UsualStrip<0>;
      return usual(strip, tiles, fetching, of_a, first);
    }
  }
  for (int64_t tile = first, row = tiles.Start(first); tile < tiles.count; ++tile) {
    const int64_t rows = tiles.height + (tile < tiles.taller);
    if (strip.fetches_c) PrefetchResult<kVectors>(strip, row, row + rows, true);
    // One vector of B to a step leaves the load ports no time to fetch.
    Ahead ahead = kVectors == 1 ? Ahead() : unrolled ? fetching.Of(tile, 4) : fetching.Of(tile, 1);
    if (of_a.is_needed()) of_a.AddTo(ahead, row + rows);
    if (unrolled) {
      unrolled[rows - 5](strip, row, ahead, Whole());
    } else {
      kTiles[rows - 1](strip, row, ahead, last);
    }
    row += rows;
  }
}

// Each tile widens B for itself, which pays for a few rows only.
template <int kVectors, typename T>
void NarrowTiles(const Strip& strip) {
  static constexpr UnrolledTile kTiles[] = {
      Tile<1, kVectors, Whole, 0, T>, Tile<2, kVectors, Whole, 0, T>,
      Tile<3, kVectors, Whole, 0, T>, Tile<4, kVectors, Whole, 0, T>};
  for (int64_t row = 0; row < strip.rows; row += 4) {
    const bool fetches = row == 0 && strip.next_b;
    const Ahead ahead{reinterpret_cast<const char*>(fetches ? strip.next_b : strip.b),
                      fetches ? strip.next_b_step * 4 : 0};
    kTiles[std::min<int64_t>(4, strip.rows - row) - 1](strip, row, ahead, Whole());
  }
}

template <int kVectors = kPanelVectors>
void Multiply(const Strip& strip) {
  const int64_t rest = strip.columns - (kVectors - 1) * Lanes();
  if (rest > 0 && strip.b_type == DType::kBFloat16)
    return NarrowTiles<kVectors, hwy::bfloat16_t>(strip);
  if (rest > 0 && strip.b_type == DType::kFloat16)
    return NarrowTiles<kVectors, hwy::float16_t>(strip);
  constexpr auto kHeights = std::make_integer_sequence<int, TileRows(kVectors)>();
  if (rest == Lanes()) return Tiles<kVectors>(strip, Whole(), kHeights);
  if (rest > 0) return Tiles<kVectors>(strip, Partial{static_cast<size_t>(rest)}, kHeights);
  if constexpr (kVectors > 1) Multiply<kVectors - 1>(strip);
}

void Pack(const Matrix& b, int64_t row, int64_t rows, int64_t column, int64_t columns,
          float* panel) {
  const int64_t width = RoundUp(columns, Lanes()), step = b.rows.step();
  int64_t offsets[kWidestPanel];
  b.columns.Offsets(column, column + columns, offsets);
  b.rows.ForEachRun(row, row + rows, [&](int64_t offset, int64_t length) HWY_ATTR {
    const float* from = b.data + offset;
    if (b.columns.is_contiguous()) {
      for (int64_t i = 0; i < length; ++i) {
        ForEachVector(columns, [&](int64_t j, auto access) HWY_ATTR {
          // Rows lie too far apart for the hardware to fetch ahead.
          __builtin_prefetch(from + (i + 8) * step + column + j);
          Whole().Store(access.Load(from + i * step + column + j), panel + i * width + j);
        });
      }
    } else {
      constexpr int kAtOnce = HWY_TARGET == HWY_AVX2 ? 8 : 4;
      const int64_t block_rows = step == 1 ? length / 4 * 4 : 0, block_columns = columns / 4 * 4;
      int64_t done = 0;
      for (; done + kAtOnce <= block_columns; done += kAtOnce) {
        for (int64_t i = 0; i < block_rows; i += 4)
          Transpose4<kAtOnce>(from + i, offsets + done, panel + i * width + done, width);
      }
      for (int64_t j = done; j < block_columns; j += 4) {
        for (int64_t i = 0; i < block_rows; i += 4) {
          Transpose4(from + i, offsets + j, panel + i * width + j, width);
        }
      }
      for (int64_t i = block_columns == width ? block_rows : 0; i < length; ++i) {
        for (int64_t j = i < block_rows ? block_columns : 0; j < width; ++j) {
          panel[i * width + j] = j < columns ? from[i * step + offsets[j]] : 0;
        }
      }
    }
    panel += length * width;
  });
}

void PackGroup(const float* from, int64_t rows, int64_t step, int64_t count, float* to,
               int64_t pitch) {
  const int64_t width = kPanelVectors * Lanes();
  for (int64_t i = 0; i < rows; ++i, from += step, to += width) {
#pragma clang loop unroll(disable)
    for (int64_t panel = 0; panel < count; ++panel) {
      Prefetch(from, 6 * step + panel * width);
      for (int v = 0; v < kPanelVectors; ++v)
        Whole().Store(LoadB<float>(from + panel * width, v), to + panel * pitch + v * Lanes());
    }
  }
}

template <typename T>
bool NarrowTo(const float* from, int64_t count, float* to) {
  const hn::RebindToSigned<D> bits;
  auto lost = hn::Zero(bits);
  for (int64_t v = 0; v < count / Lanes(); ++v) {
    const V value = LoadB<float>(from, v);
    const hn::Rebind<T, D> narrow;
    hn::StoreU(hn::DemoteTo(narrow, value), narrow, reinterpret_cast<T*>(to) + v * Lanes());
    lost = hn::Or(lost, hn::BitCast(bits, hn::Xor(value, LoadB<T>(to, v))));
  }
  return hn::AllTrue(bits, hn::Eq(lost, hn::Zero(bits)));
}

bool Narrow(const float* from, int64_t count, DType type, float* to) {
  return type == DType::kBFloat16 ? NarrowTo<hwy::bfloat16_t>(from, count, to)
                                  : NarrowTo<hwy::float16_t>(from, count, to);
}

void Widen(const float* from, int64_t count, DType type, float* to) {
  for (int64_t v = 0; v < count / Lanes(); ++v) {
    Whole().Store(
        type == DType::kBFloat16 ? LoadB<hwy::bfloat16_t>(from, v) : LoadB<hwy::float16_t>(from, v),
        to + v * Lanes());
  }
}

GemmTiles Describe() {
  return {Lanes(), kPanelVectors, TileRows(kPanelVectors), Multiply<>, Pack, PackGroup,
          Narrow,  Widen};
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {
HWY_EXPORT(Describe);
GemmTiles GemmTiles::Get() { return HWY_DYNAMIC_DISPATCH(Describe)(); }
}  // namespace tenon
#endif
