// Winograd's transforms along one dimension. Included once for each Highway target.
//
// They evaluate polynomials at 0, at pairs of points ±p, and at infinity, in that order. Each takes
// kIn values from `in(i)` and gives kOut to `out(i, value)`. Three points are 0, 1 and infinity.

#if defined(TENON_PLUGIN_COMPUTE_WINOGRAD_TRANSFORMS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_PLUGIN_COMPUTE_WINOGRAD_TRANSFORMS_INL_H_
#undef TENON_PLUGIN_COMPUTE_WINOGRAD_TRANSFORMS_INL_H_
#else
#define TENON_PLUGIN_COMPUTE_WINOGRAD_TRANSFORMS_INL_H_
#endif

#include "plugin/compute/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE::winograd {

using hn::Add, hn::Mul, hn::MulAdd, hn::Sub;

// The pairs are exact in binary, and round least. For six points, that is several times less than
// the textbook's 1 and 2.
template <int kPoints>
struct Pairs {
  static constexpr int kCount = kPoints / 2 - 1;

  static constexpr float Power(int pair, int exponent) {
    const float point = kPoints == 4   ? 1
                        : kPoints == 6 ? (pair ? 1.5f : 0.625f)
                                       : 0.5f * (1 << pair);
    float power = 1;
    for (int i = 0; i < exponent; ++i) power *= point;
    return power;
  }

  // What Input's value at this pair, or for -1 at 0, is too large by.
  static constexpr float Divisor(int pair) {
    float divisor = pair < 0 ? 1 : 2 * Power(pair, 2);
    for (int other = 0; other < kCount; ++other) {
      if (other != pair) divisor *= pair < 0 ? Power(other, 2) : Power(pair, 2) - Power(other, 2);
    }
    return divisor;
  }
};

template <int kPoints>
struct Input {
  static constexpr int kIn = kPoints, kOut = kPoints;

  template <typename In, typename Out>
  static HWY_INLINE void Apply(In in, Out out) {
    constexpr auto kPower = Pairs<kPoints>::Power;
    constexpr float a = kPower(0, 2), b = kPower(1, 2), c = kPower(2, 2);
    const auto pair = [&](int i, V even, V odd) TENON_INLINE {
      out(2 * i + 1, MulAdd(Splat(kPower(i, 1)), odd, even));
      out(2 * i + 2, MulAdd(Splat(-kPower(i, 1)), odd, even));
    };
    // x + (-p - q) y + p q z
    const auto both = [](float p, float q, V x, V y, V z) TENON_INLINE {
      return MulAdd(Splat(p * q), z, MulAdd(Splat(-p - q), y, x));
    };
    const V d1 = in(1), d2 = in(2);
    if constexpr (kPoints == 4) {
      out(0, Sub(in(0), d2)), out(1, Add(d1, d2)), out(2, Sub(d2, d1)), out(3, Sub(in(3), d1));
    } else if constexpr (kPoints == 6) {
      const V d3 = in(3), d4 = in(4);
      out(0, both(a, b, d4, d2, in(0)));
      pair(0, MulAdd(Splat(-b), d2, d4), MulAdd(Splat(-b), d1, d3));
      pair(1, MulAdd(Splat(-a), d2, d4), MulAdd(Splat(-a), d1, d3));
      out(5, both(a, b, in(5), d3, d1));
    } else {
      static_assert(a * b * c == 1 && a * b + b * c + a * c == a + b + c);
      const V d3 = in(3), d4 = in(4), d5 = in(5), d6 = in(6);
      out(0, MulAdd(Splat(a + b + c), Sub(d4, d2), Sub(in(0), d6)));
      pair(0, both(b, c, d6, d4, d2), both(b, c, d5, d3, d1));
      pair(1, both(a, c, d6, d4, d2), both(a, c, d5, d3, d1));
      pair(2, both(a, b, d6, d4, d2), both(a, b, d5, d3, d1));
      out(7, MulAdd(Splat(a + b + c), Sub(d3, d5), Sub(in(7), d1)));
    }
  }
};

// The values of a polynomial with kTerms coefficients: a filter's taps, which also take the
// divisors, or the gradients of a tile's outputs.
template <int kPoints, int kTerms, bool kDivides>
struct Evaluate {
  static constexpr int kIn = kTerms, kOut = kPoints;

