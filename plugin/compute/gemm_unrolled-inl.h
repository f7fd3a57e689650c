// The GEMM's tiles for the commonest strips on x86, which take four steps of the depth at a time.
// Included once for each Highway target.

#if defined(TENON_PLUGIN_COMPUTE_GEMM_UNROLLED_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_PLUGIN_COMPUTE_GEMM_UNROLLED_INL_H_
#undef TENON_PLUGIN_COMPUTE_GEMM_UNROLLED_INL_H_
#else
#define TENON_PLUGIN_COMPUTE_GEMM_UNROLLED_INL_H_
#endif

#include "plugin/compute/gemm_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {

namespace {

constexpr bool kHasMasks = HWY_TARGET == HWY_AVX3;
constexpr bool kTilesCopy = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;

// An unrolled tile fetches a line once in so many steps, which is every 16 to 24 cycles.
constexpr int FetchingPeriod(int vectors) {
  return !HWY_ARCH_X86 ? 1 : vectors > 2 || (kHasMasks && vectors == 2) ? 2 : 4;
}

// The access to a panel's last vector. A mask costs nothing, so one tile serves any width.
#if HWY_TARGET == HWY_AVX3
struct Masked {
  HWY_INLINE V Load(const float* from) const { return hn::MaskedLoad(mask, D(), from); }
  HWY_INLINE void Store(V value, float* to) const { hn::BlendedStore(value, mask, D(), to); }
  hn::Mask<D> mask;
};
HWY_INLINE Masked LastVector(int64_t columns) { return {hn::FirstN(D(), columns)}; }
#else
[[maybe_unused]] HWY_INLINE Whole LastVector(int64_t) { return {}; }
#endif

constexpr int kSingleSteps = -1;

// Whether each run of the depth is whole fours of steps.
[[maybe_unused]] HWY_INLINE bool ComesInFours(const Strip& strip) {
  return std::all_of(strip.runs, strip.runs + strip.run_count,
                     [](const Strip::Run& run) { return run.length % 4 == 0; });
}

// The usual strip has a packed B, and a depth that comes in whole fours. Its tiles [first, end) go
// without most of what a general tile does before its first step, which at a depth of 64 is a tenth
// of the time. A's step is kAStep, unless that is 0. With kSingleSteps, every run has the length 1.
template <int kRows, int kVectors, int kAStep, bool kIsOneRun, bool kFetchesA>
HWY_NOINLINE void UsualTiles(const Strip& strip, const Fetching& fetching, const FetchingOfA& of_a,
                             int64_t first, int64_t end, int64_t row) {
  constexpr int kPeriod = FetchingPeriod(kVectors);
  const int64_t lanes = Lanes(), a_step = kAStep ? kAStep : strip.a_step;
  const auto last = LastVector(strip.columns - (kVectors - 1) * lanes);
  const bool has_terms = strip.epilogue.has_terms();
  for (int64_t tile = first; tile < end; ++tile, row += kRows) {
    const int64_t* const c_rows = strip.c_rows + row;
    if (strip.fetches_c) PrefetchResult<kVectors>(strip, row, row + kRows, has_terms);
    const float* a[kRows];
    for (int r = 0; r < kRows; ++r) a[r] = Opaque(strip.a + strip.a_rows[row + r]);
    Ahead ahead = kAStep == kSingleSteps ? Ahead() : fetching.Of(tile, kPeriod);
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
          if (i == kPeriod) __builtin_prefetch(ahead.address += ahead.step, 0, 2);
          TENON_UPDATE(hn::MulAdd(Splat(a[r][at]), hn::LoadU(D(), b + v * lanes), sum))
          asm volatile("" ::: "memory");
          at += a_step;
          if constexpr (kAStep == 0) asm("" : "+r"(at));
        }
      } while (b != run_end);
    } while (!kIsOneRun && ++run != strip.runs + strip.run_count);
    TENON_FINISH_TILE(last)
  }
}

template <int kVectors, int kAStep, bool kIsOneRun, bool kFetchesA = false>
void UsualStrip(const Strip& strip, const EvenTiles& tiles, const Fetching& fetching,
                const FetchingOfA& of_a, int64_t first) {
  constexpr int kRows = TileRows(kVectors);
  const int64_t tall = std::max(first, tiles.height == kRows ? tiles.count : tiles.taller);
  UsualTiles<kRows, kVectors, kAStep, kIsOneRun, kFetchesA>(strip, fetching, of_a, first, tall,
                                                            tiles.Start(first));
  if (tall == tiles.count) return;
  UsualTiles<kRows - 1, kVectors, kAStep, kIsOneRun, kFetchesA>(strip, fetching, of_a, tall,
                                                                tiles.count, tiles.Start(tall));
}

// An image's patches come in runs of 3 or 9, each too short to repay a loop of its own.
constexpr int64_t kMostSingleSteps = 160;

