#include "plugin/compute/convolution.h"

#include "plugin/compute/depthwise.h"
#include "plugin/compute/depthwise_lines.h"
#include "plugin/compute/depthwise_wide.h"
#include "plugin/compute/few_channels.h"
#include "plugin/compute/pool.h"
#include "plugin/compute/sparse_gradients.h"
#include "plugin/compute/testing.h"
#include "plugin/compute/winograd.h"

namespace tenon::testing {
namespace {

Window RandomWindow(Random& random, int64_t channels, int64_t most_dilation) {
  const auto extent = [&] {
    Extent e{0, random.Between(1, 7), random.Between(1, 3), random.Between(1, 3),
             random.Between(1, most_dilation)};
    e.before = random.Between(0, (e.taps - 1) / 2);
    e.input = e.span() - 2 * e.before + random.Between(0, e.stride - 1);
    return e;
  };
  return {random.Between(1, 2), extent(), extent(), channels};
}

// With any padding up to whole windows of it, and perhaps inputs that no output sees.
Window ThreeByThree(Random& random, int64_t channels, int64_t stride) {
  const auto extent = [&] {
    Extent e{0, random.Between(1, 9), 3, stride, 1, random.Between(0, 3)};
    e.input = std::max<int64_t>(1, e.span() - e.before + random.Between(-3, stride - 1));
    return e;
  };
  return {random.Between(1, 3), extent(), extent(), channels};
}

// With one to three tiles to a row, and a column of padding on neither side, on one or on both.
Window WholeLines(Random& random, int64_t stride) {
  Window w = ThreeByThree(random, depthwise_lines::kLine * random.Between(2, 3), stride);
  w.x.output = random.Between(1, 14), w.x.before = random.Between(0, 1);
  w.x.input = w.x.span() - w.x.before - random.Between(0, 1);
  REQUIRE(depthwise_lines::Suits(w) == (GemmTiles::Get().lanes == 8));
  return w;
}

// For each number of taps that goes at a time, with rows of one, two and three tiles.
Window LargeFilter(Random& random, int64_t channels) {
  const auto extent = [&](int64_t output, int64_t taps) {
    Extent e{0, output, taps, random.Between(1, 2), 1, random.Between(0, taps)};
    e.input = std::max<int64_t>(1, e.span() - e.before + random.Between(-taps, e.stride - 1));
    return e;
  };
  constexpr int64_t kTaps[] = {5, 7, 9, 10};
  const Window w{random.Between(1, 2), extent(random.Between(1, 4), random.Between(1, 5)),
                 extent(random.Between(5, 18), kTaps[random.Between(0, 3)]), channels};
  REQUIRE(depthwise_wide::TapsAtOnce(w));
  return w;
}

// Calls `visit(output pixel, tap, input pixel)` wherever a tap sees an input.
template <typename Visit>
void ForEachTap(const Window& w, const Visit& visit) {
  for (int64_t out = 0; out < w.batch * w.output_pixels(); ++out) {
    for (int64_t tap = 0; tap < w.taps(); ++tap) {
      int64_t in = 0, step = 1, outputs = out, taps = tap;
      bool is_inside = true;
      for (const Extent& e : {w.x, w.y, w.z}) {
        const int64_t at = outputs % e.output * e.stride + taps % e.taps * e.dilation - e.before;
        is_inside &= at >= 0 && at < e.input;
        in += at * step;
        step *= e.input, outputs /= e.output, taps /= e.taps;
      }
      if (is_inside) visit(out, tap, outputs * step + in);
    }
  }
}

// Random operands, with the exact output and gradients.
struct Example {
  Example(Random& random, const Window& w, int64_t features, bool depthwise, float density = 1)
      : input(random.Floats(w.batch * w.input_pixels() * w.channels)),
        filter(random.Floats(w.taps() * w.channels * (depthwise ? 1 : features / w.groups))),
        upstream(random.Floats(w.batch * w.output_pixels() * features)),
        output(upstream.size()),
        input_gradient(input.size()),
        filter_gradient(filter.size()) {
    for (float& value : upstream) value = std::abs(value) < 1 - density ? 0 : value;
    ForEachTap(w, [&](int64_t out, int64_t tap, int64_t in) {
      const int64_t groups = depthwise ? w.channels : w.groups;
      const int64_t channels = w.channels / groups, share = features / groups;
      for (int64_t c = 0; c < w.channels; ++c) {
        for (int64_t f = c / channels * share; f < (c / channels + 1) * share; ++f) {
          const int64_t i = in * w.channels + c, o = out * features + f;
          const int64_t k = (tap * channels + c % channels) * features + f;
          output[o] += double{input[i]} * filter[k];
          input_gradient[i] += double{upstream[o]} * filter[k];
          filter_gradient[k] += double{input[i]} * upstream[o];
        }
      }
    });
  }

