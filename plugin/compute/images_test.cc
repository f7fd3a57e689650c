#include "plugin/compute/resize.h"
#include "plugin/compute/testing.h"
#include "plugin/compute/warp.h"

namespace tenon::testing {
namespace {

std::vector<Resizing::Source> Stretch(int64_t inputs, int64_t outputs) {
  std::vector<Resizing::Source> sources;
  for (int64_t i = 0; i < outputs; ++i) {
    const int64_t low = i * inputs / outputs;
    sources.push_back({low, std::min(low + 1, inputs - 1), i * inputs % outputs / float(outputs)});
  }
  return sources;
}

TEST_CASE("bilinear resizing, and its gradient") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    for (const int64_t c : {1, 3, 5, 21}) {
      const Resizing r{2, 5, 9, c, Stretch(5, 12), Stretch(9, 4), true};
      const auto input = random.Floats(2 * 5 * 9 * c), upstream = random.Floats(2 * 12 * 4 * c);
      std::vector<double> exact(upstream.size()), exact_gradient(input.size());
      for (size_t o = 0; o < exact.size(); ++o) {
        const auto &y = r.rows[o / c / 4 % 12], &x = r.columns[o / c % 4];
        for (int corner = 0; corner < 4; ++corner) {
          const double weight = (corner & 1 ? x.fraction : 1 - x.fraction) *
                                (corner & 2 ? y.fraction : 1 - y.fraction);
          const int64_t i = ((o / c / 48 * 5 + (corner & 2 ? y.high : y.low)) * 9 +
                             (corner & 1 ? x.high : x.low)) *
                                c +
                            o % c;
          exact[o] += weight * input[i];
          exact_gradient[i] += weight * upstream[o];
        }
      }
      std::vector<float> output(exact.size(), kNaN), gradient(input.size(), kNaN);
      Resize(workers, r, input.data(), output.data());
      ResizeGradient(workers, r, upstream.data(), gradient.data());
      CheckSums(output, exact, 4);
      CheckSums(gradient, exact_gradient, 12);
    }
  });
}

TEST_CASE("a shifted row goes on beyond its edge as the mode says") {
  OnEveryIsa([](const Workers& workers, Random&) {
    const float row[] = {1, 2, 3, 4}, shift[] = {1, 0, -3, 0, 1, 0, 0, 0},
                wild[] = {1, 0, 1e9, 0, 1, 0, 0, 0};
    const std::pair<Warping::Outside, std::vector<float>> cases[] = {
        {Warping::kConstant, {9, 9, 9, 1, 2, 3, 4, 9, 9}},
        {Warping::kNearest, {1, 1, 1, 1, 2, 3, 4, 4, 4}},
        {Warping::kReflect, {3, 2, 1, 1, 2, 3, 4, 4, 3}},
        {Warping::kWrap, {4, 3, 4, 1, 2, 3, 4, 1, 2}}};  // TensorFlow's, which slips at -3.
    for (const auto& [outside, expected] : cases) {
      for (const bool interpolates : {false, true}) {
        const Warping warping{1, 1, 4, 1, 1, 9, 0, outside, interpolates};
        std::vector<float> output(9, kNaN);
        REQUIRE(Warp(workers, warping, row, shift, 9, output.data()));
        CHECK(output == expected);
        CHECK_FALSE(Warp(workers, warping, row, wild, 9, output.data()));
      }
    }
  });
}

}  // namespace
}  // namespace tenon::testing
