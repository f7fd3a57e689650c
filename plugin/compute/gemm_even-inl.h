// The GEMM's tiles on AVX2 for a strip whose rows are evenly spaced. They step from row to row
// where other tiles read a table, and they spread their stores between their last multiply-adds.
// Both count where the depth is short. Included once for each Highway target.

#if defined(TENON_PLUGIN_COMPUTE_GEMM_EVEN_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_PLUGIN_COMPUTE_GEMM_EVEN_INL_H_
#undef TENON_PLUGIN_COMPUTE_GEMM_EVEN_INL_H_
#else
#define TENON_PLUGIN_COMPUTE_GEMM_EVEN_INL_H_
#endif

#include <tuple>

#include "plugin/compute/gemm_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX2
namespace {

// What a tile does with its sums: store them, add them to C, or give them a batch norm and a ReLU.
// Testing for each term of any other epilogue would take back the gain.
enum class Ending { kStore, kAdd, kNormAndRelu, kOther };

Ending EndingOf(const Strip& strip) {
  const Epilogue& e = strip.epilogue;
  if (!e.has_terms()) return strip.accumulate ? Ending::kAdd : Ending::kStore;
  const bool has_others = strip.accumulate || e.addend || e.bias || e.center || e.residual;
  return e.scale && e.shift && e.clamps() && !has_others ? Ending::kNormAndRelu : Ending::kOther;
}

// Runs the tiles [first, end), from `row` on. A's rows are adjacent if kIsTransposed, and otherwise
// its steps are.
template <int kRows, bool kIsTransposed, bool kIsBPacked, Ending kEnding>
HWY_NOINLINE void EvenlySpacedTiles(const Strip& strip, const Fetching& fetching, int64_t first,
                                    int64_t end, int64_t row) {
  constexpr int kVectors = kPanelVectors, kLastSteps = 4;
  const int64_t lanes = Lanes(), b_step = kIsBPacked ? kVectors * lanes : strip.b_step;
  const int64_t a_pitch = kIsTransposed ? 1 : strip.a_pitch;
  const int64_t a_step = kIsTransposed ? strip.a_step : 1, c_pitch = strip.c_pitch;
  const float *const a = strip.a + strip.runs->offset, *const panel = strip.b;
  const float* const loop_end = panel + (strip.depth - kLastSteps) * b_step;
  const float *const scale = strip.epilogue.scale, *const shift = strip.epilogue.shift;
  const int64_t odd_steps = strip.depth % 4;
  const bool fetches_c = strip.fetches_c;
  float* to = strip.c + strip.c_rows[row];

  for (int64_t tile = first; tile < end; ++tile, row += kRows) {
    if (fetches_c) {
      const float* line = to;
      for (int r = 0; r < kRows; ++r, line = Opaque(Moved(line, c_pitch))) Prefetch(line, 0);
    }
    Ahead ahead = fetching.Of(tile, 4);
    // Two registers and the pitch address all rows.
    const float *top = a + strip.a_rows[row], *bottom = top + 3 * a_pitch, *b = panel;
    TENON_ROWS(TENON_VECTORS, TENON_DECLARE)
    // Takes the rows [begin, end) so many steps, and returns where A and B then are.
    const auto advance = [&](int steps, int begin, int end) TENON_INLINE {
      const float *upper = top, *lower = bottom, *row_of_b = b;
#pragma unroll
      for (int i = 0; i < steps; ++i) {
        const auto factor = [&](int r) TENON_INLINE {
          return Splat(kIsTransposed ? upper[r] : (r < 3 ? upper : lower)[r % 3 * a_pitch]);
        };
        TENON_UPDATE(r < begin || r >= end ? sum
                                           : hn::MulAdd(factor(r), LoadB<float>(row_of_b, v), sum))
        if (end - begin < kRows) TENON_UPDATE(r < begin || r >= end ? sum : InOrder(sum))
        asm volatile("" ::: "memory");
        upper += a_step, lower += a_step, row_of_b += b_step;
        if (kIsTransposed) upper = Opaque(upper);
        if (!kIsBPacked) row_of_b = Opaque(row_of_b);
      }
      return std::tuple(Opaque(upper), kIsTransposed ? lower : Opaque(lower), row_of_b);
    };
#pragma clang loop unroll(disable)
    for (int64_t left = odd_steps; left > 0; --left)
      std::tie(top, bottom, b) = advance(1, 0, kRows);
#pragma clang loop unroll(disable)
    do {
      __builtin_prefetch(ahead.address += ahead.step, 0, 2);
      std::tie(top, bottom, b) = advance(4, 0, kRows);
    } while (b != loop_end);

    __builtin_prefetch(ahead.address + ahead.step, 0, 2);
    // Twelve stores in a row hold up Zen 3 for as long as four steps take.
    const auto finish_rows = [&](int begin, int end) TENON_INLINE {
      advance(kLastSteps, begin, end);
      const V high = Splat(strip.epilogue.high);
      const auto finish = [&](V sum, int v) TENON_INLINE {
        if (kEnding == Ending::kAdd) sum = hn::Add(sum, LoadB<float>(to, v));
        if (kEnding == Ending::kNormAndRelu) {
          sum = hn::Add(hn::Mul(sum, LoadB<float>(scale, v)), LoadB<float>(shift, v));
          sum = Rectify(sum, high);
        }
        Whole().Store(sum, to + v * lanes);
        if (v + 1 == kVectors) to = const_cast<float*>(Opaque(Moved(to, c_pitch)));
        return sum;
      };
      TENON_UPDATE(r < begin || r >= end ? sum : finish(sum, v))
    };
    if (kRows == 6 && kEnding != Ending::kNormAndRelu) {
      finish_rows(0, 2), finish_rows(2, 4), finish_rows(4, 6);
    } else {
      finish_rows(0, 3), finish_rows(3, kRows);
    }
  }
}

template <bool kIsTransposed, bool kIsBPacked, Ending kEnding>
void EvenlySpacedStrip(const Strip& strip, const EvenTiles& tiles, const Fetching& fetching,
                       int64_t first) {
  const int64_t tall = std::max(first, tiles.height == 6 ? tiles.count : tiles.taller);
  if (first < tall) {
    EvenlySpacedTiles<6, kIsTransposed, kIsBPacked, kEnding>(strip, fetching, first, tall,
                                                             tiles.Start(first));
  }
  if (tall < tiles.count) {
    EvenlySpacedTiles<5, kIsTransposed, kIsBPacked, kEnding>(strip, fetching, tall, tiles.count,
                                                             tiles.Start(tall));
  }
}

using EvenlySpacedFunction = void (*)(const Strip&, const EvenTiles&, const Fetching&, int64_t);

template <bool kIsTransposed, bool kIsBPacked>
constexpr EvenlySpacedFunction kByEnding[] = {
    EvenlySpacedStrip<kIsTransposed, kIsBPacked, Ending::kStore>,
    EvenlySpacedStrip<kIsTransposed, kIsBPacked, Ending::kAdd>,
    EvenlySpacedStrip<kIsTransposed, kIsBPacked, Ending::kNormAndRelu>};

// Runs the tiles from `first` on if the strip suits them, and returns whether it does. Its panel is
// the widest.
HWY_INLINE bool MultiplyIfEvenlySpaced(const Strip& strip, const EvenTiles& tiles,
                                       const Fetching& fetching, int64_t first) {
  if (!strip.a_pitch || !strip.c_pitch || (strip.a_step != 1 && strip.a_pitch != 1) ||
      strip.run_count != 1 || strip.depth < 8 || tiles.height < 5) {
    return false;
  }
  // Three tiles fetch enough of a packed next panel. Fewer would leave it waiting for memory.
  if (!fetching.is_light() && (tiles.count < 3 || strip.next_b_step != strip.columns)) return false;
  const bool is_packed = strip.b_step == strip.columns;
  const Ending ending = EndingOf(strip);
  if (ending == Ending::kOther) return false;
  const auto* const functions = strip.a_step == 1
                                    ? (is_packed ? kByEnding<false, true> : kByEnding<false, false>)
                                    : (is_packed ? kByEnding<true, true> : kByEnding<true, false>);
  functions[static_cast<int>(ending)](strip, tiles, fetching, first);
  return true;
}

}  // namespace
#else
HWY_INLINE bool MultiplyIfEvenlySpaced(const Strip&, const EvenTiles&, const Fetching&, int64_t) {
  return false;
}
#endif

}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TENON_PLUGIN_COMPUTE_GEMM_EVEN_INL_H_