  std::vector<float> input, filter, upstream;
  std::vector<double> output, input_gradient, filter_gradient;
};

// With a bias, a ReLU, and the example's input as the residual.
void CheckTransposedEpilogue(const Workers& workers, const Window& w, const InputGradient& gradient,
                             const Example& e, const std::vector<float>& sums) {
  const float* const bias = &e.input[e.input.size() - w.channels];
  Epilogue epilogue{bias};
  epilogue.residual = e.input.data(), epilogue.high = Epilogue::kInfinity;
  std::vector<float> actual(sums.size(), kNaN), expected(sums.size());
  gradient.Run(workers, e.filter.data(), nullptr, e.upstream.data(), epilogue, actual.data());
  for (size_t i = 0; i < sums.size(); ++i)
    expected[i] = std::max(0.f, sums[i] + bias[i % w.channels] + e.input[i]);
  CheckSums(actual, {expected.begin(), expected.end()}, w.taps(), 40);
}

void CheckConvolution(const Workers& workers, const Window& w, int64_t n, const Example& e,
                      double gradient_units = 10) {
  std::vector<float> y(e.output.size(), kNaN), dx(e.input.size(), kNaN), dw(e.filter.size(), kNaN);
  Convolve(workers, w, e.input.data(), FilterMatrix(w, e.filter.data(), n), nullptr, {}, y.data());
  const InputGradient gradient(w, n);
  gradient.Run(workers, e.filter.data(), nullptr, e.upstream.data(), {}, dx.data());
  if (gradient.packed_floats()) {
    std::vector<float> again(dx.size(), NAN);
    gradient.Run(workers, e.filter.data(), gradient.Pack(workers, e.filter.data()).get(),
                 e.upstream.data(), {}, again.data());
    CHECK(again == dx);
  }
  if (!HasIdlePhase(w)) CheckTransposedEpilogue(workers, w, gradient, e, dx);
  ConvolutionFilterGradient(workers, w, e.input.data(), e.upstream.data(), n, dw.data());
  CheckSums(y, e.output, w.taps() * w.channels, 10);
  CheckSums(dx, e.input_gradient, w.taps() * n, gradient_units);
  CheckSums(dw, e.filter_gradient, w.batch * w.output_pixels(), gradient_units);
}

TEST_CASE("convolutions and their gradients, with strides and dilations") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    for (int i = 0; i < 40; ++i) {
      CAPTURE(i);
      const Window w = RandomWindow(random, random.Between(1, 18), 3);
      const int64_t features = random.Between(1, 20);
      CheckConvolution(workers, w, features, Example(random, w, features, false));
    }
  });
}

