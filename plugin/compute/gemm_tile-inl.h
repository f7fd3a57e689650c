// What all kinds of the GEMM's tiles share. Included once for each Highway target.

#if defined(TENON_PLUGIN_COMPUTE_GEMM_TILE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_PLUGIN_COMPUTE_GEMM_TILE_INL_H_
#undef TENON_PLUGIN_COMPUTE_GEMM_TILE_INL_H_
#else
#define TENON_PLUGIN_COMPUTE_GEMM_TILE_INL_H_
#endif

#include "plugin/compute/gemm_fetching.h"
#include "plugin/compute/gemm_sums-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {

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

}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TENON_PLUGIN_COMPUTE_GEMM_TILE_INL_H_
