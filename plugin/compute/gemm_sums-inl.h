// How a GEMM's tile keeps its sums in registers. Included once for each Highway target.

#if defined(TENON_PLUGIN_COMPUTE_GEMM_SUMS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_PLUGIN_COMPUTE_GEMM_SUMS_INL_H_
#undef TENON_PLUGIN_COMPUTE_GEMM_SUMS_INL_H_
#else
#define TENON_PLUGIN_COMPUTE_GEMM_SUMS_INL_H_
#endif

#include "plugin/compute/gemm_tiles.h"
#include "plugin/compute/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {

// A tile's sums take three quarters of the vector registers, which leaves room for a row of B and
// a broadcast of A. Its rows' addresses must fit the integer registers, so there are at most 8.
constexpr bool kFewRegisters = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3;
constexpr int kPanelVectors = kFewRegisters ? 2 : kMaxPanelVectors;
constexpr int TileRows(int vectors) { return std::min(8, (kFewRegisters ? 12 : 24) / vectors); }

// Keeps the compiler from putting off the arithmetic behind `value`, and spilling its operands.
HWY_INLINE V InOrder(V value) {
#if HWY_ARCH_X86
  asm volatile("" : "+v"(value.raw));
#endif
  return value;
}

// SVE vectors cannot be in arrays, so the sums are variables, sum_ROW_VECTOR, named by macros.
#define TENON_VECTORS(DO, r) DO(r, 0) DO(r, 1) DO(r, 2) DO(r, 3)
#define TENON_ROWS(DO, x) DO(x, 0) DO(x, 1) DO(x, 2) DO(x, 3) DO(x, 4) DO(x, 5) DO(x, 6) DO(x, 7)
#define TENON_DECLARE(r, v) V sum_##r##_##v = hn::Zero(D());
#define TENON_APPLY(r, v) \
  if constexpr (r < kRows && v < kVectors) sum_##r##_##v = apply(sum_##r##_##v, r, v);
// Replaces each sum with the expression, which may use `sum`, `r` and `v`.
#define TENON_UPDATE(...)                                                             \
  {                                                                                   \
    const auto apply = [&](V sum, int r, int v) TENON_INLINE { return __VA_ARGS__; }; \
    TENON_ROWS(TENON_VECTORS, TENON_APPLY)                                            \
  }

// Applies an epilogue to all sums, with one test for each term. The expression `by_column` loads a
// term that is one row, and `by_element` one that is laid out as the result. Both call it `data`.
#define TENON_TERM(epilogue, name, function, load) \
  if (const float* const data = (epilogue).name) TENON_UPDATE(function(sum, load))
#define TENON_EPILOGUE(epilogue, by_column, by_element)                         \
  {                                                                             \
    TENON_TERM(epilogue, addend, hn::Add, by_element)                           \
    TENON_TERM(epilogue, bias, hn::Add, by_column)                              \
    TENON_TERM(epilogue, center, hn::Sub, by_column)                            \
    TENON_TERM(epilogue, scale, hn::Mul, by_column)                             \
    TENON_TERM(epilogue, shift, hn::Add, by_column)                             \
    TENON_TERM(epilogue, residual, hn::Add, by_element)                         \
    if ((epilogue).clamps()) TENON_UPDATE(Rectify(sum, Splat((epilogue).high))) \
  }

}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TENON_PLUGIN_COMPUTE_GEMM_SUMS_INL_H_