TEST_CASE("gradients from a gradient that is mostly zeros") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    for (int i = 0; i < 14; ++i) {
      CAPTURE(i);
      Window w = i % 2 ? ThreeByThree(random, 16 * (1 + i % 3), 1 + i % 4 / 2)
                       : RandomWindow(random, 32, 1);
      w.batch = 1 + i % 7, w.y.dilation += i % 3 == 0;
      if (i == 0)
        w = {4, {33, 33, 3, 1, 1, 1}, {34, 32, 3, 1, 1, 0}, 16};  // Of several bands and sets.
      const int64_t n = 32 + 3 * i;
      const Example e(random, w, n, false, 0.2);
      const Matrix weights = FilterMatrix(w, e.filter.data(), n).Transposed();
      const Scratch packed = i % 2 ? Pack(workers, weights) : NoScratch();
      const Workers own = i % 4 ? workers : workers.Serial();
      std::vector<float> dx(e.input.size(), kNaN), dw(e.filter.size(), kNaN);
      SparseInputGradient(own, w, weights, packed.get(), e.upstream.data(), dx.data());
      SparseFilterGradient(own, w, e.input.data(), e.upstream.data(), n, dw.data());
      CheckSums(dx, e.input_gradient, w.taps() * n);
      CheckSums(dw, e.filter_gradient, w.batch * w.output_pixels());
    }
  });
}

TEST_CASE("convolutions of volumes, and in groups") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    for (int i = 0; i < 16; ++i) {
      CAPTURE(i);
      const int64_t groups = 1 + i / 2, features = groups * random.Between(1, 5);
      Window w = RandomWindow(random, groups * random.Between(1, 4), 2);
      w.groups = groups;
      if (i % 2) w.z = RandomWindow(random, 1, 2).y;
      CheckConvolution(workers, w, features, Example(random, w, features, false));
    }
  });
}

TEST_CASE("convolutions from and into few channels") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    for (int i = 0; i < 24; ++i) {
      CAPTURE(i);
      const bool is_mirrored = i % 2;
      const int64_t few = random.Between(1, 4), many = random.Between(16, 19);
      const auto extent = [&](int64_t output, int64_t taps) {
        Extent e{0, output, taps, is_mirrored ? 1 : random.Between(1, 2), random.Between(1, 2)};
        e.before = random.Between(0, taps - 1);
        e.input = std::max<int64_t>(1, e.span() - e.before - random.Between(0, taps - 1));
        return e;
      };
      // One tall image is cut into parts, and a wide one into runs.
      Window w{i % 3 ? 2 : 1, extent(i % 3 ? 4 : 60, random.Between(1, 3)),
               extent(i % 3 == 1 ? 70 : 5, random.Between(2, 4)), is_mirrored ? many : few};
      if (i % 3 == 2) w.z = extent(4, random.Between(1, 3));
      const int64_t features = is_mirrored ? few : many;
      const std::optional<Window> summed = is_mirrored ? MirrorOfFewFeatures(w, features) : w;
      REQUIRE((summed && SuitsPatchSums(*summed, many) && HasPatchSumsFor(*summed, 3)));
      CheckConvolution(workers, w, features, Example(random, w, features, false));
    }
  });
}

TEST_CASE("Winograd, on volumes") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    // With a stride and a dilation along the depth, and with more planes than are stacked at once.
    for (const Extent& z : {Extent{5, 2, 2, 2, 3, 1}, Extent{9, 9, 3, 1, 1, 1}}) {
      const Window w{2, {14, 14, 3, 1, 1, 1}, {18, 16, 3, 1, 1, 0}, 19, z};
      const int64_t features = 33;
      const Example e(random, w, features, false);
      const auto winograd = Winograd::IfFaster(w, features, Winograd::Use::kInference);
      REQUIRE(winograd);
      const Matrix filter = FilterMatrix(w, e.filter.data(), features);
      const Workers one = workers.Serial();
      std::vector<float> y(e.output.size(), kNaN), dw(e.filter.size(), kNaN);
      REQUIRE(winograd->Convolve(one, e.input.data(), filter, winograd->Prepare(one, filter).get(),
                                 {}, y.data()));
      REQUIRE(winograd->FilterGradient(one, e.input.data(), e.upstream.data(), dw.data()));
      CheckSums(y, e.output, w.taps() * w.channels, 40);
      CheckSums(dw, e.filter_gradient, w.batch * w.output_pixels(), 40);
    }
  });
}

