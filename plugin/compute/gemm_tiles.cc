#include "plugin/compute/gemm_tiles.h"

#include <utility>

#include "plugin/compute/gemm_fetching.h"
#include "plugin/compute/simd.h"
#include "plugin/compute/workers.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugin/compute/gemm_tiles.cc"
#include "hwy/foreach_target.h"
#include "plugin/compute/gemm_copies-inl.h"
#include "plugin/compute/gemm_even-inl.h"
#include "plugin/compute/gemm_thin-inl.h"
#include "plugin/compute/gemm_unrolled-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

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

// With 12 sums, counting and fetching are a fifth of a step's instructions unless several steps
// share them. That shows as soon as another thread runs on the same core.
using UnrolledTile = void (*)(const Strip&, int64_t, const Ahead&, Whole);

template <int kVectors, typename Access, int... kIndex>
void Tiles(const Strip& strip, Access last, std::integer_sequence<int, kIndex...>) {
  static constexpr void (*kTiles[])(const Strip&, int64_t, const Ahead&,
                                    Access) = {Tile<kIndex + 1, kVectors, Access>...};
  const EvenTiles tiles(strip.rows, TileRows(kVectors));
  const Fetching fetching(strip, tiles.count, kVectors * Lanes(), FetchingPeriod(kVectors));
  const FetchingOfA of_a(strip, TileRows(kVectors));
  const UnrolledTile* unrolled = nullptr;  // The tiles of 5 and of 6 rows.
  constexpr bool kIsWidest = kVectors == kPanelVectors && std::is_same_v<Access, Whole>;
  int64_t first = 0;
  if constexpr (kIsWidest && kTilesCopy) {
    if (strip.a_source.data || strip.b_source.data)
      first = CopyingTiles(strip, tiles, fetching, of_a);
    if (first == tiles.count) return;
  }
  if (kIsWidest && !of_a.is_needed() && MultiplyIfEvenlySpaced(strip, tiles, fetching, first))
    return;
  if constexpr (kHasMasks || (kFewRegisters && kIsWidest)) {
    if (MultiplyIfUsual<kVectors>(strip, tiles, fetching, of_a, first)) return;
  }
  if constexpr (kFewRegisters && kIsWidest) {
    static constexpr UnrolledTile kByRow[] = {Tile<5, 2, Whole, 1>, Tile<6, 2, Whole, 1>};
    static constexpr UnrolledTile kAny[] = {Tile<5, 2, Whole, -1>, Tile<6, 2, Whole, -1>};
    if (tiles.height >= 5 && strip.depth >= 8 * strip.run_count && fetching.is_light())
      unrolled = strip.b_step == strip.columns && strip.a_step == 1 ? kByRow : kAny;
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
  if (kVectors <= 2 && rest > 0 && MultiplyIfThin(strip)) return;
  constexpr auto kHeights = std::make_integer_sequence<int, TileRows(kVectors)>();
  if (rest == Lanes()) return Tiles<kVectors>(strip, Whole(), kHeights);
  if (rest > 0) return Tiles<kVectors>(strip, Partial{static_cast<size_t>(rest)}, kHeights);
  if constexpr (kVectors > 1) Multiply<kVectors - 1>(strip);
}

GemmTiles Describe() {
  return {Lanes(), kPanelVectors, TileRows(kPanelVectors), kTilesCopy, Multiply<>, Pack, PackGroup,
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
