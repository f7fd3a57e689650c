// The functions of math-inl.h for doubles. Most are Highway's on the usual range, and the C
// library does the rest. Included once for each Highway target.

#if defined(TENON_PLUGIN_COMPUTE_MATH64_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_PLUGIN_COMPUTE_MATH64_INL_H_
#undef TENON_PLUGIN_COMPUTE_MATH64_INL_H_
#else
#define TENON_PLUGIN_COMPUTE_MATH64_INL_H_
#endif

#include <cmath>

#include "hwy/contrib/math/math-inl.h"
#include "plugin/compute/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
inline namespace float64 {

HWY_INLINE auto IsBetween(V x, double low, double high) {
  return hn::And(hn::Gt(x, Splat(low)), hn::Lt(x, Splat(high)));
}

// It calls nothing, since a call anywhere in a chain would keep all of its values in memory.
HWY_INLINE V Exp(V x) {
  const hn::RebindToSigned<D> integers;
  x = Clamp(x, Splat(-746), Splat(710));  // Beyond these the result is 0 or infinity.
  // Adding this leaves the nearest integer in the low bits, with twice the exponent's bias.
  const V rounder = Splat(0x1.8p52 + 2 * 1023);
  const V shifted = hn::MulAdd(x, Splat(1.4426950408889634), rounder),
          n = hn::Sub(shifted, rounder);
  // ln 2 in two parts, the first short enough that its product with n is exact.
  const V r =
      hn::MulAdd(n, Splat(-1.9082149292705877e-10), hn::MulAdd(n, Splat(-0.6931471803691238), x));
  // Taylor's series from its third term on, with the even and the odd powers side by side.
  const V square = hn::Mul(r, r);
  const V even =
      Polynomial(square, 1 / 479001600., 1 / 3628800., 1 / 40320., 1 / 720., 1 / 24., 0.5);
  const V odd =
      Polynomial(square, 1 / 6227020800., 1 / 39916800., 1 / 362880., 1 / 5040., 1 / 120., 1 / 6.);
  const V e = hn::Add(hn::MulAdd(hn::MulAdd(odd, r, even), square, r), Splat(1));
  // 2 to the n in two factors, since n may be past the range of an exponent.
  const auto both = hn::BitCast(integers, shifted);
  const auto half =
      hn::BitCast(integers, hn::ShiftRight<1>(hn::BitCast(hn::RebindToUnsigned<D>(), both)));
  return hn::Mul(hn::Mul(e, hn::BitCast(D(), hn::ShiftLeft<52>(half))),
                 hn::BitCast(D(), hn::ShiftLeft<52>(hn::Sub(both, half))));
}

HWY_INLINE V Expm1(V x) {
  return OrByLane(hn::Lt(x, Splat(700)), hn::Expm1(D(), hn::Max(x, Splat(-50))), x, x,
                  [](double a, double) { return std::expm1(a); });
}

HWY_INLINE V Log(V x) {
  return OrByLane(IsBetween(x, 1e-300, 1e300), hn::Log(D(), x), x, x,
                  [](double a, double) { return std::log(a); });
}

HWY_INLINE V Log1p(V x) {
  return OrByLane(IsBetween(x, -1, 1e300), hn::Log1p(D(), x), x, x,
                  [](double a, double) { return std::log1p(a); });
}

HWY_INLINE V Sigmoid(V x) { return hn::Div(Splat(1), hn::Add(Splat(1), Exp(hn::Neg(x)))); }

HWY_INLINE V Tanh(V x) {
  const V size = Clamp(hn::Abs(x), Splat(0), Splat(20));  // From there on the result is 1.
  const V grown = Expm1(hn::Add(size, size));
  return hn::CopySign(hn::Div(grown, hn::Add(grown, Splat(2))), x);
}

HWY_INLINE V Softplus(V x) {
  return hn::Add(Rectify(x, Splat(Epilogue::kInfinity)), Log1p(Exp(hn::Neg(hn::Abs(x)))));
}

HWY_INLINE V Sin(V x) {
  return OrByLane(IsBetween(x, -30000, 30000), hn::Sin(D(), x), x, x,
                  [](double a, double) { return std::sin(a); });
}

HWY_INLINE V Cos(V x) {
  return OrByLane(IsBetween(x, -30000, 30000), hn::Cos(D(), x), x, x,
                  [](double a, double) { return std::cos(a); });
}

// TensorFlow's kernels for these three are faster, so they serve only a few elements.
HWY_INLINE V Erf(V x) {
  return ByLane(x, x, [](double a, double) { return std::erf(a); });
}
HWY_INLINE V Erfc(V x) {
  return ByLane(x, x, [](double a, double) { return std::erfc(a); });
}
HWY_INLINE V Pow(V x, V y) {
  return ByLane(x, y, [](double a, double b) { return std::pow(a, b); });
}

// What the sum or difference of two int32 becomes when it overflows.
HWY_INLINE V WrapToInt32(V x) {
  const V below = hn::IfThenElse(hn::Ge(x, Splat(0x1p31)), hn::Sub(x, Splat(0x1p32)), x);
  return hn::IfThenElse(hn::Lt(x, Splat(-0x1p31)), hn::Add(x, Splat(0x1p32)), below);
}

}  // namespace float64
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TENON_PLUGIN_COMPUTE_MATH64_INL_H_