TEST_CASE("Winograd, on strides that divide the filter") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    // The taps and strides down and along. The last is a volume, and has a stride of 2 in depth.
    constexpr int64_t kCases[][4] = {{4, 2, 4, 2}, {6, 3, 3, 1},  {3, 1, 4, 2}, {1, 1, 14, 2},
                                     {6, 2, 6, 2}, {2, 2, 10, 2}, {4, 2, 6, 2}};
    for (const auto& sizes : kCases) {
      CAPTURE(&sizes - kCases);
      const auto extent = [&](int64_t output, int64_t taps, int64_t stride) {
        Extent e{0, output, taps, stride, 1, random.Between(0, taps - 1)};
        e.input = std::max<int64_t>(1, e.span() - e.before + random.Between(-taps, stride - 1));
        return e;
      };
      Window w{2, extent(4, sizes[0], sizes[1]), extent(6, sizes[2], sizes[3]), 19};
      if (&sizes == std::end(kCases) - 1) w.z = {3, 2, 2, 2, 1, 1}, w.batch = 1;
      // The choice is made for a large batch, as it is for one that runs in slices.
      const int64_t features = 163;
      const auto chosen =
          Winograd::IfFaster({1000, w.y, w.x, w.channels, w.z}, features, Winograd::Use::kGradient);
      REQUIRE(chosen);
      const Winograd winograd = chosen->WithBatch(w.batch);
      const Example e(random, w, features, false);
      const Matrix filter = FilterMatrix(w, e.filter.data(), features);
      std::vector<float> y(e.output.size(), kNaN), dw(e.filter.size(), kNaN);
      REQUIRE(winograd.Convolve(workers, e.input.data(), filter,
                                winograd.Prepare(workers, filter).get(), {}, y.data()));
      REQUIRE(winograd.FilterGradient(workers, e.input.data(), e.upstream.data(), dw.data()));
      CheckSums(y, e.output, w.taps() * w.channels, 40);
      CheckSums(dw, e.filter_gradient, w.batch * w.output_pixels(), 40);
    }
  });
}

TEST_CASE("a transposed convolution finds a weight that is not finite, packed or not") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    const Window w{1, {8, 4, 3, 2, 1, 0}, {8, 4, 3, 2, 1, 0}, 90};
    const InputGradient gradient(w, 90);
    std::vector<float> filter = random.Floats(9 * 90 * 90);
    for (const float last : {1.f, kNaN, -INFINITY}) {
      filter.back() = last;
      const Scratch packed = gradient.Pack(workers, filter.data());
      CHECK(gradient.IsFinite(workers, filter.data(), nullptr) == (last == 1));
      CHECK(gradient.IsFinite(workers, nullptr, packed.get()) == (last == 1));
    }
  });
}

TEST_CASE("Winograd, on the phases of a transposed convolution") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    for (const int64_t taps : {3, 4, 5, 6}) {
      CAPTURE(taps);
      const Window w{1, {8, 4, taps, 2, 1, taps / 2}, {19, 8, taps, 2, 1, 0}, 67};
      const int64_t features = 65;
      const auto gradient =
          InputGradient({1000, w.y, w.x, w.channels}, features, true).WithBatch(1);
      const auto& parts = gradient.parts();
      const auto is_direct = [](const InputGradient::Part& part) { return !part.winograd; };
      // Three phases of a 3 by 3 filter have one or two taps, which is too few.
      REQUIRE(std::count_if(parts.begin(), parts.end(), is_direct) == (taps == 3 ? 3 : 0));
      Example e(random, w, features, false);
      const auto run = [&](bool is_packed) {
        const Scratch packed = is_packed ? gradient.Pack(workers, e.filter.data()) : NoScratch();
        std::vector<float> dx(e.input.size(), kNaN);
        gradient.Run(workers, e.filter.data(), packed.get(), e.upstream.data(), {}, dx.data());
        return dx;
      };
      CheckSums(run(true), e.input_gradient, w.taps() * features, 40);
      CHECK(run(false) == run(true));
      CheckTransposedEpilogue(workers, w, gradient, e, run(true));
      // A zero in the filter sends its phase the direct way.
      ForEachTap(w, [&](int64_t out, int64_t tap, int64_t in) {
        if (!tap)
          e.input_gradient[in * w.channels] -= double{e.upstream[out * features]} * e.filter[0];
      });
      e.filter[0] = 0;
      CheckSums(run(true), e.input_gradient, w.taps() * features, 40);
    }
  });
}

