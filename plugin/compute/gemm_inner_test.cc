#include "plugin/compute/gemm_inner.h"

#include <array>
#include <functional>

#include "plugin/compute/testing.h"

namespace tenon::testing {
namespace {

using Floats = std::vector<float>;

// Calls the body if the CPU has AVX-512, whether or not the inner product is faster on it.
template <typename Body>
void WithInnerProduct(const Body& body) {
  if (SupportedIsas().front() != "avx512") return;
  SelectIsa("avx512");
  gemm::EnableInnerProduct(true);
  TestMachine machine;
  Random random;
  body(Workers(machine, 3), random);
  gemm::EnableInnerProduct(false);
}

struct Operands {
  Operands(Random& random, int64_t m, int64_t k, int64_t n)
      : m(m), k(k), n(n), a(random.Floats(m * k)), b(random.Floats(k * n)) {}

  Product Into(Floats& c) const {
    c.assign(m * n, kNaN);
    return {Matrix::RowMajor(a.data(), m, k), Matrix::RowMajor(b.data(), k, n), c.data(),
            Axis(m, n)};
  }

  Floats ByInnerProduct(const Workers& workers) const {
    Floats c;
    const Product product = Into(c);
    REQUIRE(gemm::MultiplyByInnerProducts(workers, &product, 1));
    return c;
  }

  Floats Directly(const Workers& workers) const {
    Floats c;
    gemm::EnableInnerProduct(false);
    Multiply(workers, Into(c));
    gemm::EnableInnerProduct(true);
    return c;
  }

  std::vector<double> Sums(const std::function<double(double)>& term = [](double x) {
    return x;
  }) const {
    std::vector<double> sums(m * n);
    for (int64_t i = 0; i < m; ++i) {
      for (int64_t p = 0; p < k; ++p) {
        for (int64_t j = 0; j < n; ++j)
          sums[i * n + j] += term(double{a[i * k + p]} * b[p * n + j]);
      }
    }
    return sums;
  }

  // In units of each result's own terms, so that small results count as much as large ones.
  double WorstError(const Floats& c) const {
    const auto exact = Sums(), squares = Sums([](double x) { return x * x; });
    double worst = 0;
    for (size_t i = 0; i < c.size(); ++i) {
      if (c[i] == exact[i]) continue;
      const double error = std::abs(c[i] - exact[i]) / std::sqrt(squares[i]);
      worst = std::isnan(error) ? INFINITY : std::max(worst, error);
    }
    return worst;
  }

  void ChangeA(const std::function<void(float&, int64_t, int64_t)>& change) {
    for (int64_t i = 0; i < m * k; ++i) change(a[i], i / k, i % k);
  }
  void ChangeB(const std::function<void(float&, int64_t, int64_t)>& change) {
    for (int64_t i = 0; i < k * n; ++i) change(b[i], i / n, i % n);
  }

