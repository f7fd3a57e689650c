#include "plugin/compute/gemm_sparse.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>

#include "plugin/compute/testing.h"

namespace tenon::testing {
namespace {

using Floats = std::vector<float>;
using Change = std::function<void(Product&)>;

// Calls the body if the CPU has AVX2.
template <typename Body>
void WithSparseTiles(const Body& body) {
  OnEveryIsa([&](const Workers& workers, Random& random) {
    if (RunningIsa() == "avx2") body(workers, random);
  });
}

bool Skips(const Workers& workers, const Product& p) {
  const gemm::Panels panels(p.b, p.is_like_narrow ? gemm::kShortSlice : kMaxDepth);
  return gemm::MultiplySkippingZeros(workers, p, panels, {0, panels.slices}, /*usual_blocks=*/1);
}

// A's depth is `runs` runs with a NaN after each, as the rows of a convolution's patch lie apart.
struct SparseOperands {
  SparseOperands(Random& random, int64_t m, int64_t runs, int64_t run, int64_t n,
                 float density = 0.3)
      : m(m),
        k(runs * run),
        n(n),
        rows(m, runs * (run + 1)),
        depth{{runs, run + 1}, {run, 1}},
        a(m * runs * (run + 1), kNaN),
        b(random.Floats(k * n)),
        start(random.Floats(m * n)) {
    const Floats values = random.Floats(m * k), chances = random.Floats(m * k);
    for (int64_t i = 0; i < m * k; ++i)
      A(i / k, i % k) = std::abs(chances[i]) < density ? values[i] : 0 * values[i];
  }

  float& A(int64_t i, int64_t p) { return a[rows.Offset(i) + depth.Offset(p)]; }

  Product Into(Floats& c) const {
    c = start;
    return {{a.data(), rows, depth}, Matrix::RowMajor(b.data(), k, n), c.data(), Axis(m, n)};
  }

  // Returns C, after checking that the usual tiles give the same.
  Floats Skipping(const Workers& workers, const Change& change = [](Product&) {}) {
    Floats c, usual, spread(2 * m * k);
    Product product = Into(c), other = Into(usual);
    const Scratch packed = Pack(workers, product.b);
    product.packed_b = other.packed_b = packed.get();
    change(product), change(other);
    REQUIRE(Skips(workers, product));

    // Zeros are not skipped where neither rows nor columns adjoin.
    for (int64_t i = 0; i < m * k; ++i) spread[2 * i] = A(i / k, i % k);
    other.a = {spread.data(), Axis(m, 2 * k), Axis(k, 2)};
    other.packed_b = packed.get();
    other.epilogue.on_finished = nullptr;
    REQUIRE_FALSE(Skips(workers, other));
    Multiply(workers.Serial(), other);
    CHECK(std::equal(c.begin(), c.end(), usual.begin(), [](float x, float y) {
      return std::isnan(x) ? std::isnan(y) : !std::memcmp(&x, &y, sizeof x);
    }));
    return c;
  }

  std::vector<double> Exact() {
    std::vector<double> sums(m * n);
    for (int64_t i = 0; i < m * k; ++i) {
      const double factor = A(i / k, i % k);
      for (int64_t j = 0; j < n; ++j) sums[i / k * n + j] += factor * b[i % k * n + j];
    }
    return sums;
  }