TEST_CASE("Winograd, with both tile sizes") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    const Window w{2, {19, 19, 3, 1, 1, 1}, {22, 20, 3, 1, 1, 0}, 41};
    const int64_t features = 50;
    Example e(random, w, features, false);
    CheckConvolution(workers, w, features, e, 40);  // Gradients get tiles of 4.
    for (const bool steady : {false, true}) {
      const auto winograd = Winograd::IfFaster(
          w, features, steady ? Winograd::Use::kInference : Winograd::Use::kTraining);
      REQUIRE((winograd && winograd->tile_size() == (steady ? 4 : 2)));
      const Matrix filter = FilterMatrix(w, e.filter.data(), features);
      const Scratch prepared = winograd->Prepare(workers, filter);
      std::vector<float> y(e.output.size(), kNaN), spoiled = e.input;
      CHECK(winograd->Convolve(workers, e.input.data(), filter, prepared.get(), {}, y.data()));
      CheckSums(y, e.output, w.taps() * w.channels, steady ? 40 : 10);
      spoiled.back() = INFINITY;
      CHECK_FALSE(
          winograd->Convolve(workers, spoiled.data(), filter, prepared.get(), {}, y.data()));
    }
  });
}

TEST_CASE("Winograd, with filters of 5 by 5 and of one row or column") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    for (const int taps : {55, 13, 31, 15, 51, 17, 71}) {
      CAPTURE(taps);
      const auto extent = [&](int64_t count) {
        Extent e{0, count == 1 ? 3 : taps == 55 ? 11 : 45, count, 1,
                 1, random.Between(0, count - 1)};
        e.input = e.span() - e.before - random.Between(0, count - 1);
        return e;
      };
      const bool is_short = taps == 13 || taps == 31;
      const int64_t c = is_short ? 91 : 41, features = c + 9;
      const Window w{2, extent(taps / 10), extent(taps % 10), c};
      const Example e(random, w, features, false);
      const auto winograd = Winograd::IfFaster(w, features, Winograd::Use::kInference);
      REQUIRE(winograd);
      CHECK(
          Winograd::IfFaster({1000, w.y, w.x, c}, features, Winograd::Use::kTraining).has_value() ==
          is_short);
      const Matrix filter = FilterMatrix(w, e.filter.data(), features);
      // With more threads than points, the points' products are shared out too.
      TestMachine machine;
      const Workers team = taps % 10 == 1 ? Workers(machine, 17) : workers;
      std::vector<float> y(e.output.size(), kNaN), dw(e.filter.size(), kNaN);
      REQUIRE(winograd->Convolve(team, e.input.data(), filter,
                                 winograd->Prepare(team, filter).get(), {}, y.data()));
      REQUIRE(winograd->FilterGradient(team, e.input.data(), e.upstream.data(), dw.data()));
      CheckSums(y, e.output, w.taps() * c, 40);
      CheckSums(dw, e.filter_gradient, w.batch * w.output_pixels(), 40);
    }
  });
}

TEST_CASE("depthwise convolutions and their gradients") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    for (int i = 1; i < 150; ++i) {
      CAPTURE(i);
      const Window w = i < 40    ? RandomWindow(random, i, 1 + i % 3)
                       : i < 80  ? ThreeByThree(random, i - 39, 1 + i % 2)
                       : i < 110 ? LargeFilter(random, i - 79)
                                 : WholeLines(random, 1 + i % 2);
      const Example e(random, w, w.channels, true);
      std::vector<float> y(e.output.size(), kNaN), dx(e.input.size(), kNaN),
          dw(e.filter.size(), kNaN);
      Depthwise(workers, w, e.input.data(), e.filter.data(), {}, y.data());
      DepthwiseInputGradient(workers, w, e.filter.data(), e.upstream.data(), dx.data());
      DepthwiseFilterGradient(workers, w, e.input.data(), e.upstream.data(), dw.data());
      CheckSums(y, e.output, w.taps());
      CheckSums(dx, e.input_gradient, w.taps());
      CheckSums(dw, e.filter_gradient, w.batch * w.output_pixels());
    }
  });
}

