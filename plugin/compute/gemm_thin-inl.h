// The GEMM's tiles for a panel of up to 24 columns on AVX-512. There a usual tile leaves lanes
// idle, or loads an element of A for each multiply-add. These take two steps of the depth in each
// vector, side by side, and add the two halves at the end. Included once for each Highway target.

#if defined(TENON_PLUGIN_COMPUTE_GEMM_THIN_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_PLUGIN_COMPUTE_GEMM_THIN_INL_H_
#undef TENON_PLUGIN_COMPUTE_GEMM_THIN_INL_H_
#else
#define TENON_PLUGIN_COMPUTE_GEMM_THIN_INL_H_
#endif

#include <cstring>

#include "plugin/compute/gemm_unrolled-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX3
namespace {

constexpr int kPairColumns = 8, kMostPairVectors = 3;
// So many rows repay interleaving B, and make tiles of 6 rows or more.
constexpr int64_t kLeastThinRows = 24;

HWY_INLINE V SplatTwo(const float* from) {
  double both;
  std::memcpy(&both, from, sizeof both);
  return hn::BitCast(D(), hn::Set(hn::Repartition<double, D>(), both));
}

HWY_INLINE V AddNeighbours(V first, V second) {
  return hn::Add(hn::ConcatEven(D(), second, first), hn::ConcatOdd(D(), second, first));
}

template <int kRows, int kPairVectors>
HWY_INLINE void TwoStepTile(const Strip& strip, const float* b, int64_t row, Ahead ahead,
                            bool has_terms) {
  const int64_t lanes = Lanes(), *const c_rows = strip.c_rows + row;
  const float* a[kRows];
  for (int r = 0; r < kRows; ++r) a[r] = Opaque(strip.a + strip.a_rows[row + r]);
  TENON_ROWS(TENON_VECTORS, TENON_DECLARE)
  for (const Strip::Run* run = strip.runs; run != strip.runs + strip.run_count; ++run) {
    constexpr int kVectors = kPairVectors;
#pragma clang loop unroll(disable)
    for (int64_t at = run->offset, end = at + run->length; at != end;) {
      __builtin_prefetch(ahead.address += ahead.step, 0, 2);
      if (ahead.a_lines) ahead.FetchTwoLinesOfA();
#pragma unroll
      for (int i = 0; i < 2; ++i, at += 2, b += kVectors * lanes) {
        TENON_UPDATE(hn::MulAdd(SplatTwo(a[r] + at), hn::Load(D(), b + v * lanes), sum))
        asm volatile("" ::: "memory");
      }
    }
  }
#define TENON_JOIN(unused, r)                            \
  sum_##r##_0 = AddNeighbours(sum_##r##_0, sum_##r##_1); \
  sum_##r##_1 = AddNeighbours(sum_##r##_2, sum_##r##_3);
  TENON_ROWS(TENON_JOIN, )
#undef TENON_JOIN
  constexpr int kVectors = (kPairVectors + 1) / 2;
  const auto last = LastVector(strip.columns - (kVectors - 1) * lanes);
  TENON_FINISH_TILE(last)
}

template <int kPairVectors>
void TwoStepTiles(const Strip& strip) {
  constexpr int kVectors = (kPairVectors + 1) / 2;
  alignas(64) float pairs[kMaxDepth * kPairVectors * kPairColumns];
  float* to = pairs;
  for (int64_t step = 0; step < strip.depth; step += 2) {
    for (int v = 0; v < kPairVectors; ++v, to += Lanes()) {
      const V even = LoadB<float>(strip.b + step * strip.b_step, v / 2);
      const V odd = LoadB<float>(strip.b + (step + 1) * strip.b_step, v / 2);
      Whole().Store(v % 2 ? hn::InterleaveWholeUpper(D(), even, odd)
                          : hn::InterleaveWholeLower(D(), even, odd),
                    to);
    }
  }
  const EvenTiles tiles(strip.rows, 8);
  const Fetching fetching(strip, tiles.count, kVectors * Lanes(), 4);
  const FetchingOfA of_a(strip, 8);
  const bool has_terms = strip.epilogue.has_terms();
  int64_t tile = 0, row = 0;
  const auto run_those_of = [&](auto height) TENON_INLINE {
    const int64_t end = height == tiles.height       ? tiles.count
                        : height == tiles.height + 1 ? tiles.taller
                                                     : 0;
    for (; tile < end; ++tile, row += height) {
      if (strip.fetches_c) PrefetchResult<kVectors>(strip, row, row + height, has_terms);
      Ahead ahead = fetching.Of(tile, 4);
      if (of_a.is_needed()) of_a.AddTo(ahead, row + height);
      TwoStepTile<height, kPairVectors>(strip, pairs, row, ahead, has_terms);
    }
  };
  run_those_of(std::integral_constant<int, 8>());
  run_those_of(std::integral_constant<int, 7>());
  run_those_of(std::integral_constant<int, 6>());
}

// Returns whether the strip suits such tiles, which have then run.
bool MultiplyIfThin(const Strip& strip) {
  if (strip.columns > kMostPairVectors * kPairColumns || strip.rows < kLeastThinRows ||
      strip.depth < 16 || strip.sums_in_order || strip.a_step != 1 || !ComesInFours(strip)) {
    return false;
  }
  static constexpr void (*kByWidth[])(const Strip&) = {TwoStepTiles<1>, TwoStepTiles<2>,
                                                       TwoStepTiles<3>};
  kByWidth[(strip.columns - 1) / kPairColumns](strip);
  return true;
}

}  // namespace
#else
HWY_INLINE bool MultiplyIfThin(const Strip&) { return false; }
#endif

}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TENON_PLUGIN_COMPUTE_GEMM_THIN_INL_H_