  const int64_t m, k, n;
  Floats a, b;
};

TEST_CASE("inner products of every shape") {
  WithInnerProduct([](const Workers& workers, Random& random) {
    for (int i = 0; i < 50; ++i) {
      const Operands x(random, 48 + i % 17, (i % 5 ? 150 : 760) + i, 193 + i);
      const Floats c = x.ByInnerProduct(workers);
      CheckSums(c, x.Sums(), x.k, 10);
      CHECK(c != x.Directly(workers));
    }
    for (const auto [m, k, n] : {std::array{600, 100, 128}, {48, 3073, 200}}) {
      const Operands x(random, m, k, n);
      CheckSums(x.ByInnerProduct(workers), x.Sums(), k, 10);
    }
  });
}

TEST_CASE("an inner product's result depends on neither B's form, the threads nor other rows") {
  WithInnerProduct([](const Workers& workers, Random& random) {
    for (const int64_t n : {200, 256}) {  // The usual panels are 48 and 64 wide.
      for (const float steps : {0x1p7f, 0x1p10f, 0x1p20f}) {  // The first two fit 16 bits.
        Operands x(random, 110, 500, n);
        x.ChangeB([&](float& b, int64_t, int64_t) { b = std::round(b * steps) / steps; });
        const Floats first = x.ByInnerProduct(workers);
        CHECK(x.ByInnerProduct(workers.Serial()) == first);
        Floats c, transposed(x.b.size());
        for (const auto pack : {PackCompactly, PackScaled}) {
          Product product = x.Into(c);
          const Scratch packed = pack(workers, product.b);
          product.packed_b = ReadPacking(packed.get());
          CHECK(!!product.packed_b.scaled == (pack == PackScaled && steps == 0x1p20f));
          product.b.data = nullptr;
          Multiply(workers, product);
          CHECK(c == first);
        }
        x.ChangeB([&](float& b, int64_t p, int64_t j) { transposed[j * x.k + p] = b; });
        Product product = x.Into(c);
        product.b = Matrix::RowMajor(transposed.data(), n, x.k).Transposed();
        Multiply(workers, product);
        CHECK(c == first);
        x.ChangeA([](float& a, int64_t i, int64_t p) { a = i % 2 ? a : p == i ? kNaN : a * 1e6f; });
        c = x.ByInnerProduct(workers);
        for (int64_t i = 0; i < x.m * n; ++i)
          REQUIRE((i / n % 2 ? c[i] == first[i] : std::isnan(c[i])));
      }
    }
  });
}

TEST_CASE("inner products with an epilogue, with runs in A, and of siblings") {
  WithInnerProduct([](const Workers& workers, Random& random) {
    Operands x(random, 61, 400, 280);
    // Sparse rows and rows of few large terms take ways of their own.
    x.ChangeA([](float& a, int64_t i, int64_t p) {
      if (i % 7 < 2 && p % 90 != i) a *= i % 7 * 1e-4f;
    });
    const Floats bias = random.Floats(x.n), residual = random.Floats(x.m * x.n);
    Floats spread(2 * x.a.size(), kNaN), c, other(x.m * 40, kNaN), reported(x.m * x.n);
    x.ChangeA(
        [&](float& a, int64_t i, int64_t p) { spread[2 * i * x.k + p / 40 * 80 + p % 40] = a; });
    Product products[2] = {x.Into(c)};
    products[0].a = {spread.data(), Axis(x.m, 2 * x.k), {{10, 80}, {40, 1}}};
    products[1] = {
        products[0].a, {x.b.data(), Axis(x.k, x.n), Axis(40, 1)}, other.data(), Axis(x.m, 40)};
    std::copy(residual.begin(), residual.end(), c.begin());
    const FinishedRuns report = [&](const float* data, Runs runs) {
      for (int64_t i = 0; i < runs.rows * runs.columns; ++i) {
        const int64_t at = data - c.data() + i / runs.columns * runs.pitch + i % runs.columns;
        reported[at] += c[at];
      }
    };
    products[0].accumulate = true;
    products[0].epilogue = {bias.data(),     nullptr, bias.data(), nullptr,
                            residual.data(), 6,       nullptr,     &report};
    REQUIRE(gemm::MultiplyByInnerProducts(workers, products, 2));
    std::vector<double> exact = x.Sums(), exact_other;
    for (int64_t i = 0; i < x.m * x.n; ++i) {
      if (i % x.n < 40) exact_other.push_back(exact[i]);
      const double column = bias[i % x.n];
      exact[i] = std::clamp((exact[i] + residual[i] + column) * column + residual[i], 0., 6.);
    }
    CheckSums(c, exact, x.k, 10);
    CheckSums(other, exact_other, x.k, 10);
    CHECK(reported == c);
  });
}

TEST_CASE("an inner product rounds about as a direct sum does, whatever the sizes of the values") {
  using Change = std::function<void(float&, int64_t, int64_t)>;
  const auto keep = [](float&, int64_t, int64_t) {};
  const auto by_row = [](float& x, int64_t i, int64_t) { x *= std::pow(10.f, i % 41 - 30); };
  const auto by_column = [](float& x, int64_t, int64_t j) { x *= std::pow(7.f, j % 9 - 6); };
  // B's first 96 rows and 32 columns stay as they are, or it would be declined whole.
  const std::pair<Change, Change> cases[] = {
      {by_row, by_column},
      {keep, [](float& b, int64_t, int64_t j) { b *= j == 70    ? 1e-30f
                                                     : j == 150 ? 1e30f
                                                                : 1; }},
      // Cross terms of one sign.
      {[](float& a, int64_t, int64_t) { a = 1 + a / 8; }, keep},
      // Large features with small weights.
      {[](float& a, int64_t, int64_t p) { a *= p >= 300 ? 300 : 1; },
       [](float& b, int64_t p, int64_t) { b = p >= 300 ? std::copysign(0.02f, b) : b; }},
      // A few columns have zeros, or tiny weights, just where some rows are not zero.
      {[](float& a, int64_t i, int64_t p) { a *= i % 3 || p >= 344; },
       [](float& b, int64_t p, int64_t j) { b *= p >= 344 && j % 40 == 39 ? j / 100 * 1e-5f : 1; }},
      {keep, [](float& b, int64_t p, int64_t j) { b *= j < 32 || p < j; }},
      {[](float& a, int64_t i, int64_t) { a *= i % 5; },
       [](float& b, int64_t, int64_t j) { b *= j % 5; }},
  };
  WithInnerProduct([&](const Workers& workers, Random& random) {
    for (size_t i = 0; i < std::size(cases); ++i) {
      CAPTURE(i);
      Operands x(random, 64, 384, 192);
      x.ChangeA(cases[i].first);
      x.ChangeB(cases[i].second);
      CHECK(x.WorstError(x.ByInnerProduct(workers)) <= 2 * x.WorstError(x.Directly(workers)));
    }
  });
}

TEST_CASE(
    "an inner product picks rows of B exactly, and has NaNs and infinities where they belong") {
  WithInnerProduct([](const Workers& workers, Random& random) {
    Operands x(random, 64, 300, 192);
    x.ChangeA([](float& a, int64_t i, int64_t p) { a = i % 2 ? a : p == 4 * i; });
    x.a[1 * x.k + 7] = x.b[200 * x.n + 100] = INFINITY;
    x.a[3 * x.k + 299] = x.b[11 * x.n + 191] = kNaN;
    x.a[5 * x.k] = 3e38f;
    const Floats c = x.ByInnerProduct(workers), direct = x.Directly(workers);
    for (int64_t i = 0; i < x.m * x.n; ++i) {
      REQUIRE(std::isnan(c[i]) == std::isnan(direct[i]));
      if (std::isnan(c[i])) continue;
      REQUIRE(std::isfinite(c[i]) == std::isfinite(direct[i]));
      if (i / x.n % 2 == 0 || std::isinf(c[i])) REQUIRE(c[i] == direct[i]);
    }
  });
}

TEST_CASE("a row with one term is rounded once") {
  WithInnerProduct([](const Workers& workers, Random& random) {
    Operands x(random, 64, 300, 192);
    x.ChangeA([](float& a, int64_t i, int64_t p) { a = p == i % 48 ? 1.7f + a : 0; });
    x.ChangeB([](float& b, int64_t, int64_t) { b += std::copysign(0.7f, b); });
    const std::vector<double> exact = x.Sums();
    CHECK(x.ByInnerProduct(workers) == Floats(exact.begin(), exact.end()));
  });
}

TEST_CASE("sums of integers that a float holds are exact") {
  WithInnerProduct([](const Workers& workers, Random& random) {
    for (const auto& [a_bits, b_bits] : {std::pair{1, 14}, {14, 1}, {4, 11}, {7, 8}}) {
      Operands x(random, 64, 384, 192);
      x.ChangeA([bits = a_bits](float& a, int64_t, int64_t) {
        a = std::floor(std::ldexp(std::abs(a), bits));
      });
      // Every third column alone has integers.
      x.ChangeB([bits = b_bits](float& b, int64_t, int64_t j) {
        if (j % 3 == 0) b = std::ceil(std::ldexp(std::abs(b), bits));
      });
      const Floats c = x.ByInnerProduct(workers);
      const std::vector<double> exact = x.Sums();
      for (size_t i = 0; i < c.size(); i += 3) REQUIRE(c[i] == exact[i]);
    }
  });
}

TEST_CASE("pruned weights, and a matrix times its transpose, are multiplied directly") {
  WithInnerProduct([](const Workers& workers, Random& random) {
    Operands x(random, 192, 300, 192);
    Floats c;
    Product product = x.Into(c);
    product.b = product.a.Transposed();
    CHECK(!gemm::MultiplyByInnerProducts(workers, &product, 1));
    product.a = Matrix::RowMajor(&x.a[100 * x.k], 64, x.k);
    CHECK(!gemm::MultiplyByInnerProducts(workers, &product, 1));
    x.ChangeB([](float& b, int64_t, int64_t) { b *= std::abs(b) > 0.5f; });
    product = x.Into(c);
    CHECK(!gemm::MultiplyByInnerProducts(workers, &product, 1));
    CHECK(ReadPacking(PackScaled(workers, product.b).get()).panels);
  });
}

TEST_CASE("a series of scaled matrices takes any number of rows") {
  WithInnerProduct([](const Workers& workers, Random& random) {
    for (const int64_t m : {1, 41, 42, 49}) {
      const Operands x(random, m, 130, 144);
      Floats c;
      Product product = x.Into(c);
      const Scratch scaled = workers.Allocate(ScaledSize(product.b));
      ScaleInto(workers, product.b, scaled.get());
      product.b.data = nullptr;
      product.packed_b.scaled = scaled.get();
      MultiplySeries(workers, product, {1});
      CheckSums(c, x.Sums(), x.k, 10);
    }
  });
}

}  // namespace
}  // namespace tenon::testing
