// What the tests of the arithmetic share. Their references are plain loops in float64.

#ifndef TENON_PLUGIN_COMPUTE_TESTING_H_
#define TENON_PLUGIN_COMPUTE_TESTING_H_

#include <cmath>
#include <cstdlib>
#include <limits>
#include <mutex>
#include <random>
#include <thread>
#include <vector>

#include "doctest/doctest.h"
#include "plugin/compute/isa.h"
#include "plugin/compute/runtime.h"

namespace tenon::testing {

inline constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

// Starts a thread for each piece of work, and fills scratch with NaN.
class TestHost : public Host {
 public:
  ~TestHost() override {
    for (std::thread& thread : threads_) thread.join();
  }
  void Schedule(std::function<void()> work) override {
    std::lock_guard lock(mutex_);
    threads_.emplace_back(std::move(work));
  }
  Scratch Allocate(int64_t floats) override {
    void* data = nullptr;
    if (posix_memalign(&data, 64, std::max<int64_t>(floats, 1) * sizeof(float))) return NoScratch();
    std::fill_n(static_cast<float*>(data), floats, kNaN);
    return {static_cast<float*>(data), {[](void*, float* data) { std::free(data); }}};
  }

 private:
  std::mutex mutex_;
  std::vector<std::thread> threads_;
};

class Random {
 public:
  int64_t Between(int64_t least, int64_t most) { return least + engine_() % (most - least + 1); }
  // In [-1, 1).
  std::vector<float> Floats(int64_t count) {
    std::vector<float> values(count);
    for (float& value : values) value = static_cast<int32_t>(engine_()) * 0x1p-31f;
    return values;
  }

 private:
  std::mt19937 engine_{1};
};

// Calls `body(runtime, random)` on each instruction set that the CPU has, with the same seed.
template <typename Body>
void OnEveryIsa(const Body& body) {
  for (const std::string& isa : SupportedIsas()) {
    CAPTURE(isa);
    SelectIsa(isa);
    REQUIRE(RunningIsa() == isa);
    TestHost host;
    Random random;
    body(Runtime(host, 3), random);
  }
}

// Allows `units` of rounding on a sum of `terms` products of values up to 1.
inline void CheckSums(const std::vector<float>& actual, const std::vector<double>& exact,
                      int64_t terms, double units = 6) {
  REQUIRE(actual.size() == exact.size());
  double worst = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    const double error = std::abs(actual[i] - exact[i]);
    worst = std::isnan(error) ? INFINITY : std::max(worst, error);
  }
  CHECK(worst <= units * std::numeric_limits<float>::epsilon() * std::sqrt(terms + 1.0));
}

}  // namespace tenon::testing

#endif  // TENON_PLUGIN_COMPUTE_TESTING_H_
