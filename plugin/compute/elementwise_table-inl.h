// The element-wise functions, on one vector. Included once for each Highway target.

#if defined(TENON_PLUGIN_COMPUTE_ELEMENTWISE_TABLE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_PLUGIN_COMPUTE_ELEMENTWISE_TABLE_INL_H_
#undef TENON_PLUGIN_COMPUTE_ELEMENTWISE_TABLE_INL_H_
#else
#define TENON_PLUGIN_COMPUTE_ELEMENTWISE_TABLE_INL_H_
#endif

#include "plugin/compute/elementwise.h"
#ifdef TENON_FLOAT64
#include "plugin/compute/math64-inl.h"
#else
#include "plugin/compute/math-inl.h"
#endif

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

using hn::Add, hn::Div, hn::Mul, hn::Sub;

constexpr Real kSeluScale = 1.05070098735548049, kSeluAlpha = 1.75809934084737686;  // Scaled.

template <typename Mask>
HWY_INLINE V Number(Mask mask) {
  return hn::IfThenElseZero(mask, Splat(1));
}
HWY_INLINE auto IsZero(V x) { return hn::Eq(x, Splat(0)); }
HWY_INLINE auto IsPositive(V x) { return hn::Gt(x, Splat(0)); }
HWY_INLINE auto IsNegative(V x) { return hn::Lt(x, Splat(0)); }
HWY_INLINE V Squared(V x) { return Mul(x, x); }
HWY_INLINE V OrNaN(V value, V a, V b) {
  return hn::IfThenElse(hn::IsEitherNaN(a, b), Add(a, b), value);
}

