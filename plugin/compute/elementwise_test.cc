#include "plugin/compute/elementwise.h"

#include "plugin/compute/philox.h"
#include "plugin/compute/rearrange.h"
#include "plugin/compute/softmax.h"
#include "plugin/compute/testing.h"
#include "plugin/compute/tile_functions.h"

namespace tenon::testing {
namespace {

TEST_CASE("elementary functions are within four units in the last place") {
  const std::pair<const char*, double (*)(double)> functions[] = {
      {"Cos", std::cos},
      {"Erf", std::erf},
      {"Expm1", std::expm1},
      {"Floor", std::floor},
      {"Log", std::log},
      {"Log1p", std::log1p},
      {"Round", std::nearbyint},
      {"Sin", std::sin},
      {"Softplus", [](double x) { return x > 100 ? x : std::log1p(std::exp(x)); }},
      {"Erfc", std::erfc},
      {"Exp", std::exp},
      {"Tanh", std::tanh},
      {"Relu6", [](double x) { return std::isnan(x) ? x : std::clamp(x, 0.0, 6.0); }},
      {"Rsqrt", [](double x) { return 1 / std::sqrt(x); }},
      {"Sigmoid", [](double x) { return 1 / (1 + std::exp(-x)); }}};
  OnEveryIsa([&](const Workers&, Random& random) {
    std::vector<float> x = random.Floats(3001), y(x.size() + 11);
    for (size_t i = 0; i < x.size(); ++i) x[i] *= i % 3 == 0 ? 80 : i % 3 == 1 ? 4 : 1e-3f;
    x.insert(x.end(), {0, 1e-30f, 200, -200, -1, 2.5f, 3e4f, 1e30f, INFINITY, -INFINITY, kNaN});
    for (const auto& function : functions) {
      CAPTURE(std::string(function.first));
      Elementwise::Find(function.first)
          ->function(x.data(), nullptr, nullptr, 0, x.size(), y.data());
      int wrong = 0;
      for (size_t i = 0; i < x.size(); ++i) {
        const double exact = function.second(x[i]);
        const bool close = y[i] == static_cast<float>(exact) ||
                           std::abs(y[i] - exact) <= 0x1p-21 * std::abs(exact) + 2e-38;
        wrong += std::isnan(exact) ? !std::isnan(y[i]) : !close;
      }
      CHECK(wrong == 0);
    }
  });
}

TEST_CASE("a link gives what its function does, whichever argument is in the registers") {
  OnEveryIsa([](const Workers&, Random& random) {
    constexpr int kCount = 12 * kMaxLanes + 5;  // Every width of a chain, and a partial vector.
    std::vector<float> x[] = {random.Floats(kCount), random.Floats(kCount), random.Floats(kCount)};
    x[0][3] = x[1][4] = kNaN;
    x[0][7] = x[1][8] = 0;
    std::vector<float> expected(kCount), actual(kCount);
    const void* const arrays[] = {x[0].data(), x[1].data(), x[2].data(), actual.data()};
    const auto is_same = [](float a, float b) { return a == b || (a != a && b != b); };
    int chained = 0;
    for (const std::string_view name : Elementwise::Names()) {
      CAPTURE(std::string(name));
      const Elementwise& row = *Elementwise::Find(name);
      row.function(arrays[0], arrays[1], arrays[2], 0, kCount, expected.data());
      for (int place = 0; place < row.arity && row.code >= 0; ++place, ++chained) {
        const Link links[] = {{Link::kLoad, {{place}}},
                              {row.code + place, {{place == 0 ? 1 : 0}, {place == 2 ? 1 : 2}}},
                              {Link::kLastStore, {{3}}}};
        GetChainFunction()(links, arrays, kCount);
        CHECK(std::equal(actual.begin(), actual.end(), expected.begin(), is_same));
      }
    }
    CHECK(chained > 50);
  });
}

TEST_CASE("powers are the C library's, to the last place") {
  OnEveryIsa([](const Workers&, Random& random) {
    std::vector<float> numbers = {0,    -0.f,  1,      -1,   2,     -2,       3,         -3,
                                  0.5f, -0.5f, 0.999f, 1e4f, -1e9f, INFINITY, -INFINITY, kNaN};
    for (const float number : random.Floats(40)) numbers.push_back(20 * number);
    std::vector<float> x, y;
    for (const float base : numbers) {
      x.insert(x.end(), numbers.size(), base);
      y.insert(y.end(), numbers.begin(), numbers.end());
    }
    std::vector<float> z(x.size());
    Elementwise::Find("Pow")->function(x.data(), y.data(), nullptr, 0, x.size(), z.data());
    int wrong = 0;
    for (size_t i = 0; i < x.size(); ++i) {
      const float exact = std::pow(double{x[i]}, double{y[i]});
      const bool close =
          z[i] == exact || std::abs(z[i] - exact) <= 0x1p-23 * std::abs(exact) + 2e-45;
      wrong += std::isnan(exact) ? !std::isnan(z[i])
                                 : !close || std::signbit(z[i]) != std::signbit(exact);
    }
    CHECK(wrong == 0);
  });
}

TEST_CASE("Philox gives its published answer, and steps its counter once for each group") {
  OnEveryIsa([](const Workers& workers, Random&) {
    std::vector<float> stream(203, kNaN), group(4);
    RandomUniform(workers, {}, stream.size(), stream.data());
    const uint32_t of_zeros[] = {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8};
    for (int i = 0; i < 4; ++i) CHECK(stream[i] == (of_zeros[i] & 0x7fffff) * 0x1p-23f);
    for (uint32_t i = 0; i < stream.size(); ++i) {
      RandomUniform(workers, {{}, i / 4}, 4, group.data());
      CHECK(stream[i] == group[i % 4]);
    }
  });
}

TEST_CASE("sums, softmax and transposes of every width") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    for (int64_t columns = 1; columns < 600; columns += 1 + columns / 8) {
      const int64_t rows = columns % 4 == 3 ? 3 : random.Between(1, 37);  // As an image's planes.
      const std::vector<float> x = random.Floats(rows * columns);
      std::vector<double> down(columns), across(rows), exponentials(rows), softmax,
          transposed(x.size());
      for (int64_t i = 0; i < rows * columns; ++i) {
        down[i % columns] += x[i], across[i / columns] += x[i],
            exponentials[i / columns] += std::exp(double{x[i]});
        transposed[i % columns * rows + i / columns] = x[i];
      }
      for (int64_t i = 0; i < rows * columns; ++i)
        softmax.push_back(std::exp(double{x[i]}) / exponentials[i / columns]);

      std::vector<double> by_column(columns), by_row(rows);
      TileFunctions::Get().sum_down(x.data(), rows, columns, by_column.data());
      TileFunctions::Get().sum_across(x.data(), rows, columns, by_row.data(), 1);
      CheckSums({by_column.begin(), by_column.end()}, down, rows);
      CheckSums({by_row.begin(), by_row.end()}, across, columns);
      std::vector<float> y(x.size(), kNaN);
      Softmax(workers, x.data(), rows, columns, y.data());
      CheckSums(y, softmax, 0, 8.0 / columns);
      CopyMatrix(workers, Matrix::RowMajor(x.data(), rows, columns).Transposed(), y.data(),
                 Axis(columns, rows));
      CheckSums(y, transposed, 0, 0);
    }
  });
}

TEST_CASE("a transpose of several blocks, in the source's order and in the result's") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    constexpr int64_t kRows = 71, kColumns = 93;
    const std::vector<float> x = random.Floats(kRows * kColumns);
    for (const int64_t pitch : {95, 256}) {
      std::vector<float> y(kRows * pitch, 7), expected = y;
      for (int64_t i = 0; i < kRows * kColumns; ++i) expected[i % kRows * pitch + i / kRows] = x[i];
      CopyMatrix(workers, Matrix::RowMajor(x.data(), kColumns, kRows).Transposed(), y.data(),
                 Axis(kRows, pitch));
      CHECK(y == expected);
    }
  });
}

}  // namespace
}  // namespace tenon::testing
