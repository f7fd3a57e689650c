// Compiled once for floats and once for doubles.

#include "plugin/compute/elementwise.h"

#include <limits>

#include "plugin/compute/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugin/compute/elementwise.cc"
#include "hwy/foreach_target.h"
#include "plugin/compute/elementwise_table-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

template <int kArity, V (*kFunction)(V, V, V)>
void Map(const void* first, const void* second, const void* third, unsigned repeats, int64_t count,
         void* to) {
  const Real* a = static_cast<const Real*>(first);
  const Real* b = kArity < 2 ? a : static_cast<const Real*>(second);
  const Real* c = kArity < 3 ? a : static_cast<const Real*>(third);
  Real* result = static_cast<Real*>(to);
  const auto step = [&](int i) HWY_ATTR { return i < kArity && !(repeats >> i & 1) ? Lanes() : 0; };
  const int64_t a_step = step(0), b_step = step(1), c_step = step(2);
  const auto body = [&](auto access) TENON_INLINE {
    access.Store(kFunction(access.Load(a), access.Load(b), access.Load(c)), result);
    a += a_step, b += b_step, c += c_step, result += Lanes();
  };
  for (; count >= 2 * Lanes(); count -= 2 * Lanes()) body(Whole()), body(Whole());
  ForEachVector(count, [&](int64_t, auto access) HWY_ATTR { body(access); });
}

#ifndef TENON_FLOAT64
// A long chain of dependent instructions fills the CPU's scheduler before it fills its units. The
// two longest that models use therefore go in stages, each a short loop, which is 1.4 times as
// fast.
constexpr int64_t kStageFloats = 256;

// Calls `stages(x, y, each)` for pieces of the array, where `each(body)` runs `body(index)` for
// the piece's vectors.
template <V (*kFunction)(V, V, V), typename Stages>
HWY_INLINE void MapInStages(const void* first, unsigned repeats, int64_t count, void* to,
                            const Stages& stages) {
  const float* x = static_cast<const float*>(first);
  float* y = static_cast<float*>(to);
  for (int64_t size; !repeats && count >= Lanes(); count -= size, x += size, y += size) {
    size = std::min(count, kStageFloats) / Lanes() * Lanes();
    stages(x, y, [&](const auto& body) TENON_INLINE {
#pragma clang loop unroll_count(2)
      for (int64_t i = 0; i < size; i += Lanes()) body(i);
    });
  }
  Map<1, kFunction>(x, nullptr, nullptr, repeats, count, y);
}

void TanhInStages(const void* first, const void*, const void*, unsigned repeats, int64_t count,
                  void* to) {
  const Whole all;
  alignas(64) float denominators[kStageFloats];
  MapInStages<ApplyTanh>(
      first, repeats, count, to, [&](const float* x, float* y, auto each) HWY_ATTR {
        each([&](int64_t i)
                 HWY_ATTR { all.Store(TanhDenominator(all.Load(x + i)), denominators + i); });
        each([&](int64_t i)
                 HWY_ATTR { all.Store(Tanh(all.Load(x + i), all.Load(denominators + i)), y + i); });
      });
}

void ErfcInStages(const void* first, const void*, const void*, unsigned repeats, int64_t count,
                  void* to) {
  const Whole all;
  alignas(64) float a[kStageFloats], factors[kStageFloats], powers[kStageFloats],
      rests[kStageFloats];
  MapInStages<ApplyErfc>(
      first, repeats, count, to, [&](const float* x, float* y, auto each) HWY_ATTR {
        each([&](int64_t i) HWY_ATTR {
          const V magnitude = ErfcMagnitude(all.Load(x + i));
          all.Store(magnitude, a + i);
          all.Store(ErfcReciprocal(magnitude), factors + i);
        });
        each([&](int64_t i) HWY_ATTR {
          all.Store(ErfcFactor(all.Load(a + i), all.Load(factors + i)), factors + i);
        });
        each([&](int64_t i) HWY_ATTR {
          V rest;
          all.Store(SplitGaussian(all.Load(a + i), rest), powers + i);
          all.Store(rest, rests + i);
        });
        each([&](int64_t i) HWY_ATTR {
          all.Store(Erfc(all.Load(x + i), all.Load(factors + i), all.Load(powers + i),
                         all.Load(rests + i)),
                    y + i);
        });
      });
}
#endif

template <int kArity, V (*kFunction)(V, V, V)>
constexpr ElementFunction kOverArrays = Map<kArity, kFunction>;
#ifndef TENON_FLOAT64
template <>
constexpr ElementFunction kOverArrays<1, ApplyTanh> = TanhInStages;
template <>
constexpr ElementFunction kOverArrays<1, ApplyErfc> = ErfcInStages;
#endif

// SVE vectors cannot be in arrays, so the running values are the variables v0 to v11.
#define TENON_VECTOR(i, ...)        \
  if constexpr (i < kVectors) {     \
    [[maybe_unused]] V& v = v##i;   \
    const int64_t at = i * Lanes(); \
    __VA_ARGS__;                    \
  }
#define TENON_EACH(...)          \
  TENON_VECTOR(0, __VA_ARGS__);  \
  TENON_VECTOR(1, __VA_ARGS__);  \
  TENON_VECTOR(2, __VA_ARGS__);  \
  TENON_VECTOR(3, __VA_ARGS__);  \
  TENON_VECTOR(4, __VA_ARGS__);  \
  TENON_VECTOR(5, __VA_ARGS__);  \
  TENON_VECTOR(6, __VA_ARGS__);  \
  TENON_VECTOR(7, __VA_ARGS__);  \
  TENON_VECTOR(8, __VA_ARGS__);  \
  TENON_VECTOR(9, __VA_ARGS__);  \
  TENON_VECTOR(10, __VA_ARGS__); \
  TENON_VECTOR(11, __VA_ARGS__);