// The table of element-wise ops: TensorFlow's name, the number of operands, the cost in additions,
// what the op asks of its operands' shapes, and the result for the operands a, b and c. An operand
// that the op has no input for is its attribute `alpha`. Products and sums are rounded one by one
// and in TensorFlow's order, so most results are stock's to the bit.
// clang-format off
#define TENON_FUNCTIONS(DO)                                                                        \
  DO(Abs, 1, 1, kBroadcast, hn::Abs(a))                                                            \
  DO(Add, 2, 1, kBroadcast, Add(a, b))                                                             \
  DO(AddV2, 2, 1, kBroadcast, Add(a, b))                                                           \
  DO(Ceil, 1, 1, kBroadcast, hn::Ceil(a))                                                          \
  DO(Cos, 1, 20, kBroadcast, Cos(a))                                                               \
  DO(Div, 2, 8, kBroadcast, Div(a, b))                                                             \
  DO(DivNoNan, 2, 8, kBroadcast, hn::IfThenZeroElse(IsZero(b), Div(a, b)))                         \
  DO(Elu, 1, 16, kBroadcast, hn::IfThenElse(IsNegative(a), Expm1(a), a))                           \
  DO(EluGrad, 2, 2, kEqual, hn::IfThenElse(IsNegative(b), Mul(Add(b, Splat(1)), a), a))            \
  DO(Equal, 2, 1, kBroadcast, Number(hn::Eq(a, b)))                                                \
  DO(Erf, 1, 30, kBroadcast, Erf(a))                                                               \
  DO(Erfc, 1, 24, kBroadcast, Erfc(a))                                                             \
  DO(Exp, 1, 10, kBroadcast, Exp(a))                                                               \
  DO(Expm1, 1, 16, kBroadcast, Expm1(a))                                                           \
  DO(Floor, 1, 1, kBroadcast, hn::Floor(a))                                                        \
  DO(Greater, 2, 1, kBroadcast, Number(hn::Gt(a, b)))                                              \
  DO(GreaterEqual, 2, 1, kBroadcast, Number(hn::Ge(a, b)))                                         \
  DO(IsFinite, 1, 1, kBroadcast, Number(hn::IsFinite(a)))                                          \
  DO(IsNan, 1, 1, kBroadcast, Number(hn::IsNaN(a)))                                                \
  DO(LeakyRelu, 2, 1, kEqual, hn::IfThenElse(IsPositive(a), a, Mul(a, b)))                         \
  DO(LeakyReluGrad, 3, 1, kEqual, hn::IfThenElse(IsPositive(b), a, Mul(a, c)))                     \
  DO(Less, 2, 1, kBroadcast, Number(hn::Lt(a, b)))                                                 \
  DO(LessEqual, 2, 1, kBroadcast, Number(hn::Le(a, b)))                                            \
  DO(Log, 1, 20, kBroadcast, Log(a))                                                               \
  DO(Log1p, 1, 28, kBroadcast, Log1p(a))                                                           \
  DO(LogicalAnd, 2, 1, kBroadcast, Mul(a, b))                                                      \
  DO(LogicalNot, 1, 1, kBroadcast, Sub(Splat(1), a))                                               \
  DO(LogicalOr, 2, 1, kBroadcast, hn::Max(a, b))                                                   \
  DO(Maximum, 2, 1, kBroadcast, OrNaN(hn::Max(a, b), a, b))                                        \
  DO(Minimum, 2, 1, kBroadcast, OrNaN(hn::Min(a, b), a, b))                                        \
  DO(Mul, 2, 1, kBroadcast, Mul(a, b))                                                             \
  DO(MulNoNan, 2, 1, kBroadcast, hn::IfThenZeroElse(IsZero(b), Mul(a, b)))                         \
  DO(Neg, 1, 1, kBroadcast, hn::Neg(a))                                                            \
  DO(NotEqual, 2, 1, kBroadcast, Sub(Splat(1), Number(hn::Eq(a, b))))                              \
  DO(Pow, 2, 90, kBroadcast, Pow(a, b))                                                            \
  DO(RealDiv, 2, 8, kBroadcast, Div(a, b))                                                         \
  DO(Reciprocal, 1, 8, kBroadcast, Div(Splat(1), a))                                               \
  DO(ReciprocalGrad, 2, 2, kEqual, hn::IfThenZeroElse(IsZero(b), hn::Neg(Mul(b, Mul(a, a)))))      \
  DO(Relu, 1, 1, kBroadcast, Rectify(a, Splat(Epilogue::kInfinity)))                               \
  DO(Relu6, 1, 1, kBroadcast, Rectify(a, Splat(6)))                                                \
  DO(Relu6Grad, 2, 1, kEqual, Mul(a, Number(hn::And(IsPositive(b), hn::Lt(b, Splat(6))))))         \
  DO(ReluGrad, 2, 1, kEqual, Mul(a, Number(IsPositive(b))))                                        \
  DO(Rint, 1, 1, kBroadcast, hn::Round(a))                                                         \
  DO(Round, 1, 1, kBroadcast, hn::Round(a))                                                        \
  DO(Rsqrt, 1, 20, kBroadcast, Div(Splat(1), hn::Sqrt(a)))                                         \
  DO(RsqrtGrad, 2, 2, kEqual,                                                                      \
     hn::IfThenZeroElse(IsZero(b), Mul(Mul(Splat(-0.5f), Mul(b, a)), Mul(a, a))))                  \
  DO(SelectV2, 3, 1, kBroadcast, hn::IfThenElse(IsZero(a), c, b))                                  \
  DO(Selu, 1, 16, kBroadcast,                                                                      \
     hn::IfThenElse(IsNegative(a), Mul(Splat(kSeluAlpha), Expm1(a)), Mul(Splat(kSeluScale), a)))   \
  DO(SeluGrad, 2, 2, kEqual,                                                                       \
     Mul(a, hn::IfThenElse(hn::Ge(b, Splat(0)), Splat(kSeluScale), Add(b, Splat(kSeluAlpha)))))    \
  DO(Sigmoid, 1, 12, kBroadcast, Sigmoid(a))                                                       \
  DO(SigmoidGrad, 2, 2, kEqual, Mul(b, Mul(a, Sub(Splat(1), a))))                                  \
  DO(Sign, 1, 2, kBroadcast, OrNaN(Sub(Number(IsPositive(a)), Number(IsNegative(a))), a, a))       \
  DO(Sin, 1, 20, kBroadcast, Sin(a))                                                               \
  DO(Softplus, 1, 40, kBroadcast, Softplus(a))                                                     \
  DO(SoftplusGrad, 2, 18, kEqual, Div(a, Add(Exp(hn::Neg(b)), Splat(1))))                          \
  DO(Softsign, 1, 8, kBroadcast, Div(a, Add(hn::Abs(a), Splat(1))))                                \
  DO(SoftsignGrad, 2, 10, kEqual, Div(a, Squared(Add(hn::Abs(b), Splat(1)))))                      \
  DO(Sqrt, 1, 12, kBroadcast, hn::Sqrt(a))                                                         \
  DO(SqrtGrad, 2, 8, kEqual, hn::IfThenZeroElse(IsZero(b), Div(Mul(Splat(0.5f), b), a)))           \
  DO(Square, 1, 1, kBroadcast, Squared(a))                                                         \
  DO(SquaredDifference, 2, 1, kBroadcast, Squared(Sub(a, b)))                                      \
  DO(Sub, 2, 1, kBroadcast, Sub(a, b))                                                             \
  DO(Tanh, 1, 20, kBroadcast, Tanh(a))                                                             \
  DO(TanhGrad, 2, 2, kEqual, Mul(b, Sub(Splat(1), Squared(a))))                                    \
  DO(Xdivy, 2, 8, kBroadcast, hn::IfThenElse(IsZero(a), a, Div(a, b)))                             \
  DO(Xlogy, 2, 20, kBroadcast, hn::IfThenElse(IsZero(a), a, Mul(a, Log(b))))

