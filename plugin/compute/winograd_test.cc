// The exact properties that Winograd's convolution must not lose. Its values are checked beside
// those of the other convolutions.

#include "plugin/compute/winograd.h"

#include <algorithm>

#include "plugin/compute/convolution.h"
#include "plugin/compute/testing.h"

namespace tenon::testing {
namespace {

constexpr int64_t kSide = 22, kChannels = 33, kFeatures = 34, kPixels = kSide * kSide;
constexpr Window kWindow{1, {kSide, kSide, 3, 1, 1, 1}, {kSide, kSide, 3, 1, 1, 1}, kChannels};

struct Layer {
  Layer(const Workers& workers, Random& random)
      : workers(workers),
        input(random.Floats(kPixels * kChannels)),
        filter(random.Floats(9 * kChannels * kFeatures)),
        upstream(random.Floats(kPixels * kFeatures)) {
    REQUIRE(winograd.tile_size() == 4);
  }

  // These return whether Winograd's algorithm took the case.
  bool Forward(const Epilogue& epilogue = {}) {
    const Scratch prepared = winograd.Prepare(workers, Filter());
    return winograd.Convolve(workers, input.data(), Filter(), prepared.get(), epilogue,
                             output.data());
  }
  bool FilterGradient() {
    std::vector<float> gradient(filter.size());
    return winograd.FilterGradient(workers, input.data(), upstream.data(), gradient.data());
  }

  Matrix Filter() const { return FilterMatrix(kWindow, filter.data(), kFeatures); }
  static void Fill(std::vector<float>& image, int64_t first, int64_t last, float value) {
    const int64_t depth = image.size() / kPixels;
    for (int64_t y = first; y <= last; ++y)
      std::fill_n(&image[(y * kSide + first) * depth], (last - first + 1) * depth, value);
  }

  const Workers& workers;
  const Winograd winograd = *Winograd::IfFaster(kWindow, kFeatures, Winograd::Use::kInference);
  std::vector<float> input, filter, upstream, output = std::vector<float>(kPixels * kFeatures);
};

TEST_CASE("a huge pixel reaches only the outputs whose window holds it") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    for (const int64_t at : {0, 11, 21}) {
      Layer layer(workers, random);
      const Epilogue epilogue{.bias = layer.filter.data(), .residual = layer.upstream.data()};
      std::vector<float> direct(layer.output.size());
      Layer::Fill(layer.input, at, at, at == 11 ? 1e20 : 1e4);
      REQUIRE(layer.Forward(epilogue));
      Convolve(workers, kWindow, layer.input.data(), layer.Filter(), nullptr, epilogue,
               direct.data());
      for (std::vector<float>* image : {&layer.output, &direct})
        Layer::Fill(*image, std::max<int64_t>(at - 1, 0), std::min(at + 1, kSide - 1), 0);
      CheckSums(layer.output, {direct.begin(), direct.end()}, 9 * kChannels, 40);
    }
  });
}

TEST_CASE("a window of zeros gives exactly zero") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    Layer layer(workers, random);
    Layer::Fill(layer.input, 5, 10, 0);
    REQUIRE(layer.Forward());
    CHECK(std::count(layer.output.begin(), layer.output.end(), 0.f) == 4 * 4 * kFeatures);
    // However many there are, and with the epilogue applied.
    Layer::Fill(layer.input, 2, 19, 0);
    REQUIRE(layer.Forward({.bias = layer.filter.data(), .residual = layer.upstream.data()}));
    for (int64_t i = 0, at = (3 * kSide + 3) * kFeatures; i < kFeatures; ++i)
      CHECK(layer.output[at + i] == layer.filter[i] + layer.upstream[at + i]);
  });
}

TEST_CASE("with tiles of 2, an output is made of its own window alone") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    for (const int taps : {55, 17, 22, 23, 32}) {
      CAPTURE(taps);
      const int64_t down = taps / 10, along = taps % 10;
      const Window w{1,
                     {kSide, kSide, down, 1, 1, down / 2},
                     {kSide, kSide, along, 1, 1, along / 2},
                     kChannels};
      const auto winograd = Winograd::IfFaster(w, kFeatures, Winograd::Use::kInference);
      REQUIRE(winograd);
      const std::vector<float> weights = random.Floats(w.taps() * kChannels * kFeatures);
      const Matrix filter = FilterMatrix(w, weights.data(), kFeatures);
      for (const int64_t at : {10, 11}) {
        std::vector<float> input(kPixels * kChannels), output(kPixels * kFeatures, kNaN);
        Layer::Fill(input, at, at, 1e20);
        REQUIRE(winograd->Convolve(workers, input.data(), filter,
                                   winograd->Prepare(workers, filter).get(), {}, output.data()));
        CHECK(std::count(output.begin(), output.end(), 0.f) == (kPixels - w.taps()) * kFeatures);
      }
    }
  });
}

