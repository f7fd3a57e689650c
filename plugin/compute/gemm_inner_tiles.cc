#include "plugin/compute/gemm_inner_tiles.h"

#include <numeric>

#include "plugin/compute/gemm_fetching.h"
#include "plugin/compute/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugin/compute/gemm_inner_tiles.cc"
#include "hwy/foreach_target.h"
#include "plugin/compute/gemm_inner_direct-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX3

using gemm::InnerTiles, gemm::kMostInnerRows, gemm::Upcoming;

// sum += a[2] b[2] + (a[0] + b[1]) (a[1] + b[0]). The compiler would move sums between registers.
HWY_INLINE V Step(V sum, V a0, V a1, V a2, V b0, V b1, V b2) {
  V first, second;
  asm volatile(
      "vfmadd231ps %[a2], %[b2], %[sum]\n"
      "vaddps %[a0], %[b1], %[first]\n"
      "vaddps %[a1], %[b0], %[second]\n"
      "vfmadd231ps %[first], %[second], %[sum]"
      : [sum] "+v"(sum.raw), [first] "=&v"(first.raw), [second] "=&v"(second.raw)
      : [a0] "v"(a0.raw), [a1] "v"(a1.raw), [a2] "v"(a2.raw), [b0] "v"(b0.raw), [b1] "v"(b1.raw),
        [b2] "v"(b2.raw));
  return sum;
}

// The cache lines that one tile fetches, in each step: one of a sequence, one of a B that is not
// packed, and two of the rows of A that are to be scaled next.
struct Fetches {
  Ahead ahead;
  const char* b;
  const int64_t* b_lines;
};

// Leaves C as it is in the rows whose bits are set in `direct`, and in any whose results are too
// small to trust. Returns the bits of both.
template <int kRows, bool kFetchesA, bool kFetchesB>
HWY_INLINE uint32_t Tile(const Strip& strip, int64_t first_row, ScaledRows& a,
                         const ScaledColumns& b, Fetches fetches, uint32_t direct) {
  const int64_t* const c_rows = strip.c_rows + first_row;
  TENON_ROWS(TENON_VECTORS, TENON_DECLARE)
  TENON_UPDATE(hn::Add(Splat(a.cross[first_row + r]), Whole().Load(b.cross + v * kLanes)))
  const float* at = Opaque(a.Row(first_row));
#pragma clang loop unroll(disable)
  for (auto *step = b.rows, *end = step + RoundUp(strip.depth, 3); step != end; step += 3) {
    __builtin_prefetch(fetches.ahead.address += fetches.ahead.step, 0, 2);
    if constexpr (kFetchesB) __builtin_prefetch(fetches.b + *fetches.b_lines++, 0, 2);
    if constexpr (kFetchesA) fetches.ahead.FetchTwoLinesOfA();
    V of_b[3][kVectors], of_a[3];
    for (int i = 0; i < 3; ++i) {
      for (int v = 0; v < kVectors; ++v) of_b[i][v] = Whole().Load(step[i] + v * kLanes);
    }
    const auto advance = [&](V sum, int r, int v) TENON_INLINE {
      for (int i = 0; i < 3 && v == 0; ++i) of_a[i] = Splat(at[r * ScaledRows::kPitch + i]);
      sum = Step(sum, of_a[0], of_a[1], of_a[2], of_b[0][v], of_b[1][v], of_b[2][v]);
      if (v == kVectors - 1) asm volatile("" ::: "memory");
      return sum;
    };
    TENON_UPDATE(advance(sum, r, v))
    at = Opaque(at + 3);
  }

  V largest[kRows];
  const auto note = [&](V sum, int r, int v) TENON_INLINE {
    largest[r] = v ? LargerMagnitude(largest[r], sum) : sum;
    return sum;
  };
  TENON_UPDATE(note(sum, r, v))
  alignas(64) float unused[kInnerColumns];
  float* rows[kRows];
  for (int r = 0; r < kRows; ++r) {
    rows[r] = strip.c + c_rows[r];
    const auto reaches = hn::Ge(largest[r], Splat(a.least_result[first_row + r]));
    if (HWY_UNLIKELY(direct >> r & 1 || hn::AllFalse(D(), reaches))) {
      direct |= 1 << r;
      rows[r] = unused;
    }
  }
  const hn::Mask<D> used[kVectors] = {
      hn::FirstN(D(), strip.columns),
      hn::FirstN(D(), std::max<int64_t>(strip.columns - kLanes, 0))};
  const auto load = [&](const float* row, int v)
                        TENON_INLINE { return hn::MaskedLoad(used[v], D(), row + v * kLanes); };
  const auto store = [&](V sum, float* row, int v) TENON_INLINE {
    hn::BlendedStore(sum, used[v], D(), row + v * kLanes);
    return sum;
  };
  const auto unscale = [&](V sum, int r, int v, V start) TENON_INLINE {
    return hn::MulAdd(
        sum, hn::Mul(Splat(a.scale[first_row + r]), Whole().Load(b.scale + v * kLanes)), start);
  };
  if (strip.accumulate) {
    TENON_UPDATE(unscale(sum, r, v, load(strip.c + c_rows[r], v)))
  } else {
    TENON_UPDATE(unscale(sum, r, v, Splat(0)))
  }
  TENON_EPILOGUE(strip.epilogue, load(data, v), load(data + c_rows[r], v))
  TENON_UPDATE(store(sum, rows[r], v))
  return direct;
}

