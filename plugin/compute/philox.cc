#include "plugin/compute/philox.h"

#include "plugin/compute/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugin/compute/philox.cc"
#include "hwy/foreach_target.h"
#include "plugin/compute/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

using Words = hn::RebindToUnsigned<D>;
using W = hn::Vec<Words>;

HWY_INLINE W Word(uint32_t value) { return hn::Set(Words(), value); }

// Both halves of each 64-bit product, from the two multiplications that the high ones take anyway.
HWY_INLINE void MultiplyWide(W a, uint32_t factor, W& high, W& low) {
  const W even = hn::BitCast(Words(), hn::MulEven(a, Word(factor)));
  const W odd = hn::BitCast(Words(), hn::MulEven(hn::DupOdd(a), Word(factor)));
  high = hn::OddEven(odd, hn::DupOdd(even));
  low = hn::OddEven(hn::DupEven(odd), even);
}

HWY_INLINE void Round(W& c0, W& c1, W& c2, W& c3, W key0, W key1) {
  W high0, low0, high2, low2;
  MultiplyWide(c0, 0xD2511F53, high0, low0);
  MultiplyWide(c2, 0xCD9E8D57, high2, low2);
  c0 = hn::Xor(high2, hn::Xor(c1, key0));
  c2 = hn::Xor(high0, hn::Xor(c3, key1));
  c1 = low2;
  c3 = low0;
}

HWY_INLINE V ToFloat(W bits) {
  return hn::Sub(hn::BitCast(D(), hn::OrAnd(Word(0x3f800000), bits, Word(0x007fffff))), Splat(1));
}

void Fill(const Philox& state, int64_t first, int64_t count, float* output) {
  uint32_t keys[10][2];
  for (uint32_t round = 0; round < 10; ++round) {
    keys[round][0] = state.key[0] + round * 0x9E3779B9;
    keys[round][1] = state.key[1] + round * 0xBB67AE85;
  }
  while (count > 0) {
    const unsigned __int128 counter = state.counter + first / 4;
    const uint32_t lowest = static_cast<uint32_t>(counter);
    // Two independent vectors of counters hide the multiplications' latency.
    W a0 = hn::Iota(Words(), lowest), a1 = Word(counter >> 32), a2 = Word(counter >> 64),
      a3 = Word(counter >> 96);
    W b0 = hn::Add(a0, Word(Lanes())), b1 = a1, b2 = a2, b3 = a3;
#pragma clang loop unroll_count(2)
    for (const auto& key : keys) {
      Round(a0, a1, a2, a3, Word(key[0]), Word(key[1]));
      Round(b0, b1, b2, b3, Word(key[0]), Word(key[1]));
    }
    // Lanes past a carry out of the lowest word are wrong, and are drawn again.
    const int64_t groups = std::min(2 * Lanes(), (int64_t{1} << 32) - lowest);
    const int64_t taken = std::min(count, 4 * groups - first % 4);
    float spare[8 * kMaxLanes];
    float* const to = taken == 8 * Lanes() ? output : spare;
    hn::StoreInterleaved4(ToFloat(a0), ToFloat(a1), ToFloat(a2), ToFloat(a3), D(), to);
    hn::StoreInterleaved4(ToFloat(b0), ToFloat(b1), ToFloat(b2), ToFloat(b3), D(),
                          to + 4 * Lanes());
    if (to == spare) std::copy_n(spare + first % 4, taken, output);
    first += taken;
    count -= taken;
    output += taken;
  }
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

HWY_EXPORT(Fill);

void DrawUniform(const Philox& state, int64_t first, int64_t count, float* output) {
  HWY_DYNAMIC_DISPATCH(Fill)(state, first, count, output);
}

void RandomUniform(const Workers& workers, const Philox& state, int64_t count, float* output) {
  constexpr int64_t kBlock = 8 * kMaxLanes;
  workers.ParallelRanges(CeilDiv(count, kBlock), 4 * kBlock, [&](int64_t begin, int64_t end) {
    DrawUniform(state, begin * kBlock, std::min(count, end * kBlock) - begin * kBlock,
                output + begin * kBlock);
  });
}

}  // namespace tenon
#endif
