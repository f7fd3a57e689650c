// Sums directly the rows that Winograd's inner product does not suit. Included once for each
// Highway target.

#if defined(TENON_PLUGIN_COMPUTE_GEMM_INNER_DIRECT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_PLUGIN_COMPUTE_GEMM_INNER_DIRECT_INL_H_
#undef TENON_PLUGIN_COMPUTE_GEMM_INNER_DIRECT_INL_H_
#else
#define TENON_PLUGIN_COMPUTE_GEMM_INNER_DIRECT_INL_H_
#endif

#include <numeric>
#include <utility>

#include "plugin/compute/gemm_inner_scaling-inl.h"

#if HWY_TARGET == HWY_AVX3
HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

constexpr int32_t kTooManyToList = -2;
// A sparse row is summed in so many chains, which hide the latency of a multiply-add.
constexpr int kChains = 4;

HWY_INLINE int32_t* ListOf(ScaledRows& a, int64_t row) {
  return reinterpret_cast<int32_t*>(a.Row(row) + kMaxDepth);
}

// Lists where a scaled row is not zero, if that is at most a quarter of it, as in the last layers
// of a trained network with ReLUs. The list is padded to whole chains with the place of a zero.
int32_t ListNonZeros(const float* row, int64_t depth, int32_t* list) {
  const hn::RebindToSigned<D> integers;
  int32_t count = 0;
  for (int64_t at = 0; at < depth; at += kLanes) {
    const auto counts = hn::RebindMask(integers, hn::Ne(Whole().Load(row + at), Splat(0)));
    hn::StoreU(hn::Compress(hn::Iota(integers, at), counts), integers, list + count);
    count += hn::CountTrue(integers, counts);
    if (count > depth / 4) return kTooManyToList;
  }
  const int32_t zero = std::find(row, row + depth, 0.f) - row;
  while (count % kChains) list[count++] = zero;
  return count;
}

// Returns false if the row is not sparse. B is finite.
HWY_INLINE bool MultiplySparseRow(const Strip& strip, ScaledRows& a, const ScaledColumns& b,
                                  int64_t row) {
  const float* const values = a.Row(row);
  int32_t* const list = ListOf(a, row);
  if (a.listed[row] == kNotListed)
    a.listed[row] = a.terms[row] > 0 ? ListNonZeros(values, strip.depth, list) : kTooManyToList;
  if (a.listed[row] == kTooManyToList) return false;
  V sums[kChains][kVectors] = {};
#pragma clang loop unroll(disable)
  for (const int32_t *at = list, *end = list + a.listed[row]; at != end; at += kChains) {
    for (int i = 0; i < kChains; ++i) {
      for (int v = 0; v < kVectors; ++v) {
        sums[i][v] =
            hn::MulAdd(Splat(values[at[i]]), Whole().Load(b.rows[at[i]] + v * kLanes), sums[i][v]);
      }
    }
  }
  for (int v = 0; v < kVectors; ++v) {
    const int64_t column = v * kLanes, offset = strip.c_rows[row] + column;
    const Partial used{static_cast<size_t>(std::clamp<int64_t>(strip.columns - column, 0, kLanes))};
    const V sum = hn::Add(hn::Add(sums[0][v], sums[1][v]), hn::Add(sums[2][v], sums[3][v]));
    const V scale = hn::Mul(Splat(a.scale[row]), Whole().Load(b.scale + column));
    const V total =
        hn::MulAdd(sum, scale, strip.accumulate ? used.Load(strip.c + offset) : Splat(0));
    used.Store(Finish(total, strip.epilogue, offset, column, used), strip.c + offset);
  }
  return true;
}

// Puts the rows with the most terms first.
void SortRows(int64_t rows, int64_t depth, ScaledRows& a) {
  std::iota(a.order, a.order + rows, 0);
  std::sort(a.order, a.order + rows, [&](int32_t i, int32_t j) { return a.terms[i] > a.terms[j]; });
  bool is_placed[gemm::kMostInnerRows] = {};
  for (int64_t first = 0; first < rows; ++first) {
    for (int64_t i = first; !std::exchange(is_placed[i], true) && a.order[i] != first;
         i = a.order[i]) {
      const int64_t j = a.order[i];
      std::swap_ranges(a.Row(i), a.Row(i) + RoundUp(depth, kGroup), a.Row(j));
      for (float* facts : {a.scale, a.cross, a.terms, a.least_result, a.grain})
        std::swap(facts[i], facts[j]);
    }
  }
  std::fill_n(a.listed, rows, kNotListed);
  a.state = ScaledRows::kSorted;
}

// Gives back the columns as they were, in rows that adjoin.
void UnscaleColumns(const ScaledColumns& b, int64_t depth, int64_t vectors, float* to) {
  for (int64_t row = 0; row < depth; ++row) {
    const V sign = Splat(kTables.signs[row % kGroup]);
    for (int64_t at = 0; at < vectors * kLanes; at += kLanes, to += kLanes) {
      const V factor = hn::Mul(Whole().Load(b.scale + at), sign);
      Whole().Store(hn::Mul(Whole().Load(b.rows[row] + at), factor), to);
    }
  }
}

// The strip with only the rows `which`. The last two arguments are room for their offsets.
Strip WithRows(Strip strip, const int32_t* which, int64_t count, int64_t* a_rows, int64_t* c_rows) {
  for (int64_t i = 0; i < count; ++i) {
    a_rows[i] = strip.a_rows[which[i]];
    c_rows[i] = strip.c_rows[which[i]];
  }
  strip.rows = count;
  strip.a_rows = a_rows;
  strip.c_rows = c_rows;
  return strip;
}

// Takes the rows `which` of the strip, by the GEMM's usual tiles.
HWY_NOINLINE void MultiplyDirectly(Strip strip, const ScaledColumns& b, const int32_t* which,
                                   int64_t count) {
  alignas(64) float panel[kMaxDepth * kInnerColumns];
  strip.b = panel;
  strip.b_step = strip.next_b_step = RoundUp(strip.columns, kLanes);
  UnscaleColumns(b, strip.depth, strip.b_step / kLanes, panel);
  int64_t a_rows[gemm::kMostInnerRows], c_rows[gemm::kMostInnerRows];
  strip = WithRows(strip, which, count, a_rows, c_rows);
  strip.fetches_a = false;
  strip.sums_in_order = true;
  GemmTiles::Get().multiply(strip);
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif  // HWY_TARGET == HWY_AVX3

#endif  // TENON_PLUGIN_COMPUTE_GEMM_INNER_DIRECT_INL_H_
