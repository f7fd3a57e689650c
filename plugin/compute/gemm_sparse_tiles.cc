#include "plugin/compute/gemm_sparse_tiles.h"

#include "plugin/compute/simd.h"
#include "plugin/compute/workers.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugin/compute/gemm_sparse_tiles.cc"
#include "hwy/foreach_target.h"
#include "plugin/compute/gemm_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX2

using gemm::kLongestPiece, gemm::kSparsePanel, gemm::PieceOfB, gemm::SparseStrip;

constexpr int64_t kLanes = 8;
constexpr int kVectors = kSparsePanel / kLanes;
constexpr int64_t kPieceFloats = kLongestPiece * kSparsePanel;  // Of one panel.
// The rows by which fetching A and C leads.
constexpr int64_t kRowsAhead = 3;

// A NaN is not zero.
HWY_INLINE uint64_t NonZeros(const float* row, int64_t length) {
  const auto of = [](V values) TENON_INLINE -> uint64_t {
    return _mm256_movemask_ps(_mm256_cmp_ps(values.raw, Splat(0).raw, _CMP_NEQ_UQ));
  };
  uint64_t bits = 0;
  if (length == kLongestPiece) {
#pragma unroll
    for (int i = 0; i < kLongestPiece; i += kLanes) bits |= of(Whole().Load(row + i)) << i;
    return bits;
  }
  ForEachVector(
      length, [&](int64_t i, auto access) TENON_INLINE { bits |= of(access.Load(row + i)) << i; });
  return bits;
}

// Brings the piece into the cache, as packed panels at `to` if kCopies, and returns whether it is
// finite. In the macros for sums, a "row" `r` is a panel here.
template <int kRows, bool kCopies>
HWY_INLINE bool ReadPiece(const PieceOfB& piece, float* to) {
  const float* panels[kRows];
  for (int r = 0; r < kRows; ++r) panels[r] = piece.data + piece.panel_offsets[r];
  TENON_ROWS(TENON_VECTORS, TENON_DECLARE)
#pragma clang loop unroll(disable)
  for (int64_t i = 0, length = piece.length; i < length; ++i, to += kSparsePanel) {
    const int64_t offset = piece.row_offsets[i];
    const auto read = [&](int r, int v) TENON_INLINE {
      const V value = Whole().Load(panels[r] + offset + v * kLanes);
      if (kCopies) Whole().Store(value, to + r * kPieceFloats + v * kLanes);
      return value;
    };
    TENON_UPDATE(Witness(sum, read(r, v)))
  }
  V all = Splat(0);
  TENON_UPDATE(all = hn::Add(all, sum))
  return SawOnlyFinite(all);
}

template <int kRows>
HWY_NOINLINE void Tiles(const SparseStrip& strip) {
  constexpr int64_t kColumns = kRows * kSparsePanel;
  const PieceOfB &piece = *strip.b, &next = *strip.next_b;
  alignas(64) float copy[kRows * kPieceFloats];
  const bool is_finite = strip.is_b_packed ? ReadPiece<kRows, false>(piece, copy)
                                           : ReadPiece<kRows, true>(piece, copy);
  const int64_t rows = strip.rows, length = piece.length;
  // Zero times infinity is NaN, so then no step may be left out.
  const uint64_t always = is_finite ? 0 : ~uint64_t{0} >> (64 - length);
  const int64_t lines_of_b = CeilDiv(next.length, rows);  // Of each panel, for each row.
  const Epilogue& epilogue = strip.epilogue;
  const float *panels[kRows], *next_panels[kRows];
  for (int r = 0; r < kRows; ++r) {
    panels[r] =
        Opaque(strip.is_b_packed ? piece.data + piece.panel_offsets[r] + piece.row_offsets[0]
                                 : copy + r * kPieceFloats);
    next_panels[r] = next.data + next.panel_offsets[std::min<int64_t>(r, next.panels - 1)];
  }
  if (strip.finds_nonzeros) strip.nonzeros[0] = NonZeros(strip.a + strip.a_rows[0], length);

  for (int64_t row = 0, line = 0; row < rows; ++row) {
    const int64_t later = std::min(row + kRowsAhead, rows - 1);
    for (int64_t i = 0; i < kLongestPiece; i += 16) Prefetch(strip.a + strip.a_rows[later], i);
#pragma clang loop unroll(disable)
    for (int64_t i = 0; i < lines_of_b && line < next.length; ++i, ++line) {
      for (int r = 0; r < kRows; ++r)
        __builtin_prefetch(next_panels[r] + next.row_offsets[line], 0, 2);
    }
    if (strip.lookahead && !strip.lookahead->is_empty()) {
      const Lookahead::Column column = strip.lookahead->Take(kRows);
      for (int r = 0; r < kRows; ++r) __builtin_prefetch(column.address + r * column.step, 0, 2);
    }
    if (strip.is_last) {
      const auto fetch = [&](const float* data) TENON_INLINE {
        for (int64_t i = 0; i < kColumns; i += 16) Prefetch(data + strip.c_rows[later], i);
      };
      fetch(strip.c);
      if (epilogue.residual && epilogue.residual != strip.c) fetch(epilogue.residual);
      if (epilogue.addend) fetch(epilogue.addend);
    }
    if (strip.finds_nonzeros && row + 1 < rows)
      strip.nonzeros[row + 1] = NonZeros(strip.a + strip.a_rows[row + 1], length);

    const auto place = [](auto* data, int r, int v)
                           TENON_INLINE { return data + r * kSparsePanel + v * kLanes; };
    float* const waiting = strip.sums + row * kColumns;
    TENON_ROWS(TENON_VECTORS, TENON_DECLARE)
    if (!strip.is_first) TENON_UPDATE(Whole().Load(place(waiting, r, v)))
    const float* const a = Opaque(strip.a + strip.a_rows[row]);
#pragma clang loop unroll(disable)
    for (uint64_t left = strip.nonzeros[row] | always; left; left &= left - 1) {
      const uint64_t at = _tzcnt_u64(left);
      const V factor = Splat(a[at]);
      // Loads from a base and an index would be slower.
      const float* b[kRows];
      for (int r = 0; r < kRows; ++r) b[r] = Opaque(panels[r] + at * kSparsePanel);
      TENON_UPDATE(hn::MulAdd(factor, Whole().Load(b[r] + v * kLanes), sum))
    }

    float* to = waiting;
    if (strip.is_last) {
      const int64_t offset = strip.c_rows[row];
      to = strip.c + offset;
      if (strip.accumulate) TENON_UPDATE(hn::Add(sum, Whole().Load(place(to, r, v))))
      TENON_EPILOGUE(epilogue, Whole().Load(place(data, r, v)),
                     Whole().Load(place(data + offset, r, v)))
    }
    TENON_UPDATE((Whole().Store(sum, place(to, r, v)), sum))
  }
}

void Multiply(const SparseStrip& strip) {
  static constexpr void (*kByPanels[])(const SparseStrip&) = {Tiles<4>, Tiles<5>, Tiles<6>,
                                                              Tiles<7>};
  static_assert(std::size(kByPanels) == gemm::kMostSparsePanels - gemm::kLeastSparsePanels + 1);
  kByPanels[strip.b->panels - gemm::kLeastSparsePanels](strip);
}

gemm::SparseTiles Describe() { return {Multiply}; }
#else
gemm::SparseTiles Describe() { return {}; }
#endif

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {
HWY_EXPORT(Describe);
gemm::SparseTiles gemm::SparseTiles::Get() { return HWY_DYNAMIC_DISPATCH(Describe)(); }
}  // namespace tenon
#endif