TEST_CASE("a small image gets the larger transformed filter only where few threads share memory") {
  const auto size = [](int64_t side, int threads) {
    const Extent e{side, side, 3, 1, 1, 1};
    const auto winograd =
        Winograd::IfFaster({1, e, e, 512}, 512, Winograd::Use::kInference, threads);
    return winograd ? winograd->tile_size() : 0;
  };
  CHECK(size(4, 2) == 0);
  CHECK(size(7, 2) == 2);
  CHECK(size(7, 16) == 0);
  CHECK(size(14, 2) == 4);
  CHECK(size(14, 16) == 2);
}

TEST_CASE("a filter with a zero, or with a feature of one sign, is applied directly") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    for (const float sign : {0, 1, -1}) {
      Layer layer(workers, random);
      if (!sign) layer.filter.back() = 0;
      for (size_t i = kFeatures - 1; sign && i < layer.filter.size(); i += kFeatures)
        layer.filter[i] = std::copysign(layer.filter[i], sign);
      CHECK_FALSE(layer.Forward());
    }
  });
}

TEST_CASE("a feature that ignores one channel rules tiles of 4 out, and a faint feature does not") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    for (const int64_t step : {kFeatures, kChannels * kFeatures}) {
      Layer layer(workers, random);
      for (size_t i = 0; i < layer.filter.size(); i += step) layer.filter[i] *= 1e-9;
      CHECK(layer.Forward() == (step == kFeatures));
    }
  });
}

TEST_CASE("a channel or feature that is seldom active gets its exact zeros") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    Layer layer(workers, random);
    // Channel 2 is active in the first pixel alone, and feature 3 in the last.
    for (int64_t pixel = 1; pixel < kPixels; ++pixel) {
      layer.input[pixel * kChannels + 2] = 0;
      layer.upstream[(pixel - 1) * kFeatures + 3] = 0;
    }
    std::vector<float> gradient(layer.filter.size());
    REQUIRE(layer.winograd.FilterGradient(workers, layer.input.data(), layer.upstream.data(),
                                          gradient.data()));
    for (int64_t tap = 0; tap < 9; ++tap) {
      const int64_t y = tap / 3 - 1, x = tap % 3 - 1, step = y * kSide + x;
      const bool meets = y <= 0 && x <= 0;
      CHECK(gradient[(tap * kChannels + 2) * kFeatures + 7] ==
            (meets ? layer.input[2] * layer.upstream[-step * kFeatures + 7] : 0));
      CHECK(gradient[(tap * kChannels + 5) * kFeatures + 3] ==
            (meets ? layer.input[(kPixels - 1 + step) * kChannels + 5] *
                         layer.upstream[(kPixels - 1) * kFeatures + 3]
                   : 0));
    }
  });
}

TEST_CASE("a large filter's gradient is checked whole, though threads share its channels") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    constexpr int64_t kWidth = 48;
    const Window w{1, kWindow.y, kWindow.x, kWidth};
    const Winograd winograd = *Winograd::IfFaster(w, kWidth, Winograd::Use::kGradient);
    REQUIRE(workers.TasksFor(2 * 36 * kWidth * kWidth) > 1);
    std::vector<float> input = random.Floats(kPixels * kWidth),
                       upstream = random.Floats(kPixels * kWidth), gradient(9 * kWidth * kWidth);
    const auto run = [&] {
      return winograd.FilterGradient(workers, input.data(), upstream.data(), gradient.data());
    };
    // Feature 3 is active in the last pixel alone, where the first half of the channels are dead.
    for (int64_t pixel = 0; pixel < kPixels; ++pixel) {
      std::fill_n(&input[pixel * kWidth], kWidth / 2, 0.f);
      if (pixel < kPixels - 1) upstream[pixel * kWidth + 3] = 0;
    }
    REQUIRE(run());
    for (int64_t channel = 0; channel < kWidth; ++channel)
      CHECK(gradient[(8 * kWidth + channel) * kWidth + 3] == 0);
    input.back() = INFINITY;
    CHECK_FALSE(run());
  });
}

TEST_CASE("a filter's gradient is computed directly where its terms cancel or have one sign") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    Layer masked(workers, random), positive(workers, random);
    CHECK(masked.FilterGradient());
    Layer::Fill(masked.input, 9, 9, 1e6);
    Layer::Fill(masked.upstream, 8, 10, 0);
    CHECK_FALSE(masked.FilterGradient());
    for (std::vector<float>* image : {&positive.input, &positive.upstream}) {
      for (float& value : *image) value = std::abs(value);
    }
    CHECK_FALSE(positive.FilterGradient());
  });
}

}  // namespace
}  // namespace tenon::testing