  template <typename In, typename Out>
  static HWY_INLINE void Apply(In in, Out out) {
    using P = Pairs<kPoints>;
    const auto term = [&](int i) TENON_INLINE { return in(std::min(i, kTerms - 1)); };
    const V t0 = term(0), t1 = term(1), t2 = term(2), t3 = term(3), t4 = term(4), t5 = term(5),
            last = term(6);
    const auto put = [&](int i, int pair, V value) TENON_INLINE {
      out(i, kDivides ? hn::Div(value, Splat(P::Divisor(pair))) : value);
    };
    put(0, -1, t0);
#pragma unroll
    for (int pair = 0; pair < P::kCount; ++pair) {
      const V square = Splat(P::Power(pair, 2));
      V even = kTerms > 6 ? MulAdd(square, last, t4) : t4;
      even = kTerms > 4 ? MulAdd(square, even, t2) : t2;
      even = kTerms > 2 ? MulAdd(square, even, t0) : t0;
      V odd = kTerms > 5 ? MulAdd(square, t5, t3) : t3;
      odd = kTerms > 3 ? MulAdd(square, odd, t1) : t1;
      put(2 * pair + 1, pair, MulAdd(Splat(P::Power(pair, 1)), odd, even));
      put(2 * pair + 2, pair, MulAdd(Splat(-P::Power(pair, 1)), odd, even));
    }
    out(kPoints - 1, last);
  }
};

// The transpose of Evaluate, which gives a filter's gradient or a tile's outputs.
template <int kPoints, int kTerms, bool kDivides>
struct Collect {
  static constexpr int kIn = kPoints, kOut = kTerms;

  template <typename In, typename Out>
  static HWY_INLINE void Apply(In in, Out out) {
    using P = Pairs<kPoints>;
    const auto divided = [](int pair, V value) TENON_INLINE {
      return kDivides ? hn::Div(value, Splat(P::Divisor(pair))) : value;
    };
    const auto combine = [&](int pair, bool adds) TENON_INLINE {
      if (pair >= P::kCount) return hn::Zero(D());
      const V plus = in(2 * pair + 1), minus = in(2 * pair + 2);
      return divided(pair, adds ? Add(plus, minus) : Sub(plus, minus));
    };
    const V even0 = combine(0, true), odd0 = combine(0, false), even1 = combine(1, true),
            odd1 = combine(1, false), even2 = combine(2, true), odd2 = combine(2, false);
#pragma unroll
    for (int i = 0; i < kTerms; ++i) {
      V sum = i == kTerms - 1 ? in(kPoints - 1) : hn::Zero(D());
      const auto add = [&](int pair, V value) TENON_INLINE {
        const bool is_first = pair == P::kCount - 1 && i < kTerms - 1;
        const float power = P::Power(pair, i);
        if (pair >= P::kCount) return;
        sum = is_first     ? Mul(Splat(power), value)
              : power == 1 ? Add(value, sum)
                           : MulAdd(Splat(power), value, sum);
      };
      add(2, i % 2 ? odd2 : even2), add(1, i % 2 ? odd1 : even1), add(0, i % 2 ? odd0 : even0);
      out(i, i == 0 ? Add(sum, divided(-1, in(0))) : sum);
    }
  }
};

template <>
struct Input<3> {
  static constexpr int kIn = 3, kOut = 3;

  template <typename In, typename Out>
  static HWY_INLINE void Apply(In in, Out out) {
    const V middle = in(1);
    out(0, Sub(in(0), middle)), out(1, middle), out(2, Sub(in(2), middle));
  }
};

template <bool kDivides>
struct Evaluate<3, 2, kDivides> {
  static constexpr int kIn = 2, kOut = 3;

  template <typename In, typename Out>
  static HWY_INLINE void Apply(In in, Out out) {
    const V first = in(0), last = in(1);
    out(0, first), out(1, Add(first, last)), out(2, last);
  }
};

template <bool kDivides>
struct Collect<3, 2, kDivides> {
  static constexpr int kIn = 3, kOut = 2;

  template <typename In, typename Out>
  static HWY_INLINE void Apply(In in, Out out) {
    const V middle = in(1);
    out(0, Add(in(0), middle)), out(1, Add(in(2), middle));
  }
};

}  // namespace tenon::HWY_NAMESPACE::winograd
HWY_AFTER_NAMESPACE();

#endif  // TENON_PLUGIN_COMPUTE_WINOGRAD_TRANSFORMS_INL_H_