  const int64_t m, k, n;
  const Axis rows, depth;
  Floats a, b, start;
};

TEST_CASE("skipping zeros gives the usual tiles' bits for every width and length of run") {
  WithSparseTiles([](const Workers& workers, Random& random) {
    for (int i = 0; i < 36; ++i) {
      CAPTURE(i);
      SparseOperands x(random, 16 + i % 7, i % 3 ? 1 : 3, 32 + 3 * i, 64 + 5 * i, i % 5 * 0.1);
      CheckSums(x.Skipping(workers), x.Exact(), x.k);
    }
  });
}

TEST_CASE("skipping zeros over several blocks and slices reports each result once") {
  WithSparseTiles([](const Workers& workers, Random& random) {
    for (const auto& [m, runs, run, n] : {std::array<int64_t, 4>{430, 1, 70, 67},
                                          {20, 1, 800, 260},
                                          {17, 23, 33, 200},
                                          {35, 12, 65, 200}}) {
      SparseOperands x(random, m, runs, run, n);
      std::vector<int> reports(m * n);
      std::mutex mutex;
      const float* c = nullptr;
      const FinishedRuns count = [&](const float* data, Runs part) {
        const std::lock_guard lock(mutex);
        for (int64_t i = 0; i < part.rows * part.columns; ++i)
          ++reports[data - c + i / part.columns * part.pitch + i % part.columns];
      };
      const auto report = [&](Product& p) {
        if (!c) c = p.c;
        p.epilogue.on_finished = &count;
      };
      CheckSums(x.Skipping(workers, report), x.Exact(), x.k);
      CHECK(reports == std::vector<int>(m * n, 1));
    }
  });
}

TEST_CASE("skipping zeros of a transposed A, and with a B that is not packed") {
  WithSparseTiles([](const Workers& workers, Random& random) {
    for (int i = 0; i < 12; ++i) {
      CAPTURE(i);
      SparseOperands x(random, i ? 16 + 5 * i : 230, 1, i % 4 ? 40 + 9 * i : 420, 96 + 13 * i, 0.1);
      Floats transposed(x.m * x.k);
      for (int64_t j = 0; j < x.m * x.k; ++j) transposed[j] = x.A(j % x.m, j / x.m);
      const Floats c = x.Skipping(workers, [&](Product& p) {
        if (i % 3 != 1) p.a = Matrix::RowMajor(transposed.data(), x.k, x.m).Transposed();
        if (i % 3 != 2) p.packed_b = nullptr;
      });
      CheckSums(c, x.Exact(), x.k);
    }
  });
}

TEST_CASE("skipping zeros applies each term of the epilogue") {
  WithSparseTiles([](const Workers& workers, Random& random) {
    for (const int64_t run : {150, 400}) {
      SparseOperands x(random, 19, 1, run, 170);
      const Floats by_column = random.Floats(4 * x.n), by_element = random.Floats(2 * x.m * x.n);
      const float *column = by_column.data(), *element = by_element.data();
      x.Skipping(workers, [&](Product& p) {
        p.epilogue = {column,  column + x.n, column + 2 * x.n,   column + 3 * x.n,
                      element, 1.5,          element + x.m * x.n};
      });
      x.Skipping(workers, [](Product& p) { p.accumulate = true; });
      x.Skipping(workers, [](Product& p) { p.is_like_narrow = true; });
      x.Skipping(workers, [&](Product& p) {
        p.epilogue.residual = SumsInOnePass(p.b) ? p.c : x.start.data();
      });
    }
  });
}

TEST_CASE("a zero is not skipped where it meets a weight that is not finite, nor is a NaN") {
  WithSparseTiles([](const Workers& workers, Random& random) {
    SparseOperands x(random, 18, 1, 100, 130);
    for (int64_t i = 0; i < x.m; ++i) x.A(i, 5) = x.A(i, 99) = 0;
    x.b[5 * x.n + 63] = INFINITY, x.b[99 * x.n + 64] = kNaN;
    x.A(3, 70) = x.A(4, 7) = kNaN;
    const Floats c = x.Skipping(workers);
    for (int64_t i = 0; i < x.m * x.n; ++i) {
      const int64_t row = i / x.n, column = i % x.n;
      REQUIRE(std::isnan(c[i]) == (row == 3 || row == 4 || column == 63 || column == 64));
    }
  });
}

TEST_CASE("zeros are skipped only on AVX2, and only if there are many") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    for (const float density : {0.4f, 0.8f}) {
      Floats c;
      const SparseOperands x(random, 20, 1, 64, 64, density);
      Product product = x.Into(c);
      const Scratch packed = Pack(workers, product.b);
      product.packed_b = packed.get();
      const bool skips = RunningIsa() == "avx2" && density < 0.6;
      CHECK(Skips(workers, product) == skips);
      CHECK((c != x.start) == skips);
    }
  });
}

TEST_CASE("skipping zeros does not leave most of many threads idle") {
  WithSparseTiles([](const Workers&, Random& random) {
    const auto tasks_with = [&](float density) {
      CountingMachine machine;
      const Workers workers(machine, 64);
      const SparseOperands operands(random, 49, 1, 1024, 512, density);
      Floats c;
      Product product = operands.Into(c);
      const Scratch packed = Pack(workers.Serial(), product.b);
      product.packed_b = packed.get();
      Multiply(workers, product);
      return machine.most_tasks;
    };
    CHECK(2 * tasks_with(0.4) > tasks_with(1));
  });
}

}  // namespace
}  // namespace tenon::testing
