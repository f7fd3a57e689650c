// What the tests of the arithmetic share. Their references are plain loops in float64.

#ifndef TENON_PLUGIN_COMPUTE_TESTING_H_
#define TENON_PLUGIN_COMPUTE_TESTING_H_

#include <atomic>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <random>
#include <thread>
#include <vector>

#include "doctest/doctest.h"
#include "plugin/compute/isa.h"
#include "plugin/compute/workers.h"

namespace tenon::testing {

inline constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

// Starts new threads for each job, and fills scratch with NaN.
class TestMachine : public Machine {
 public:
  void Distribute(int64_t tasks, int threads, const TaskBody& body) override {
    std::atomic<int64_t> next{0};
    const auto work = [&] {
      for (int64_t task; (task = next++) < tasks;) body(task);
    };
    std::vector<std::thread> others;
    for (int i = 1; i < std::min<int64_t>(tasks, threads); ++i) others.emplace_back(work);
    work();
    for (std::thread& thread : others) thread.join();
  }
  Scratch Allocate(int64_t floats) override {
    void* data = nullptr;
    if (posix_memalign(&data, 64, std::max<int64_t>(floats, 1) * sizeof(float))) return NoScratch();
    std::fill_n(static_cast<float*>(data), floats, kNaN);
    return {static_cast<float*>(data), {[](void*, float* data) { std::free(data); }}};
  }
};

// Notes how far the work is divided.
struct CountingMachine : TestMachine {
  void Distribute(int64_t tasks, int threads, const TaskBody& body) override {
    most_tasks = std::max(most_tasks, tasks);
    TestMachine::Distribute(tasks, threads, body);
  }
  int64_t most_tasks = 0;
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

// Calls `body(workers, random)` on each instruction set that the CPU has, with the same seed.
template <typename Body>
void OnEveryIsa(const Body& body) {
  for (const std::string& isa : SupportedIsas()) {
    CAPTURE(isa);
    SelectIsa(isa);
    REQUIRE(RunningIsa() == isa);
    TestMachine machine;
    Random random;
    body(Workers(machine, 3), random);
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
