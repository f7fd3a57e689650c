// Elementary functions, good to a few units in the last place over all floats, NaN and the
// infinities included. Each polynomial is a minimax fit of the relative error on its range.
// Highway's functions hold on a part of the floats only, so their wrappers add the rest.
// Included once for each Highway target.

#if defined(TENON_PLUGIN_COMPUTE_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_PLUGIN_COMPUTE_MATH_INL_H_
#undef TENON_PLUGIN_COMPUTE_MATH_INL_H_
#else
#define TENON_PLUGIN_COMPUTE_MATH_INL_H_
#endif

#include <cmath>

#include "hwy/contrib/math/math-inl.h"
#include "plugin/compute/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {

// For |x| up to half of ln 2.
HWY_INLINE V ExpNearZero(V x) {
  return Polynomial(x, 0.00139012828f, 0.00836314447f, 0.0416668542f, 0.166665778f, 0.5f, 1.f, 1.f);
}

// exp(x + tail), for a tail that is too small to add to x.
HWY_INLINE V Exp(V x, V tail) {
  const hn::RebindToSigned<D> integers;
  x = Clamp(x, Splat(-104.f), Splat(89.f));  // Beyond these the result is 0 or infinity.
  // Adding this leaves the nearest integer in the low bits.
  const V rounder = Splat(0x1.8p23f);
  const V shifted = hn::MulAdd(x, Splat(1.44269504f), rounder), n = hn::Sub(shifted, rounder);
  // ln 2 in two parts, the first short enough that its product with n is exact.
  const V r = hn::MulAdd(n, Splat(-0.693359375f), x);
  const V s = hn::Add(r, hn::MulAdd(n, Splat(2.12194440e-4f), tail));
  const V e = ExpNearZero(s);
  // 2 to the n in two factors, since n may be past the range of an exponent.
  const auto k = hn::Sub(hn::BitCast(integers, shifted), hn::BitCast(integers, rounder));
  const auto half = hn::ShiftRight<1>(k);
  const auto power = [&](auto exponent) HWY_ATTR {
    return hn::BitCast(D(), hn::ShiftLeft<23>(hn::Add(exponent, hn::Set(integers, 127))));
  };
  return hn::Mul(hn::Mul(e, power(half)), power(hn::Sub(k, half)));
}

HWY_INLINE V Exp(V x) { return Exp(x, Splat(-0.f)); }

// Sets `rest` and returns a power of two, so that exp(x + tail) is ExpNearZero(rest) times that. So
// x is NaN or from -87.3 to 89, and from 88.4 on the power is infinity.
HWY_INLINE V SplitExp(V x, V tail, V& rest) {
  // Adding this leaves the nearest integer, with the exponent's bias, in the low bits.
  const V rounder = Splat(0x1.8p23f + 127);
  const V shifted = hn::MulAdd(x, Splat(1.44269504f), rounder), n = hn::Sub(shifted, rounder);
  rest =
      hn::MulAdd(n, Splat(2.12194440e-4f), hn::Add(hn::MulAdd(n, Splat(-0.693359375f), x), tail));
  return hn::BitCast(D(), hn::ShiftLeft<23>(hn::BitCast(hn::RebindToSigned<D>(), shifted)));
}

HWY_INLINE V ExpInRange(V x, V tail) {
  V rest;
  const V power = SplitExp(x, tail, rest);
  return hn::Mul(ExpNearZero(rest), power);
}

// Whether exp(x) is under the smallest normal float.
HWY_INLINE auto Underflows(V x) { return hn::Lt(x, Splat(-87.33654f)); }

// For x up to 0, and NaN. What underflows is 0.
HWY_INLINE V ExpOfNonPositive(V x) {
  return hn::IfThenZeroElse(Underflows(x), ExpInRange(x, Splat(-0.f)));
}

// 1 + exp(x), or infinity where its reciprocal is under the smallest normal float.
HWY_INLINE V OnePlusExp(V x) {
  return hn::Add(ExpInRange(Clamp(x, Splat(-80), Splat(89)), Splat(-0.f)), Splat(1));
}

HWY_INLINE V Sigmoid(V x) { return hn::Div(Splat(1), OnePlusExp(hn::Neg(x))); }

HWY_INLINE V TanhDenominator(V x) { return OnePlusExp(hn::Add(hn::Abs(x), hn::Abs(x))); }

