#include "plugin/compute/philox.h"

#include "plugin/compute/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugin/compute/philox.cc"
#include "hwy/foreach_target.h"
#include "plugin/compute/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

void Fill(const Philox& state, int64_t begin, int64_t end, float* output) {
  const hn::RebindToUnsigned<D> words;
  const auto word = [words](uint32_t value) HWY_ATTR { return hn::Set(words, value); };
  const auto to_float = [&](auto bits) HWY_ATTR {
    return hn::Sub(hn::BitCast(D(), hn::Or(hn::And(bits, word(0x007fffff)), word(0x3f800000))),
                   Splat(1));
  };
  for (int64_t at = begin; at < end; at += 4 * Lanes()) {
    auto c0 = hn::Iota(words, state.counter[0] + static_cast<uint32_t>(at / 4));
    auto c1 = word(state.counter[1]), c2 = word(state.counter[2]), c3 = word(state.counter[3]);
    for (uint32_t round = 0; round < 10; ++round) {
      const auto m0 = word(0xD2511F53), m1 = word(0xCD9E8D57);
      const auto next0 = hn::Xor3(hn::MulHigh(m1, c2), c1, word(state.key[0] + round * 0x9E3779B9));
      const auto next2 = hn::Xor3(hn::MulHigh(m0, c0), c3, word(state.key[1] + round * 0xBB67AE85));
      c1 = hn::Mul(m1, c2), c3 = hn::Mul(m0, c0), c0 = next0, c2 = next2;
    }
    float tail[4 * kMaxLanes];
    float* to = at + 4 * Lanes() <= end ? output + at : tail;
    hn::StoreInterleaved4(to_float(c0), to_float(c1), to_float(c2), to_float(c3), D(), to);
    if (to == tail) std::copy_n(tail, end - at, output + at);
  }
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

HWY_EXPORT(Fill);

void RandomUniform(const Workers& workers, const Philox& state, int64_t count, float* output) {
  constexpr int64_t kBlock = 4 * kMaxLanes;
  workers.ParallelRanges(CeilDiv(count, kBlock), 2 * kBlock, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(Fill)(state, begin * kBlock, std::min(count, end * kBlock), output);
  });
}

}  // namespace tenon
#endif
