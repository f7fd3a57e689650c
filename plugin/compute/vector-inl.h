// What all SIMD code shares. Included once for each Highway target. A source that is compiled a
// second time with TENON_FLOAT64 gets vectors of doubles.

#if defined(TENON_PLUGIN_COMPUTE_VECTOR_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_PLUGIN_COMPUTE_VECTOR_INL_H_
#undef TENON_PLUGIN_COMPUTE_VECTOR_INL_H_
#else
#define TENON_PLUGIN_COMPUTE_VECTOR_INL_H_
#endif

#include <algorithm>
#include <cstdint>

#include "hwy/highway.h"
#include "plugin/compute/epilogue.h"
#include "plugin/compute/isa.h"

// For lambdas that work on vectors.
#define TENON_INLINE HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

#ifdef TENON_FLOAT64
inline namespace float64 {
using Real = double;
#else
inline namespace float32 {
using Real = float;
#endif

// SVE's length is known only at run time, so a V is never a member or an element of an array.
using D = hn::CappedTag<Real, kMaxLanes>;
using V = hn::Vec<D>;

HWY_INLINE int64_t Lanes() { return hn::Lanes(D()); }
HWY_INLINE V Splat(Real value) { return hn::Set(D(), value); }

// The memory access for one step of ForEachVector.
struct Whole {
  HWY_INLINE V Load(const Real* from) const { return hn::LoadU(D(), from); }
  HWY_INLINE void Store(V value, Real* to) const { hn::StoreU(value, D(), to); }
  // Returns `value` in the lanes that are in use, and `other` in the rest.
  HWY_INLINE V Or(V value, V other) const { return value; }
};

struct Partial {
  HWY_INLINE V Load(const Real* from) const { return hn::LoadN(D(), from, count); }
  HWY_INLINE void Store(V value, Real* to) const { hn::StoreN(value, D(), to, count); }
  HWY_INLINE V Or(V value, V other) const {
    return hn::IfThenElse(hn::FirstN(D(), count), value, other);
  }
  size_t count;
};

// Calls `body(index, access)` for each vector of [0, count), so that no loop needs a scalar tail.
template <typename Body>
HWY_INLINE void ForEachVector(int64_t count, const Body& body) {
  int64_t i = 0;
  for (; i + Lanes() <= count; i += Lanes()) body(i, Whole());
  if (i < count) body(i, Partial{static_cast<size_t>(count - i)});
}

// The same for at least one vector, and a body that may do an element twice: the last vector
// overlaps the one before it. A partial access takes AVX2 many times as long as a whole one.
template <typename Body>
HWY_INLINE void ForEachWholeVector(int64_t count, const Body& body) {
#pragma clang loop unroll(disable)
  for (int64_t i = 0; i < count; i += Lanes()) body(std::min(i, count - Lanes()), Whole());
}

// Unlike a pointer's own arithmetic, this may leave the array.
HWY_INLINE const Real* Moved(const Real* array, int64_t index) {
  return reinterpret_cast<const Real*>(reinterpret_cast<uintptr_t>(array) + sizeof(Real) * index);
}

// Asks for a cache line, which may lie outside the array.
HWY_INLINE void Prefetch(const Real* array, int64_t index) {
  __builtin_prefetch(Moved(array, index));
}

// The same for a line that will be written. If another core has it, a plain prefetch would share
// it, and the store would have to ask that core again.
HWY_INLINE void PrefetchToWrite(const Real* array, int64_t index) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2  // Highway's targets do not enable this instruction.
  asm volatile("prefetchw %0" : : "m"(*Moved(array, index)));
#else
  __builtin_prefetch(Moved(array, index), 1);
#endif
}

// The highest power's coefficient comes first.
template <typename... Rest>
HWY_INLINE V Polynomial(V x, Real first, Rest... rest) {
  V sum = Splat(first);
  ((sum = hn::MulAdd(sum, x, Splat(rest))), ...);
  return sum;
}

// Keeps a NaN. What Highway's Min and Max do with one varies by target.
HWY_INLINE V Clamp(V value, V low, V high) {
#if HWY_ARCH_X86
  return hn::Min(high, hn::Max(low, value));  // Here they return their second operand.
#else
  return hn::IfThenElse(hn::Lt(value, low), low, hn::IfThenElse(hn::Gt(value, high), high, value));
#endif
}

// ReLU, up to `high`. As TensorFlow's does, it keeps a NaN and turns -0 into +0.
HWY_INLINE V Rectify(V value, V high) { return hn::Add(Clamp(value, Splat(0), high), Splat(0)); }

// Applies the epilogue to the vector of results at `offset`, which starts in `column`.
template <typename Access>
HWY_INLINE V Finish(V sum, const Epilogue& e, int64_t offset, int64_t column, Access access) {
  if (e.addend) sum = hn::Add(sum, access.Load(e.addend + offset));
  if (e.bias) sum = hn::Add(sum, access.Load(e.bias + column));
  if (e.center) sum = hn::Sub(sum, access.Load(e.center + column));
  if (e.scale) sum = hn::Mul(sum, access.Load(e.scale + column));
  if (e.shift) sum = hn::Add(sum, access.Load(e.shift + column));
  if (e.residual) sum = hn::Add(sum, access.Load(e.residual + offset));
  return e.clamps() ? Rectify(sum, Splat(e.high)) : sum;
}

// Folds `value` into a witness that starts at 0, and stays 0 while all values are finite.
HWY_INLINE V Witness(V witness, V value) { return hn::MulAdd(value, hn::Zero(D()), witness); }
HWY_INLINE bool SawOnlyFinite(V witness) { return hn::AllFalse(D(), hn::IsNaN(witness)); }

// Calls the C library for each lane.
template <typename Function>
HWY_NOINLINE V ByLane(V a, V b, Function function) {
  Real first[kMaxLanes], second[kMaxLanes];
  Whole().Store(a, first);
  Whole().Store(b, second);
  for (int64_t i = 0; i < Lanes(); ++i) first[i] = function(first[i], second[i]);
  return Whole().Load(first);
}

// Lanes that are not `usual` take the slow way. A lane's result never depends on its neighbours.
template <typename Mask, typename Function>
HWY_INLINE V OrByLane(Mask usual, V value, V a, V b, Function function) {
  if (HWY_LIKELY(hn::AllTrue(D(), usual))) return value;
  return hn::IfThenElse(usual, value, ByLane(a, b, function));
}

// Four floats from every fourth of these rows, one after another.
template <class Tag>
HWY_INLINE hn::Vec<Tag> LoadQuads(Tag d, const float* from, const int64_t* rows) {
  if constexpr (constexpr int kLanes = hn::MaxLanes(Tag()); kLanes == 4) {
    return hn::LoadU(d, from + rows[0]);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(d, LoadQuads(half, from, rows + kLanes / 2), LoadQuads(half, from, rows));
  }
}

// Transposes kRows by 4 floats. 4 is the one vector size that every target has.
template <int kRows = 4>
HWY_INLINE void Transpose4(const float* from, const int64_t* from_rows, float* to, int64_t step) {
  const hn::CappedTag<float, kRows> d;
  const hn::Repartition<uint64_t, decltype(d)> pairs;
  const auto load = [&](int i) HWY_ATTR { return LoadQuads(d, from, from_rows + i); };
  const auto low01 = hn::BitCast(pairs, hn::InterleaveLower(d, load(0), load(1)));
  const auto low23 = hn::BitCast(pairs, hn::InterleaveLower(d, load(2), load(3)));
  const auto high01 = hn::BitCast(pairs, hn::InterleaveUpper(d, load(0), load(1)));
  const auto high23 = hn::BitCast(pairs, hn::InterleaveUpper(d, load(2), load(3)));
  hn::StoreU(hn::BitCast(d, hn::InterleaveLower(pairs, low01, low23)), d, to);
  hn::StoreU(hn::BitCast(d, hn::InterleaveUpper(pairs, low01, low23)), d, to + step);
  hn::StoreU(hn::BitCast(d, hn::InterleaveLower(pairs, high01, high23)), d, to + 2 * step);
  hn::StoreU(hn::BitCast(d, hn::InterleaveUpper(pairs, high01, high23)), d, to + 3 * step);
}

}  // namespace float32 or float64
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TENON_PLUGIN_COMPUTE_VECTOR_INL_H_