template <int kVectors>
void ShallowStrip(Strip strip, const EvenTiles& tiles, const Fetching& fetching,
                  const FetchingOfA& of_a) {
  Strip::Run steps[kMostSingleSteps], *next = steps;
  for (const Strip::Run* run = strip.runs; run != strip.runs + strip.run_count; ++run) {
    for (int64_t i = 0; i < run->length; ++i) *next++ = {run->offset + i * strip.a_step, 1};
  }
  strip.runs = steps;
  strip.run_count = static_cast<int>(strip.depth);
  UsualStrip<kVectors, kSingleSteps, false>(strip, tiles, fetching, of_a, 0);
}

// Runs the tiles from `first` on if the strip is a usual or a shallow one, and returns whether it
// is.
template <int kVectors>
bool MultiplyIfUsual(const Strip& strip, const EvenTiles& tiles, const Fetching& fetching,
                     const FetchingOfA& of_a, int64_t first) {
  if (strip.b_step != kVectors * Lanes() || tiles.height + 1 < TileRows(kVectors)) return false;
  if (!ComesInFours(strip)) {
    if (first || tiles.count < 4 ||
        strip.depth > std::min<int64_t>(kMostSingleSteps, 24 * strip.run_count))
      return false;
    ShallowStrip<kVectors>(strip, tiles, fetching, of_a);
    return true;
  }
  if (strip.depth < 8 * strip.run_count || !fetching.is_light() ||
      (of_a.is_needed() && strip.run_count > 1))
    return false;
  auto usual = of_a.is_needed()    ? UsualStrip<kVectors, 1, true, true>
               : strip.a_step == 1 ? UsualStrip<kVectors, 1, false>
                                   : UsualStrip<kVectors, 0, false>;
  // With 12 sums, every instruction beside the multiply-adds counts.
  if constexpr (kFewRegisters) {
    if (strip.run_count == 1 && !of_a.is_needed()) {
      usual = strip.a_step == 1             ? UsualStrip<kVectors, 1, true>
              : strip.a_step == kPackedRows ? UsualStrip<kVectors, kPackedRows, true>
                                            : UsualStrip<kVectors, 0, true>;
    }
  }
  usual(strip, tiles, fetching, of_a, first);
  return true;
}

// Reads the operands at their sources, and stores what it has read for the tiles that follow.
template <int kRows, bool kCopiesA, bool kCopiesB>
HWY_NOINLINE void CopyingTile(const Strip& strip, int64_t row, const Ahead& given) {
  constexpr int kVectors = kPanelVectors;
  const hn::CappedTag<float, kPackedRows> rows_of_group;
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
    if constexpr (kCopiesA) {
      hn::StoreU(hn::LoadU(rows_of_group, column - shift), rows_of_group, group);
      group += kPackedRows;
    }
    const auto load = [&](int v)
                          TENON_INLINE { return LoadB<float>(b, std::min(v, kVectors - 1)); };
    const V b0 = load(0), b1 = load(1), b2 = load(2), b3 = load(3);
    const auto of_b = [&](int v) TENON_INLINE {
      return v == 0 ? b0 : v == 1 ? b1 : v == 2 ? b2 : b3;
    };
    if constexpr (kCopiesB) {
#pragma unroll
      for (int v = 0; v < kVectors; ++v, panel += lanes) Whole().Store(of_b(v), panel);
    }
    TENON_UPDATE(hn::MulAdd(Splat(kCopiesA ? column[r] : a[r][at]), of_b(v), sum))
    TENON_UPDATE(InOrder(sum))  // Or the compiler puts the next step's copy first, and spills sums.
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
    step(), step();
    if (FetchingPeriod(kVectors) == 2) __builtin_prefetch(ahead.address += ahead.step, 0, 2);
    step(), step();
  }
  constexpr bool has_terms = true;
  TENON_FINISH_TILE(Whole())
}

// Runs the tiles that have something to copy, and returns their number.
template <int kTallest = TileRows(kPanelVectors)>
int64_t CopyingTiles(const Strip& strip, const EvenTiles& tiles, const Fetching& fetching,
                     const FetchingOfA& of_a) {
  static constexpr void (*kTiles[][2])(const Strip&, int64_t, const Ahead&) = {
      {CopyingTile<kTallest - 1, false, true>, CopyingTile<kTallest, false, true>},
      {CopyingTile<kTallest - 1, true, false>, CopyingTile<kTallest, true, false>},
      {CopyingTile<kTallest - 1, true, true>, CopyingTile<kTallest, true, true>}};
  const int64_t count = strip.a_source.data ? tiles.count : 1;
  for (int64_t tile = 0; tile < count; ++tile) {
    const int64_t row = tiles.Start(tile), end = tiles.Start(tile + 1);
    if (strip.fetches_c) PrefetchResult<kPanelVectors>(strip, row, end, true);
    Ahead ahead = fetching.Of(tile, FetchingPeriod(kPanelVectors));
    if (of_a.is_needed()) of_a.AddTo(ahead, end);
    const int kind = !strip.a_source.data ? 0 : tile == 0 && strip.b_source.data ? 2 : 1;
    kTiles[kind][end - row == kTallest](strip, row, ahead);
  }
  return count;
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TENON_PLUGIN_COMPUTE_GEMM_UNROLLED_INL_H_