// Runs a strip's tiles, and then sums in the usual way the rows that they have left.
class StripOfTiles {
 public:
  StripOfTiles(const Strip& strip, ScaledRows& a, const ScaledColumns& b, const Upcoming& upcoming)
      : strip_(strip),
        a_(a),
        b_(b),
        upcoming_(upcoming),
        tiles_(strip.rows, kInnerRows),
        steps_(CeilDiv(strip.depth, 3)) {}

  template <bool kFetchesA, bool kFetchesB>
  void Run() {
    if constexpr (kFetchesA) gemm::ListLinesOfA(strip_, kInnerRows, a_lines_, 2 * steps_);
    if constexpr (kFetchesB) ListLinesOfB();
    const int64_t tall = tiles_.height == kInnerRows ? tiles_.count : tiles_.taller;
    Tiles<kInnerRows, kFetchesA, kFetchesB>(0, tall);
    Tiles<kInnerRows - 1, kFetchesA, kFetchesB>(tall, tiles_.count);
    if (direct_count_) MultiplyDirectly(strip_, b_, direct_rows_, direct_count_);
    if (kFetchesA && 8 * unused_rows_ >= strip_.rows) a_.state = ScaledRows::kToSort;
  }

 private:
  // Each tile takes some whole rows, in the order of their addresses and at an even pace.
  void ListLinesOfB() {
    b_rows_ = CeilDiv(upcoming_.rows, tiles_.count);
    const int64_t count = std::min(b_rows_ * upcoming_.lines, steps_);
    for (int64_t step = 0, due = 0, row = 0, line = 0; step < steps_; ++step) {
      b_lines_[step] = row + 64 * line;
      if ((due += count) < steps_) continue;
      due -= steps_;
      if (++line < upcoming_.lines) continue;
      line = 0;
      row += upcoming_.step;
    }
  }