#define TENON_CASE(name, arity, cost, place, ...)                       \
  TENON_LINK(                                                           \
      name##place,                                                      \
      if constexpr (cost <= kMostChainedCost && place < arity) {        \
        const Real* const first = arity > 1 ? array(0) : nullptr;       \
        const Real* const second = arity > 2 ? array(1) : nullptr;      \
        TENON_EACH(const V x = arity > 1 ? access.Load(first + at) : v, \
                   y = arity > 2 ? access.Load(second + at) : v;        \
                   v = Apply##name(__VA_ARGS__))                        \
      } else { __builtin_unreachable(); })
#define TENON_CASES(name, arity, cost, ...) \
  TENON_CASE(name, arity, cost, 0, v, x, y) \
  TENON_CASE(name, arity, cost, 1, x, v, y) \
  TENON_CASE(name, arity, cost, 2, x, y, v)

// Takes the elements [offset, count) through the links, kVectors vectors at a time, for as long as
// there are that many. Returns where it stopped.
template <int kVectors, typename Access>
int64_t RunLinks(const Link* start, const void* const* arrays, int64_t offset, int64_t count,
                 Access access) {
  static const void* const kCases[] = {TENON_ALL_LABELS};
  V v0 = Splat(0), v1 = v0, v2 = v0, v3 = v0, v4 = v0, v5 = v0, v6 = v0, v7 = v0, v8 = v0, v9 = v0,
    v10 = v0, v11 = v0;
  const Link* link;
  const auto array = [&](int i) {
    return static_cast<Real*>(const_cast<void*>(arrays[link->arrays[i].index])) +
           (offset & link->arrays[i].mask);
  };
  const auto load = [&](const Real* from) TENON_INLINE { TENON_EACH(v = access.Load(from + at)) };
  const auto store = [&](Real* to) TENON_INLINE { TENON_EACH(access.Store(v, to + at)) };
  const auto add_to = [&](Real* to) TENON_INLINE {
    TENON_EACH(access.Store(Add(access.Load(to + at), v), to + at))
  };
  // A jump through the table takes about as long as a link's arithmetic, so the links at both ends
  // go without one of their own.
  for (; offset + kVectors * Lanes() <= count; offset += kVectors * Lanes()) {
    for (link = start; link->code == Link::kPrefetchToWrite; ++link) {
      const Real* const to = array(0);
      TENON_EACH(if (at * sizeof(Real) % 64 == 0) PrefetchToWrite(to, at + Link::kAhead))
    }
    for (; link->code == Link::kPrefetch; ++link) {
      const Real* const from = array(0);
      TENON_EACH(if (at * sizeof(Real) % 64 == 0) Prefetch(from, at + Link::kAhead))
    }
    load(array(0));
    goto* kCases[(++link)->code];
    TENON_LINK(load, load(array(0));)
    TENON_LINK(store, store(array(0));)
    TENON_LINK(add_to, add_to(array(0));)
    TENON_FUNCTIONS(TENON_CASES)
    TENON_OWN_FUNCTIONS(TENON_CASES)
  last_add_to:
    add_to(array(0));
    continue;
  last_store:
    store(array(0));
  }
  return offset;
}

// More would not stay in 16 registers.
constexpr int kChainVectors = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 8 : Link::kVectors;

void RunChain(const Link* links, const void* const* arrays, int64_t count) {
  int64_t at = RunLinks<kChainVectors>(links, arrays, 0, count, Whole());
  if (count - at >= 4 * Lanes()) at = RunLinks<4>(links, arrays, at, count, Whole());
  if (count - at >= Lanes()) at = RunLinks<1>(links, arrays, at, count, Whole());
  if (at < count)
    RunLinks<1>(links, arrays, at, at + Lanes(), Partial{static_cast<size_t>(count - at)});
}

const Elementwise* FindFunction(std::string_view name) {
#define TENON_ROW(name, arity, cost, shapes, ...)      \
  {#name,                                              \
   arity,                                              \
   cost,                                               \
   Elementwise::shapes,                                \
   kOverArrays<arity, Apply##name>,                    \
   cost <= kMostChainedCost ? CodeOf(kRow##name) : -1, \
   sizeof(Real) == 4 ? DType::kFloat32 : DType::kFloat64},
  static constexpr Elementwise kRows[] = {TENON_FUNCTIONS(TENON_ROW)
                                              TENON_OWN_FUNCTIONS(TENON_ROW)};
  for (const Elementwise& row : kRows) {
    if (row.name == name) return &row;
  }
  return nullptr;
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

HWY_EXPORT(FindFunction);
HWY_EXPORT(RunChain);

using HWY_NAMESPACE::Real;

template <>
ChainFunction GetChainFunction<Real>() {
  return HWY_DYNAMIC_POINTER(RunChain);
}

template <>
const Elementwise* Elementwise::FindFor<Real>(std::string_view name) {
  return HWY_DYNAMIC_DISPATCH(FindFunction)(name);
}

#ifndef TENON_FLOAT64
std::vector<std::string_view> Elementwise::Names() {
#define TENON_NAME(name, ...) #name,
  return {TENON_FUNCTIONS(TENON_NAME)};
}
#endif

}  // namespace tenon
#endif
