// Scales the operands of Winograd's inner product, and measures what decides whether it may be
// used. Included once for each Highway target.

#if defined(TENON_PLUGIN_COMPUTE_GEMM_INNER_SCALING_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_PLUGIN_COMPUTE_GEMM_INNER_SCALING_INL_H_
#undef TENON_PLUGIN_COMPUTE_GEMM_INNER_SCALING_INL_H_
#else
#define TENON_PLUGIN_COMPUTE_GEMM_INNER_SCALING_INL_H_
#endif

#include <cmath>

#include "plugin/compute/gemm_inner_tiles.h"
#include "plugin/compute/gemm_tile-inl.h"

#if HWY_TARGET == HWY_AVX3
HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

using gemm::ColumnSource, gemm::kInnerColumns, gemm::kInnerRows, gemm::ScaledColumns,
    gemm::ScaledRows;

constexpr int64_t kLanes = 16;
constexpr int kVectors = kInnerColumns / kLanes;
// Three vectors of a row are a whole number of steps.
constexpr int64_t kGroup = 3 * kLanes;
static_assert(kMaxDepth % kGroup == 0);

// Each step's second element is multiplied by one of these in both operands, which leaves a b as it
// is. Cross terms of one sign, as after a ReLU, would otherwise add up to far more than the result.
constexpr float kSigns[kLanes] = {1, -1, -1, 1, 1, 1, -1, 1, -1, -1, -1, 1, -1, 1, 1, -1};

struct GroupTables {
  constexpr GroupTables() {
    for (int i = 0; i < kGroup; ++i) {
      signs[i] = i % 3 == 1 ? kSigns[i / 3] : 1;
      if (i % 3 == 0) cross_signs[i % kLanes] = kSigns[i / 3];
    }
  }
  float signs[kGroup] = {};
  float cross_signs[kLanes] = {};  // By the lane of a step's first element.
};
constexpr GroupTables kTables;

// Mean squares in this range leave a product of two scales far from the limits of a float, and
// make no element vanish that is not tiny already.
constexpr float kLeastSquare = 0x1p-100f, kMostSquare = 0x1p32f;

// A direct sum of so few terms is exact, or rounds far less than the whole depth does.
constexpr float kFewTerms = 3.5f, kFewTermsOfDepth = 1 / 48.f;

// An element of B is small if it is under this after scaling. A row that met only small elements
// would get a result with the rounding error of the others.
constexpr float kSmall = 0x1p-6f;

// A direct sum of integers is exact, but their cross terms may need more bits than a float has.
// Such values are known by their grain, of which a few elements give an upper bound.
constexpr float kFinestGrain = 0x1p-24f, kExactGrain = 0x1p-22f;
constexpr int64_t kSampledRows = 24;

// The power of two that is nearest to the square root, or 0 for a value outside the range.
HWY_INLINE V RootScale(V mean_square) {
  const hn::RebindToSigned<D> bits;
  const auto half = hn::ShiftRight<24>(hn::BitCast(bits, mean_square));
  const auto fits =
      hn::And(hn::Ge(mean_square, Splat(kLeastSquare)), hn::Le(mean_square, Splat(kMostSquare)));
  return hn::IfThenElseZero(fits,
                            hn::BitCast(D(), hn::ShiftLeft<23>(hn::Add(half, hn::Set(bits, 64)))));
}

// Of a power of two. It is finite for 0.
HWY_INLINE V Inverse(V scale) {
  const hn::RebindToSigned<D> bits;
  return hn::BitCast(D(), hn::Sub(hn::Set(bits, 254 << 23), hn::BitCast(bits, scale)));
}

// A row whose results are all under this, times its norm, has met mostly small elements of B. Those
// of unrelated values are of about the norm's size.
constexpr float kLeastResult = 0.5f;

HWY_INLINE V SmallerMagnitude(V a, V b) { return {_mm512_range_ps(a.raw, b.raw, 0b1010)}; }
HWY_INLINE V LargerMagnitude(V a, V b) { return {_mm512_range_ps(a.raw, b.raw, 0b1011)}; }

constexpr int32_t kNotListed = -1;

// The bits of a scaled value in fixed point. Grain takes those of several values, joined by Or.
HWY_INLINE V FixedPoint(V value) {
  return hn::BitCast(
      D(), hn::ConvertInRangeTo(hn::RebindToSigned<D>(), hn::Mul(value, Splat(1 / kFinestGrain))));
}

HWY_INLINE V Grain(V joined) {
  const hn::RebindToSigned<D> integers;
  const auto bits = hn::Or(hn::BitCast(integers, joined), hn::Set(integers, 1 / kFinestGrain));
  return hn::Mul(hn::ConvertTo(D(), hn::And(bits, hn::Neg(bits))), Splat(kFinestGrain));
}