  template <int kRows, bool kFetchesA, bool kFetchesB>
  HWY_NOINLINE void Tiles(int64_t first, int64_t end) {
    const Strip& strip = strip_;
    const char* const upcoming = static_cast<const char*>(upcoming_.data);
    const int64_t pace =
        kFetchesB ? 0 : std::min<int64_t>(64, CeilDiv(64 * upcoming_.lines, tiles_.count * steps_));
    for (int64_t tile = first, row = tiles_.Start(first); tile < end; ++tile, row += kRows) {
      if (kFetchesA && scaled_ < row + kRows) {
        ScaleRows(strip, scaled_, a_);
        scaled_ += 8;
      }
      const auto rows = hn::FirstN(D(), kRows);
      const auto suit =
          hn::And(hn::Ge(hn::MaskedLoad(rows, D(), a_.terms + row), Splat(b_.least_terms)),
                  hn::Lt(hn::MaskedLoad(rows, D(), a_.grain + row), Splat(b_.exact_grain)));
      uint32_t direct = hn::AndNot(suit, rows).raw;
      if (direct != rows.raw) {
        if (strip.fetches_c) PrefetchResult<kVectors>(strip, row, row + kRows, true);
        Fetches fetches{{upcoming ? upcoming + tile * steps_ * pace : Own(), pace}};
        if (!pace && strip.lookahead && !strip.lookahead->is_empty()) {
          const Lookahead::Column column = strip.lookahead->Take(steps_);
          fetches.ahead = {column.address - column.step, column.step};
        }
        if constexpr (kFetchesB) {
          fetches.b = upcoming + tile * b_rows_ * upcoming_.step;
          fetches.b_lines = b_lines_;
        }
        if constexpr (kFetchesA) {
          fetches.ahead.a_lines = a_lines_;
          fetches.ahead.a = gemm::RowToFetch(strip, scaled_);
        }
        direct = Tile<kRows, kFetchesA, kFetchesB>(strip, row, a_, b_, fetches, direct);
        unused_rows_ += __builtin_popcount(direct);
      }
      // Without a tile, each row fetches a part of its share. The CPU drops a longer burst.
      const int64_t share = direct == rows.raw ? CeilDiv(steps_ * pace, 64 * kRows) : 0;
      const char* line = upcoming + tile * steps_ * pace;
      for (; direct; direct &= direct - 1) {
        const int64_t r = row + __builtin_ctz(direct);
        for (int64_t i = 0; i < share; ++i, line += 64) __builtin_prefetch(line, 0, 2);
        if (!MultiplySparseRow(strip, a_, b_, r)) direct_rows_[direct_count_++] = r;
      }
    }
  }

  // An address that is in the cache already.
  const char* Own() const { return reinterpret_cast<const char*>(this); }

  const Strip& strip_;
  ScaledRows& a_;
  const ScaledColumns& b_;
  const Upcoming& upcoming_;
  const EvenTiles tiles_;
  const int64_t steps_;
  int64_t scaled_ = 0;  // Rows of A so far.
  int64_t b_rows_ = 0;  // For each tile.
  int64_t direct_count_ = 0;
  int64_t unused_rows_ = 0;  // Of the tiles that ran.
  int64_t a_lines_[2 * kMaxDepth / 3], b_lines_[kMaxDepth / 3];
  int32_t direct_rows_[kMostInnerRows];
};

void MultiplyInOrder(const Strip& strip, ScaledRows& a, const ScaledColumns& b,
                     const Upcoming& upcoming) {
  if (std::isnan(b.least_terms) || strip.rows < gemm::kLeastInnerRows) {
    for (int64_t row = 0; strip.fetches_a && row < strip.rows; row += 8) ScaleRows(strip, row, a);
    int32_t all[kMostInnerRows];
    std::iota(all, all + strip.rows, 0);
    Strip fetching = strip;
    if (upcoming.rows == 1) fetching.next_b = static_cast<const float*>(upcoming.data);
    return MultiplyDirectly(fetching, b, all, strip.rows);
  }
  StripOfTiles tiles(strip, a, b, upcoming);
  if (upcoming.rows > 1)
    return strip.fetches_a ? tiles.Run<true, true>() : tiles.Run<false, true>();
  strip.fetches_a ? tiles.Run<true, false>() : tiles.Run<false, false>();
}

void Multiply(const Strip& strip, ScaledRows& a, const ScaledColumns& b, const Upcoming& upcoming) {
  if (strip.fetches_a) a.state = ScaledRows::kAsGiven;
  if (a.state == ScaledRows::kAsGiven) return MultiplyInOrder(strip, a, b, upcoming);
  if (a.state == ScaledRows::kToSort) SortRows(strip.rows, strip.depth, a);
  int64_t a_rows[kMostInnerRows], c_rows[kMostInnerRows];
  MultiplyInOrder(WithRows(strip, a.order, strip.rows, a_rows, c_rows), a, b, upcoming);
}

InnerTiles Describe() { return {ScaleColumns, Multiply}; }
#else
gemm::InnerTiles Describe() { return {}; }
#endif

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {
HWY_EXPORT(Describe);
gemm::InnerTiles gemm::InnerTiles::Get() { return HWY_DYNAMIC_DISPATCH(Describe)(); }
}  // namespace tenon
#endif