// These bring a result back to the type that it stands for.
#ifdef TENON_FLOAT64
#define TENON_ROUNDINGS(DO) DO(ToInt32, 1, 2, kBroadcast, WrapToInt32(a))
#else
#define TENON_ROUNDINGS(DO)                             \
  DO(ToBFloat16, 1, 2, kBroadcast, RoundToBFloat16(a))  \
  DO(ToFloat16, 1, 2, kBroadcast, RoundToFloat16(a))
#endif

// Functions that are no ops of TensorFlow's. The last equals two, and rounds twice.
#define TENON_OWN_FUNCTIONS(DO)   \
  TENON_ROUNDINGS(DO)             \
  DO(Move, 1, 0, kBroadcast, a)   \
  DO(MulThenAdd, 3, 2, kBroadcast, Add(Mul(a, b), c))
// clang-format on

#define TENON_DEFINE(name, arity, cost, shapes, ...) \
  HWY_INLINE V Apply##name(V a, V b, V c) { return __VA_ARGS__; }
TENON_FUNCTIONS(TENON_DEFINE)
TENON_OWN_FUNCTIONS(TENON_DEFINE)

// Longer functions gain nothing from a chain, and would multiply its code.
constexpr int kMostChainedCost = 12;

#define TENON_NUMBER(name, ...) kRow##name,
enum { TENON_FUNCTIONS(TENON_NUMBER) TENON_OWN_FUNCTIONS(TENON_NUMBER) };
[[maybe_unused]] constexpr int CodeOf(int row) { return Link::kFunctions + 3 * row; }

// A function that runs a chain has a labelled case for each Link::code, listed in its `kCases`.
// Each case jumps straight to the next one. With a jump of its own it is predicted better than from
// one `switch`, and takes half the instructions, which are as many as the arithmetic's.
#define TENON_LINK(label, ...)    \
  label: {                        \
    __VA_ARGS__                   \
    goto* kCases[(++link)->code]; \
  }
#define TENON_LABELS(name, ...) &&name##0, &&name##1, &&name##2,
#define TENON_ALL_LABELS                                                    \
  &&load, &&store, &&add_to, &&last_store, &&last_add_to, nullptr, nullptr, \
      TENON_FUNCTIONS(TENON_LABELS) TENON_OWN_FUNCTIONS(TENON_LABELS)

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TENON_PLUGIN_COMPUTE_ELEMENTWISE_TABLE_INL_H_