// Lane i is the sum of vector i, or with kJoins the Or of its lanes.
template <bool kJoins = false>
HWY_INLINE V ReduceEach(const V (&vectors)[8]) {
  const auto fold = [](V a, V b) TENON_INLINE {
    if constexpr (kJoins) return hn::Or(hn::ConcatEven(D(), b, a), hn::ConcatOdd(D(), b, a));
    return hn::Add(hn::ConcatEven(D(), b, a), hn::ConcatOdd(D(), b, a));
  };
  const V all = fold(fold(fold(vectors[0], vectors[1]), fold(vectors[2], vectors[3])),
                     fold(fold(vectors[4], vectors[5]), fold(vectors[6], vectors[7])));
  return fold(all, all);
}

// Scales 8 rows of the strip's A from `first` on, or all that are left.
HWY_NOINLINE void ScaleRows(const Strip& strip, int64_t first, ScaledRows& a) {
  const int64_t rows = std::min<int64_t>(8, strip.rows - first), depth = strip.depth;
  const float* sources[8];
  for (int64_t r = 0; r < rows; ++r) {
    const float* const row = strip.a + strip.a_rows[first + r];
    float* to = a.Row(first + r);
    sources[r] = strip.run_count == 1 ? row + strip.runs->offset : to;
    for (int run = 0; run < strip.run_count && strip.run_count > 1; ++run)
      to = std::copy_n(row + strip.runs[run].offset, strip.runs[run].length, to);
  }
  const int64_t whole = depth / kGroup * kGroup;
  const auto rest = [&](int v) TENON_INLINE {
    return hn::FirstN(D(), std::max<int64_t>(depth - whole - v * kLanes, 0));
  };
  const auto rest0 = rest(0), rest1 = rest(1), rest2 = rest(2);
  const auto for_each_group = [&](const float* row, const auto& body) TENON_INLINE {
#pragma clang loop unroll(disable)
    for (int64_t at = 0; at < whole; at += kGroup) {
      body(at, Whole().Load(row + at), Whole().Load(row + at + kLanes),
           Whole().Load(row + at + 2 * kLanes));
    }
    if (whole == depth) return;
    body(whole, hn::MaskedLoad(rest0, D(), row + whole),
         hn::MaskedLoad(rest1, D(), row + whole + kLanes),
         hn::MaskedLoad(rest2, D(), row + whole + 2 * kLanes));
  };
  // The steps' first elements lie in different lanes of the three vectors, and so do their second.
  const hn::Mask<D> lanes0{0x9249}, lanes1{0x2492}, lanes2{0x4924};
  const hn::RebindToSigned<D> integers;
  const auto next_lane =
      hn::IndicesFromVec(D(), hn::And(hn::Iota(integers, 1), hn::Set(integers, kLanes - 1)));
  V squares[8], magnitudes[8], crosses[8];
  for (int64_t r = 0; r < 8; ++r) {
    V square = Splat(0), magnitude = Splat(0), cross = Splat(0);
    for_each_group(sources[std::min(r, rows - 1)], [&](int64_t, V x, V y, V z) TENON_INLINE {
      square = hn::Add(square, hn::MulAdd(x, x, hn::MulAdd(y, y, hn::Mul(z, z))));
      magnitude = hn::Add(magnitude, hn::Add(hn::Add(hn::Abs(x), hn::Abs(y)), hn::Abs(z)));
      const V firsts = hn::IfThenElse(lanes0, x, hn::IfThenElse(lanes2, y, z));
      const V seconds = hn::IfThenElse(lanes1, x, hn::IfThenElse(lanes0, y, z));
      cross = hn::NegMulAdd(firsts, hn::TableLookupLanes(seconds, next_lane), cross);
    });
    squares[r] = square;
    magnitudes[r] = magnitude;
    crosses[r] = hn::Mul(cross, Whole().Load(kTables.cross_signs));
  }
  const V square = ReduceEach(squares), magnitude = ReduceEach(magnitudes);
  const V scales = RootScale(hn::Mul(square, Splat(1.f / depth)));
  const auto fits = hn::Gt(scales, Splat(0));
  const V inverse = hn::IfThenElseZero(fits, Inverse(scales));
  const V counts =
      hn::IfThenElse(hn::Eq(magnitude, Splat(0)), Splat(1),
                     hn::IfThenElseZero(fits, hn::Div(hn::Mul(magnitude, magnitude), square)));
  const auto store = [&](V values, float* to) TENON_INLINE {
    hn::StoreU(hn::LowerHalf(values), hn::Half<D>(), to + first);
  };
  store(scales, a.scale);
  store(hn::Mul(hn::Mul(ReduceEach(crosses), inverse), inverse), a.cross);
  store(counts, a.terms);
  std::fill_n(a.listed + first, 8, kNotListed);
  store(hn::IfThenElseZero(fits, hn::Mul(hn::Sqrt(square), hn::Mul(inverse, Splat(kLeastResult)))),
        a.least_result);
  V samples[8] = {};
  for (int64_t r = 0; r < rows; ++r) {
    float* const to = a.Row(first + r);
    const V factor = hn::TableLookupLanes(inverse, hn::IndicesFromVec(D(), hn::Set(integers, r)));
    V factors[3];
    for (int v = 0; v < 3; ++v)
      factors[v] = hn::Mul(factor, Whole().Load(kTables.signs + v * kLanes));
    for_each_group(sources[r], [&](int64_t at, V x, V y, V z) TENON_INLINE {
      Whole().Store(hn::Mul(x, factors[0]), to + at);
      Whole().Store(hn::Mul(y, factors[1]), to + at + kLanes);
      Whole().Store(hn::Mul(z, factors[2]), to + at + 2 * kLanes);
    });
    for (int v = 0; v < 3; ++v)
      samples[r] = hn::Or(samples[r], FixedPoint(Whole().Load(to + v * kLanes)));
  }
  store(Grain(ReduceEach<true>(samples)), a.grain);
}