TEST_CASE("a depthwise convolution applies each set of terms as the separate ops would") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    for (int terms = 1; terms < 64; ++terms) {
      CAPTURE(terms);
      const int64_t odd = 4 * kMaxLanes + 3, kind = terms % 7;
      const Window w = kind < 2   ? ThreeByThree(random, odd, 1 + kind)
                       : kind < 4 ? LargeFilter(random, odd)
                       : kind < 6 ? WholeLines(random, kind - 3)
                                  : RandomWindow(random, odd, 1);
      const int64_t c = w.channels;
      const Example e(random, w, c, true);
      const auto term = [&](int bit) { return terms >> bit & 1 ? &e.upstream[0] : nullptr; };
      const Epilogue epilogue{term(0), term(1), term(2), term(3), term(4), term(5) ? 0.5f : 0};
      std::vector<float> fused(e.output.size(), kNaN), apart = fused;
      Depthwise(workers, w, e.input.data(), e.filter.data(), epilogue, fused.data());
      Depthwise(workers, w, e.input.data(), e.filter.data(), {}, apart.data());
      for (size_t at = 0; at < apart.size(); at += c) epilogue.At(at, 0).ApplyToRow(c, &apart[at]);
      CHECK(fused == apart);
    }
  });
}

TEST_CASE("pools and their gradients") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    for (const int64_t c : {1, 4, 7, 10, 13, 16, 19, 22, 25, 28, 31, 32, 34}) {
      const Window halves{2, {6, 3, 2, 2, 1, 0}, {7, 4, 2, 2, 1, 0}, c};
      const Window overlapping{2, {7, 4, 3, 2, 1, 1}, {9, 9, 3, 1, 1, 1}, c};
      const Window w = c % 4 == 0 ? (c % 32 ? halves : overlapping) : RandomWindow(random, c, 1);
      const Example e(random, w, c, true);
      std::vector<double> largest(e.output.size(), -2), mean(largest.size()), count(largest.size());
      std::vector<double> to_largest(e.input.size()), to_all(e.input.size());
      const auto each = [&](const auto& visit) {
        ForEachTap(w, [&](int64_t out, int64_t, int64_t in) {
          for (int64_t j = 0; j < c; ++j) visit(out * c + j, in * c + j);
        });
      };
      each([&](int64_t o, int64_t i) {
        ++count[o], largest[o] = std::max<double>(largest[o], e.input[i]);
      });
      each([&](int64_t o, int64_t i) {
        mean[o] += e.input[i] / count[o];
        to_all[i] += e.upstream[o] / count[o];
        if (e.input[i] == largest[o]) to_largest[i] += e.upstream[o];
      });
      std::vector<float> y(largest.size(), kNaN), dx(e.input.size(), kNaN);
      CHECK(MaxPool(workers, w, e.input.data(), y.data()));
      CheckSums(y, largest, 0, 0);
      AveragePool(workers, w, e.input.data(), y.data());
      CheckSums(y, mean, 1);
      MaxPoolGradient(workers, w, e.input.data(), e.upstream.data(), dx.data());
      CheckSums(dx, to_largest, w.taps());
      std::vector<float> routed(dx.size(), kNaN);
      FindWinners(workers, w, e.input.data(), y.data());
      RouteToWinners(workers, w, y.data(), e.upstream.data(), routed.data());
      CHECK(routed == dx);
      for (size_t i = 0; i < y.size(); ++i) CHECK((y[i] > 0) == (largest[i] > 0));
      AveragePoolGradient(workers, w, e.upstream.data(), dx.data());
      CheckSums(dx, to_all, w.taps());
    }
  });
}

}  // namespace
}  // namespace tenon::testing
