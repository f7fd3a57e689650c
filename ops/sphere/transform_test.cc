#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include "ops/sphere/transform.h"

#include <cmath>
#include <future>
#include <random>
#include <string>
#include <vector>

#include "doctest/doctest.h"
#include "plugin/compute/isa.h"

namespace tenon::sphere {
namespace {

using Complex = std::complex<double>;

void OnThreads(int workers, const std::function<void(int)>& work) {
  std::vector<std::future<void>> running;
  for (int i = 0; i < workers; ++i) running.push_back(std::async(std::launch::async, work, i));
}

// Its scratch is of the exact size, for the sanitizers, and starts as NaN.
struct Prepared : Transform {
  Prepared(int n, int count) : Transform(n, count, /*adjoint=*/false, /*threads=*/2, OnThreads) {
    scratch.assign(scratch_size(), {NAN, NAN});
    Use(scratch.data());
  }
  std::vector<Complex> scratch;
};

TEST_CASE("filtering scales the coefficients that were synthesized, on every instruction set") {
  constexpr int kCount = 9;  // Leaves a partial block.
  std::mt19937 random(0);
  std::uniform_real_distribution<double> uniform(-1, 1);
  for (const std::string& isa : SupportedIsas()) {
    SelectIsa(isa);
    for (const int n : {1, 2, 3, 6, 32, 33, 67}) {
      std::vector<Complex> given(kCount * n * n), found(given.size());
      for (size_t i = 0; i < given.size(); ++i) {
        const int l = i / n % n, m = i % n;
        if (m <= l) given[i] = {uniform(random), m ? uniform(random) : 0};
      }
      const auto gain = [](int field, int l) { return (field + 1.0) / (l + 1); };
      const auto fill_gains = [&](int64_t field, double* gains) {
        for (int l = 0; l < n; ++l) gains[l] = gain(field, l);
      };
      std::vector<double> fields(2 * given.size()), filtered(fields.size());
      Prepared(n, kCount).Synthesize(given.data(), fields.data());
      Prepared(n, kCount).Filter(fields.data(), fill_gains, filtered.data());
      Prepared(n, kCount).Analyze(filtered.data(), found.data());
      int wrong = 0;
      for (size_t i = 0; i < given.size(); ++i) {
        wrong += !(std::abs(found[i] - gain(i / (n * n), i / n % n) * given[i]) < 1e-12);
      }
      CHECK_MESSAGE(wrong == 0, isa, " with ", n, " rings");
    }
  }
}

}  // namespace
}  // namespace tenon::sphere