// Returns each column's sum of squares.
template <typename T>
HWY_INLINE void CopyColumns(ColumnSource from, int64_t depth, ScaledColumns& b,
                            V (&sums)[kVectors]) {
  V squares[3][kVectors] = {};
  const auto copy = [&](int64_t row, int chain) TENON_INLINE {
    for (int v = 0; v < kVectors; ++v) {
      const V value = LoadB<T>(from.data[v] + row * from.step[v], 0);
      Whole().Store(value, b.rows[row] + v * kLanes);
      squares[chain][v] = hn::MulAdd(value, value, squares[chain][v]);
    }
  };
  int64_t row = 0;
#pragma clang loop unroll(disable)
  for (; row + 3 <= depth; row += 3) {
    for (int i = 0; i < 3; ++i) copy(row + i, i);
  }
#pragma clang loop unroll(disable)
  for (; row < depth; ++row) copy(row, 0);
  for (; row % 3; ++row) std::fill_n(b.rows[row], kInnerColumns, 0.f);
  for (int v = 0; v < kVectors; ++v)
    sums[v] = hn::Add(hn::Add(squares[0][v], squares[1][v]), squares[2][v]);
}

void ScaleColumns(const ColumnSource& from, int64_t depth, ScaledColumns& b) {
  V squares[kVectors];
  if (from.type == DType::kBFloat16) {
    CopyColumns<hwy::bfloat16_t>(from, depth, b, squares);
  } else if (from.type == DType::kFloat16) {
    CopyColumns<hwy::float16_t>(from, depth, b, squares);
  } else {
    CopyColumns<float>(from, depth, b, squares);
  }
  V scales[kVectors], inverse[kVectors], crosses[kVectors] = {}, capped[kVectors] = {};
  for (int v = 0; v < kVectors; ++v) {
    scales[v] = RootScale(hn::Mul(squares[v], Splat(1.f / depth)));
    inverse[v] = hn::IfThenElse(hn::Gt(scales[v], Splat(0)), Inverse(scales[v]), Splat(1));
  }
#pragma clang loop unroll(disable)
  for (int64_t step = 0; 3 * step < depth; ++step) {
    for (int v = 0; v < kVectors; ++v) {
      const auto rescale = [&](int i, V factor) TENON_INLINE {
        float* const at = b.rows[3 * step + i] + v * kLanes;
        const V value = hn::Mul(Whole().Load(at), factor);
        Whole().Store(value, at);
        return value;
      };
      const V x = rescale(0, inverse[v]);
      const V y = rescale(1, hn::Mul(inverse[v], Splat(kSigns[step & (kLanes - 1)])));
      const V z = rescale(2, inverse[v]);
      crosses[v] = hn::NegMulAdd(x, y, crosses[v]);
      const auto cap = [](V value) TENON_INLINE { return SmallerMagnitude(value, Splat(kSmall)); };
      capped[v] = hn::Add(capped[v], hn::Add(hn::Add(cap(x), cap(y)), cap(z)));
    }
  }
  V least = Splat(depth * kSmall), grain = Splat(kFinestGrain);
  for (int v = 0; v < kVectors; ++v) {
    V sample = Splat(0);
    for (int64_t row = 0; row < std::min(depth, kSampledRows); ++row)
      sample = hn::Or(sample, FixedPoint(Whole().Load(b.rows[row] + v * kLanes)));
    const auto is_zero = hn::Eq(capped[v], Splat(0)), fits = hn::Gt(scales[v], Splat(0));
    Whole().Store(hn::IfThenZeroElse(is_zero, Inverse(inverse[v])), b.scale + v * kLanes);
    Whole().Store(crosses[v], b.cross + v * kLanes);
    least = hn::IfThenElse(is_zero, least, hn::IfThenElseZero(fits, hn::Min(least, capped[v])));
    grain = hn::Max(grain, hn::IfThenElseZero(fits, Grain(sample)));
  }
  b.exact_grain = kExactGrain / hn::ReduceMax(D(), grain);
  // A zero counts as one small element, and one of half the limit as half of one. With twice as
  // many terms as that, over a quarter of a row's magnitudes meet the other elements.
  const float small = depth - hn::ReduceMin(D(), least) / kSmall;
  const float terms = 2 * small + std::max(kFewTerms, depth * kFewTermsOfDepth);
  b.least_terms = terms <= depth / 3.f ? terms : NAN;
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif  // HWY_TARGET == HWY_AVX3

#endif  // TENON_PLUGIN_COMPUTE_GEMM_INNER_SCALING_INL_H_
