#include "plugin/compute/peak.h"

#include <chrono>
#include <future>
#include <vector>

#include "plugin/compute/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugin/compute/peak.cc"
#include "hwy/foreach_target.h"
#include "plugin/compute/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

// Steps independent chains, which hide the latency of a multiply-add.
template <typename... Sums>
HWY_INLINE float Chains(int64_t steps, V factor, Sums... sums) {
  for (int64_t i = 0; i < steps; ++i) ((sums = hn::MulAdd(sums, factor, factor)), ...);
  return (hn::ReduceSum(D(), sums) + ...);
}

template <int... kChain>
double Burst(std::integer_sequence<int, kChain...>) {
  constexpr int64_t kSteps = 100000;
  volatile float opaque = 0.5f;
  opaque = Chains(kSteps, Splat(opaque), Splat(opaque + kChain)...);
  return 2.0 * kSteps * sizeof...(kChain) * Lanes();
}

// Returns the operations that it ran. Four pipes of latency 4 need 16 chains; AVX2 has room for 12.
double Run() { return Burst(std::make_integer_sequence<int, HWY_ARCH_X86 ? 12 : 24>()); }

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

HWY_EXPORT(Run);

double MeasurePeak(int threads, double seconds) {
  const auto start = std::chrono::steady_clock::now();
  const auto elapsed = [start] {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  std::vector<std::future<double>> counts;
  for (int i = 0; i < threads; ++i) {
    counts.push_back(std::async(std::launch::async, [&] {
      double operations = 0;
      while (elapsed() < seconds) operations += HWY_DYNAMIC_DISPATCH(Run)();
      return operations;
    }));
  }
  double operations = 0;
  for (auto& count : counts) operations += count.get();
  return operations / elapsed();
}

}  // namespace tenon
#endif
