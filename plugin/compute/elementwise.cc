#include "plugin/compute/elementwise.h"

#include <limits>

#include "plugin/compute/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugin/compute/elementwise.cc"
#include "hwy/foreach_target.h"
#include "plugin/compute/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

using hn::Add, hn::Div, hn::Mul, hn::Sub;

template <typename Mask>
HWY_INLINE V Number(Mask mask) {
  return hn::IfThenElseZero(mask, Splat(1));
}
HWY_INLINE auto IsZero(V x) { return hn::Eq(x, Splat(0)); }
HWY_INLINE V OrNaN(V value, V a, V b) {
  return hn::IfThenElse(hn::IsEitherNaN(a, b), Add(a, b), value);
}

template <int kArity, V (*kFunction)(V, V, V)>
void Map(const Lane* arguments, int64_t count, float* result) {
  const float *a = arguments[0].data, *b = a, *c = a;
  if constexpr (kArity > 1) b = arguments[1].data;
  if constexpr (kArity > 2) c = arguments[2].data;
  const auto step = [&](int i)
                        HWY_ATTR { return i < kArity && !arguments[i].repeats ? Lanes() : 0; };
  const int64_t a_step = step(0), b_step = step(1), c_step = step(2);
  const auto body = [&](auto access) HWY_ATTR __attribute__((always_inline)) {
    access.Store(kFunction(access.Load(a), access.Load(b), access.Load(c)), result);
    a += a_step, b += b_step, c += c_step, result += Lanes();
  };
  for (; count >= 2 * Lanes(); count -= 2 * Lanes()) body(Whole()), body(Whole());
  ForEachVector(count, [&](int64_t, auto access) HWY_ATTR { body(access); });
}

// NAME, arity, cost, and the result for the arguments a, b and c. Products and sums are rounded
// one by one and in TensorFlow's order, so most results are stock's to the bit.
// clang-format off
#define TENON_FUNCTIONS(DO)                                                                      \
  DO(Abs, 1, 1, hn::Abs(a))                                                                      \
  DO(AddV2, 2, 1, Add(a, b))                                                                     \
  DO(DivNoNan, 2, 8, hn::IfThenZeroElse(IsZero(b), Div(a, b)))                                   \
  DO(Equal, 2, 1, Number(hn::Eq(a, b)))                                                          \
  DO(Erf, 1, 30, Erf(a))                                                                         \
  DO(Erfc, 1, 24, Erfc(a))                                                                       \
  DO(Exp, 1, 10, Exp(a))                                                                         \
  DO(Greater, 2, 1, Number(hn::Gt(a, b)))                                                        \
  DO(GreaterEqual, 2, 1, Number(hn::Ge(a, b)))                                                   \
  DO(Identity, 1, 0, a)                                                                          \
  DO(LeakyRelu, 2, 1, hn::IfThenElse(hn::Gt(a, Splat(0)), a, Mul(a, b)))                         \
  DO(LeakyReluGrad, 3, 1, hn::IfThenElse(hn::Gt(b, Splat(0)), a, Mul(a, c)))                     \
  DO(Less, 2, 1, Number(hn::Lt(a, b)))                                                           \
  DO(LessEqual, 2, 1, Number(hn::Le(a, b)))                                                      \
  DO(LogicalAnd, 2, 1, Mul(a, b))                                                                \
  DO(LogicalNot, 1, 1, Sub(Splat(1), a))                                                         \
  DO(Maximum, 2, 1, OrNaN(hn::Max(a, b), a, b))                                                  \
  DO(Minimum, 2, 1, OrNaN(hn::Min(a, b), a, b))                                                  \
  DO(Mul, 2, 1, Mul(a, b))                                                                       \
  DO(MulThenAdd, 3, 2, Add(Mul(a, b), c))                                                        \
  DO(Neg, 1, 1, hn::Neg(a))                                                                      \
  DO(RealDiv, 2, 8, Div(a, b))                                                                   \
  DO(Reciprocal, 1, 8, Div(Splat(1), a))                                                         \
  DO(Relu, 1, 1, Rectify(a, Splat(Epilogue::kInfinity)))                                         \
  DO(Relu6, 1, 1, Rectify(a, Splat(6)))                                                          \
  DO(Relu6Grad, 2, 1, Mul(a, Number(hn::And(hn::Gt(b, Splat(0)), hn::Lt(b, Splat(6))))))         \
  DO(ReluGrad, 2, 1, Mul(a, Number(hn::Gt(b, Splat(0)))))                                        \
  DO(Rsqrt, 1, 20, Div(Splat(1), hn::Sqrt(a)))                                                   \
  DO(RsqrtGrad, 2, 2, hn::IfThenZeroElse(IsZero(b), Mul(Mul(Splat(-0.5f), Mul(b, a)), Mul(a, a)))) \
  DO(SelectV2, 3, 1, hn::IfThenElse(IsZero(a), c, b))                                            \
  DO(Sigmoid, 1, 16, Sigmoid(a))                                                                 \
  DO(SigmoidGrad, 2, 2, Mul(b, Mul(a, Sub(Splat(1), a))))                                        \
  DO(Sqrt, 1, 12, hn::Sqrt(a))                                                                   \
  DO(SqrtGrad, 2, 8, hn::IfThenZeroElse(IsZero(b), Div(Mul(Splat(0.5f), b), a)))                 \
  DO(Square, 1, 1, Mul(a, a))                                                                    \
  DO(SquaredDifference, 2, 1, Mul(Sub(a, b), Sub(a, b)))                                         \
  DO(Sub, 2, 1, Sub(a, b))                                                                       \
  DO(Tanh, 1, 20, Tanh(a))                                                                       \
  DO(TanhGrad, 2, 2, Mul(b, Sub(Splat(1), Mul(a, a))))