HWY_INLINE V Tanh(V x, V denominator) {
  const V size = hn::Abs(x), z = hn::Mul(x, x);
  const V p =
      Polynomial(z, -0.00609693397f, 0.020997351f, -0.0538509525f, 0.133327708f, -0.333333284f);
  const V small = hn::MulAdd(hn::Mul(p, z), size, size);
  const V large = hn::Sub(Splat(1), hn::Div(Splat(2), denominator));
  return hn::CopySignToAbs(hn::IfThenElse(hn::Lt(size, Splat(0.625f)), small, large), x);
}

HWY_INLINE V Tanh(V x) { return Tanh(x, TanhDenominator(x)); }

// erfc(a) for a = |x| is exp(-a a) times a slowly varying factor, a polynomial in 1 / (a + 2).
HWY_INLINE V ErfcMagnitude(V x) { return Clamp(hn::Abs(x), Splat(0), Splat(10.1f)); }
HWY_INLINE V ErfcReciprocal(V a) { return hn::Div(Splat(1), hn::Add(a, Splat(2))); }

HWY_INLINE V ErfcFactor(V a, V reciprocal) {
  const V p = Polynomial(hn::Mul(hn::Sub(a, Splat(2)), reciprocal), -0.000461702497f,
                         -0.000755076471f, 0.00297902268f, 0.00643753726f, -0.021483507f,
                         -0.0364352278f, 0.279469609f, -0.687160969f, 1.02158272f);
  return hn::Mul(p, reciprocal);
}

// SplitExp of -a a.
HWY_INLINE V SplitGaussian(V a, V& rest) {
  // The rounding of the square would be magnified a hundred times, so it is carried along.
#if HWY_NATIVE_FMA
  const V square = hn::Mul(a, a), error = hn::NegMulAdd(a, a, square);
#else
  const V high = hn::And(a, hn::BitCast(D(), hn::Set(hn::RebindToSigned<D>(), -4096)));
  const V square = hn::Mul(high, high), error = hn::Mul(hn::Sub(high, a), hn::Add(high, a));
#endif
  return hn::IfThenZeroElse(Underflows(hn::Neg(square)), SplitExp(hn::Neg(square), error, rest));
}

HWY_INLINE V Erfc(V x, V factor, V power, V rest) {
  const V value = hn::Mul(factor, hn::Mul(ExpNearZero(rest), power));
  return hn::IfThenElse(hn::Lt(x, Splat(0)), hn::Sub(Splat(2), value), value);
}

HWY_INLINE V Erfc(V x) {
  const V a = ErfcMagnitude(x);
  V rest;
  const V power = SplitGaussian(a, rest);
  return Erfc(x, ErfcFactor(a, ErfcReciprocal(a)), power, rest);
}

HWY_INLINE V Erf(V x) {
  const V p = Polynomial(hn::Mul(x, x), 7.85385782e-05f, -0.000801019254f, 0.00518832775f,
                         -0.026853811f, 0.112835854f, -0.37612626f, 1.12837911f);
  const V large = hn::CopySign(hn::Sub(Splat(1), Erfc(hn::Abs(x))), x);
  return hn::IfThenElse(hn::Lt(hn::Abs(x), Splat(1)), hn::Mul(x, p), large);
}

HWY_INLINE V Expm1(V x) {
  const V near = hn::Expm1(D(), Clamp(x, Splat(-20), Splat(80)));
  if (HWY_LIKELY(hn::AllTrue(D(), hn::Le(x, Splat(80))))) return near;
  return hn::IfThenElse(hn::Le(x, Splat(80)), near, Exp(x));
}

// Gives `value` for a finite, positive x, and otherwise the logarithm of x.
HWY_INLINE V WithSpecialLogarithms(V x, V value) {
  const V infinity = Splat(Epilogue::kInfinity);
  const V other = hn::IfThenElse(hn::Eq(x, Splat(0)), hn::Neg(infinity), hn::NaN(D()));
  return hn::IfThenElse(hn::Gt(x, Splat(0)), hn::IfThenElse(hn::Lt(x, infinity), value, x), other);
}