// clang-format on

#define TENON_DEFINE(name, arity, cost, ...) \
  HWY_INLINE V Apply##name(V a, V b, V c) { return __VA_ARGS__; }
TENON_FUNCTIONS(TENON_DEFINE)

std::optional<Elementwise> FindFunction(std::string_view wanted) {
#define TENON_MATCH(name, arity, cost, ...) \
  if (wanted == #name) return Elementwise{arity, cost, Map<arity, Apply##name>};
  TENON_FUNCTIONS(TENON_MATCH)
  return std::nullopt;
}

// Adds the first `count` lanes to `sums`.
HWY_INLINE void AddWide(V value, int64_t count, double* sums) {
  const hn::Repartition<double, D> wide;
  const int64_t half = hn::Lanes(wide);
  const auto add = [&](auto part, int64_t at) HWY_ATTR {
    if (count == Lanes()) return hn::StoreU(Add(part, hn::LoadU(wide, sums + at)), wide, sums + at);
    if (count <= at) return;
    hn::StoreN(Add(part, hn::LoadN(wide, sums + at, count - at)), wide, sums + at, count - at);
  };
  add(hn::PromoteLowerTo(wide, value), 0);
  add(hn::PromoteUpperTo(wide, value), half);
}

void SumDown(const float* data, int64_t rows, int64_t columns, double* sums) {
  ForEachVector(columns, [&](int64_t j, auto access) HWY_ATTR {
    const float* from = data + j;
    // At most 16 terms are added in float32, in two chains.
    for (int64_t left = rows; left > 0;) {
      V even = hn::Zero(D()), odd = even;
      for (int pairs = 0; pairs < 8 && left >= 2; ++pairs, left -= 2, from += 2 * columns) {
        even = Add(even, access.Load(from)), odd = Add(odd, access.Load(from + columns));
      }
      if (left == 1) even = Add(even, access.Load(from)), left = 0;
      AddWide(Add(even, odd), std::min(Lanes(), columns - j), sums + j);
    }
  });
}

void AddRows(const float* data, int64_t rows, int64_t columns, float* sums) {
  ForEachVector(columns, [&](int64_t j, auto access) HWY_ATTR {
    V sum = access.Load(sums + j);
#pragma clang loop unroll(disable)
    for (int64_t i = 0; i < rows; ++i) sum = Add(sum, access.Load(data + i * columns + j));
    access.Store(sum, sums + j);
  });
}

void SumAcross(const float* data, int64_t rows, int64_t columns, double* sums, int64_t step) {
  const int64_t chunk = 16 * Lanes();  // As in SumDown.
  for (int64_t i = 0; i < rows; ++i, data += columns) {
    for (int64_t at = 0; at < columns; at += chunk) {
      V even = hn::Zero(D()), odd = even;
      ForEachVector(std::min(chunk, columns - at), [&](int64_t j, auto access) HWY_ATTR {
        const V sum = Add(even, access.Load(data + at + j));
        even = odd, odd = sum;
      });
      sums[i * step] += hn::ReduceSum(D(), Add(even, odd));
    }
  }
}

void Spread(const float* from, int64_t row_step, int64_t column_step, int64_t rows, int64_t columns,
            float* to) {
  for (int64_t i = 0; i < rows; ++i, from += row_step, to += columns) {
    ForEachVector(columns, [&](int64_t j, auto access) HWY_ATTR {
      Whole().Store(column_step ? access.Load(from + j) : Splat(*from), to + j);
    });
  }
}

RowFunctions Describe() { return {SumDown, AddRows, SumAcross, Spread}; }

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

HWY_EXPORT(FindFunction);
HWY_EXPORT(Describe);

std::optional<Elementwise> Elementwise::Find(std::string_view name) {
  return HWY_DYNAMIC_DISPATCH(FindFunction)(name);
}

RowFunctions RowFunctions::Get() { return HWY_DYNAMIC_DISPATCH(Describe)(); }

}  // namespace tenon
#endif