HWY_INLINE V Log(V x) { return WithSpecialLogarithms(x, hn::Log(D(), x)); }
HWY_INLINE V Log1p(V x) { return WithSpecialLogarithms(hn::Add(x, Splat(1)), hn::Log1p(D(), x)); }

HWY_INLINE V Softplus(V x) {
  return hn::Add(Rectify(x, Splat(Epilogue::kInfinity)), hn::Log1p(D(), Exp(hn::Neg(hn::Abs(x)))));
}

// Highway reduces an angle accurately up to 39,000, and without a fused multiply-add a little less.
HWY_INLINE auto IsUsualAngle(V x) {
  return hn::Lt(hn::Abs(x), Splat(HWY_NATIVE_FMA ? 30000 : 100));
}

HWY_INLINE V Sin(V x) {
  return OrByLane(IsUsualAngle(x), hn::Sin(D(), x), x, x,
                  [](float a, float) { return std::sin(a); });
}

HWY_INLINE V Cos(V x) {
  return OrByLane(IsUsualAngle(x), hn::Cos(D(), x), x, x,
                  [](float a, float) { return std::cos(a); });
}

// exp(y log |x|) in float64, since the exponential magnifies the logarithm's rounding.
HWY_INLINE V Pow(V x, V y) {
  const hn::Repartition<double, D> wide;
  const hn::Rebind<float, decltype(wide)> half;
  const auto is_zero = hn::Eq(x, Splat(0));
  const V base = hn::IfThenElse(is_zero, Splat(1), hn::Abs(x));
  const auto power = [&](auto b, auto e) HWY_ATTR {
    const auto exponent = hn::Mul(e, hn::Log(wide, b));
    const auto limit = hn::Set(wide, 200);  // Past the range of float32.
    return hn::DemoteTo(half, hn::Exp(wide, hn::Min(limit, hn::Max(hn::Neg(limit), exponent))));
  };
  const V size =
      hn::Combine(D(), power(hn::PromoteUpperTo(wide, base), hn::PromoteUpperTo(wide, y)),
                  power(hn::PromoteLowerTo(wide, base), hn::PromoteLowerTo(wide, y)));
  const V of_zero = hn::IfThenElse(hn::Lt(y, Splat(0)), Splat(Epilogue::kInfinity),
                                   hn::IfThenElseZero(hn::Eq(y, Splat(0)), Splat(1)));
  const V halved = hn::Mul(y, Splat(0.5f));
  const auto is_whole = hn::Eq(y, hn::Floor(y));
  const auto is_odd = hn::AndNot(hn::Eq(halved, hn::Floor(halved)), is_whole);
  V result = hn::IfThenElse(is_zero, of_zero, size);
  result = hn::IfThenElse(is_odd, hn::CopySignToAbs(result, x), result);
  result = hn::IfThenElse(hn::AndNot(is_whole, hn::Lt(x, Splat(0))), hn::NaN(D()), result);
  return OrByLane(hn::And(hn::IsFinite(x), hn::IsFinite(y)), result, x, y,
                  [](float a, float b) { return std::pow(a, b); });
}

// These two give the nearest number of a 16-bit type, and on a tie the even one.
HWY_INLINE V RoundToBFloat16(V x) {
  const hn::RebindToUnsigned<D> du;
  const auto bits = hn::BitCast(du, x);
  const auto is_odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(du, 1));
  const auto raised = hn::Add(hn::Add(bits, hn::Set(du, 0x7fff)), is_odd);
  return hn::IfThenElse(hn::IsNaN(x), hn::BitCast(D(), hn::Set(du, 0x7fc00000)),
                        hn::BitCast(D(), hn::And(raised, hn::Set(du, 0xffff0000))));
}

HWY_INLINE V RoundToFloat16(V x) {
  const V infinity = Splat(Epilogue::kInfinity);
  // Adding a power of two that is 13 bits larger pushes out the bits that a float16 lacks.
  const V power = hn::Min(hn::Max(hn::And(x, infinity), Splat(0x1p-14f)), Splat(0x1p16f));
  const V rounder = hn::Mul(power, Splat(0x1p13f));
  const V size = hn::Sub(hn::Add(hn::Abs(x), rounder), rounder);
  return hn::CopySign(hn::IfThenElse(hn::Gt(size, Splat(65504)), infinity, size), x);
}

}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TENON_PLUGIN_COMPUTE_MATH_INL_H_
