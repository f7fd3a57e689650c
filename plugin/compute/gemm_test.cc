#include "plugin/compute/gemm.h"

#include "plugin/compute/gemv.h"
#include "plugin/compute/testing.h"

namespace tenon::testing {
namespace {

void CheckProduct(const Workers& workers, Random& random, int64_t m, int64_t k, int64_t n,
                  int options) {
  CAPTURE(m);
  CAPTURE(k);
  CAPTURE(n);
  CAPTURE(options);
  const auto a = random.Floats(m * k), b = random.Floats(k * n), columns = random.Floats(n),
             residual = random.Floats(m * n);
  const auto view = [](const std::vector<float>& data, int64_t rows, int64_t columns,
                       bool transposed) {
    return transposed ? Matrix::RowMajor(data.data(), columns, rows).Transposed()
                      : Matrix::RowMajor(data.data(), rows, columns);
  };
  std::vector<float> c(m * n, kNaN);
  Product product{view(a, m, k, options & 1), view(b, k, n, options & 2), c.data(), Axis(m, n)};
  const Scratch packed = options & 4 ? Pack(workers, product.b) : NoScratch();
  product.packed_b = packed.get();
  if (options & 8)
    product.epilogue = {columns.data(), columns.data(),  columns.data(),
                        columns.data(), residual.data(), 1,
                        residual.data()};
  if (n == 1 && !packed) {
    REQUIRE(SuitsColumn(product.a, product.b, product.c_rows));
    MultiplyByColumn(workers, product, {});
  } else if (options & 16) {
    REQUIRE(SuitsDots(product));
    MultiplyByDots(workers, product);
  } else {
    Multiply(workers, product);
  }

  std::vector<double> exact(m * n);
  for (int64_t i = 0; i < m; ++i) {
    for (int64_t j = 0; j < n; ++j) {
      double sum = 0;
      for (int64_t p = 0; p < k; ++p)
        sum +=
            double{a[options & 1 ? p * m + i : i * k + p]} * b[options & 2 ? j * k + p : p * n + j];
      const double finished =
          (sum + residual[i * n + j]) * columns[j] + columns[j] + residual[i * n + j];
      exact[i * n + j] = options & 8 ? std::clamp(finished, 0.0, 1.0) : sum;
    }
  }
  CheckSums(c, exact, k, 10);
}

TEST_CASE("products with one column") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    for (const int options : {0, 1, 8, 11}) {
      CheckProduct(workers, random, random.Between(1, 40), random.Between(1, 70), 1, options);
      CheckProduct(workers, random, 130, 700, 1, options);
    }
  });
}

TEST_CASE("a few rows times a transposed matrix") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    for (int rows = 1; rows <= kMostDotRows; ++rows) {
      CheckProduct(workers, random, rows, random.Between(256, 300), random.Between(2, 60),
                   16 | 2 | rows % 2 * 8);
    }
  });
}

TEST_CASE("panels are in 16 bits only if no element changes, and give the same result") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    const int64_t k = 410, n = 75;
    // A bfloat16 has 8 significant bits, and a float16 has 11.
    for (const auto& [steps, type] : {std::pair{0x1p7f, DType::kBFloat16},
                                      {0x1p10f, DType::kFloat16},
                                      {0x1p12f, DType::kFloat32}}) {
      std::vector<float> b = random.Floats(k * n);
      for (float& value : b) value = std::round(value * steps) / steps;
      for (const int64_t m : {1, 5, 20}) {
        const std::vector<float> a = random.Floats(m * k);
        std::vector<float> wide(m * n, kNaN), narrow = wide;
        Product product{Matrix::RowMajor(a.data(), m, k), Matrix::RowMajor(b.data(), k, n),
                        wide.data(), Axis(m, n)};
        const Scratch plain = Pack(workers, product.b), compact = PackCompactly(workers, product.b);
        product.packed_b = plain.get();
        Multiply(workers, product);
        product.packed_b = ReadPacking(compact.get());
        CHECK(product.packed_b.type == type);
        product.c = narrow.data();
        Multiply(workers, product);
        CHECK(narrow == wide);
      }
    }
  });
}

TEST_CASE("products of every tile height and panel width") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    for (int i = 0; i < 270; ++i)
      CheckProduct(workers, random, 1 + i % 9, random.Between(1, 20), 1 + i / 3, i % 16);
  });
}

TEST_CASE("products of several blocks, slices and parts") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    CheckProduct(workers, random, 410, 9, 140, 0);
    for (const int options : {0, 1}) {  // Their panels are copied in groups.
      CheckProduct(workers.Serial(), random, 14, 390, 128, options);
      CheckProduct(workers, random, 13, 1600, 128, options);
    }
    CheckProduct(workers, random, 40, 400, 130, 1 | 8);
    CheckProduct(workers, random, 7, 800, 90, 2 | 4 | 8);
    CheckProduct(workers, random, 13, 300, 285, 2);
    CheckProduct(workers, random, 9, 12000, 17, 1);
  });
}

TEST_CASE("products whose operands the tiles copy") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    for (int m = 19; m < 43; ++m) {  // Every mix of tile heights, with A transposed or not.
      for (const int options : {0, 1, 1 | 4, 1 | 8})
        CheckProduct(workers.Serial(), random, m, 65 + m, 48 + m % 18, options);
    }
    for (int m = 20; m < 56; m += 5) {  // The same for panels of 64 columns.
      for (const int options : {0, 1, 1 | 4, 1 | 8})
        CheckProduct(workers.Serial(), random, m, 33 + m, 192 + m % 3 * 30, options);
    }
    CheckProduct(workers.Serial(), random, 40, 3, 1400, 1);
    CheckProduct(workers, random, 37, 2310, 70, 1);
  });
}

TEST_CASE("unrolled tiles of every width") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    for (int n = 8; n <= 64; n += 4) {  // A depth of 64 has A fetched, and 9 takes single steps.
      for (const int k : {9, 16, 64})
        CheckProduct(workers.Serial(), random, 45 + n % 3, k, n, 4 | n % 8 * 2 | n / 4 % 3 % 2);
    }
  });
}

TEST_CASE("evenly spaced rows with each ending") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    for (int i = 0; i < 192; ++i) {
      const int64_t m = random.Between(5, 40), k = random.Between(7, 30), n = 16 * (1 + i % 5 / 2);
      const bool transposes = i & 1, is_packed = i & 2, accumulates = i & 4, has_norm = i & 8;
      CAPTURE(i);
      // A and C have gaps between their rows, which must stay as they are.
      const int64_t a_pitch = (transposes ? m : k) + 3, c_pitch = n + 5;
      const auto a = random.Floats(a_pitch * (transposes ? k : m)), b = random.Floats(k * n),
                 scale = random.Floats(n), shift = random.Floats(n);
      const Axis down(m, transposes ? 1 : a_pitch), along(k, transposes ? a_pitch : 1);
      std::vector<float> c = random.Floats(m * c_pitch);
      std::vector<double> exact(c.begin(), c.end());
      for (int64_t row = 0; row < m; ++row) {
        for (int64_t j = 0; j < n; ++j) {
          double& sum = exact[row * c_pitch + j];
          if (!accumulates) sum = 0;
          for (int64_t p = 0; p < k; ++p)
            sum += double{a[down.Offset(row) + along.Offset(p)]} * b[p * n + j];
          if (has_norm) sum = std::clamp(sum * scale[j] + shift[j], 0.0, 1.0);
        }
      }
      Product product{
          {a.data(), down, along}, Matrix::RowMajor(b.data(), k, n), c.data(), Axis(m, c_pitch)};
      const Scratch packed = is_packed ? Pack(workers, product.b) : NoScratch();
      product.packed_b = packed.get();
      product.accumulate = accumulates;
      if (has_norm) product.epilogue = {nullptr, nullptr, scale.data(), shift.data(), nullptr, 1};
      Multiply(workers, product);
      CheckSums(c, exact, k, 10);
    }
  });
}

TEST_CASE("tiles fetch what the workers will need next") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    const std::vector<float> later(4096);
    Lookahead lookahead;
    lookahead.Add(later.data(), later.size() * sizeof(float));
    CheckProduct(workers.SerialWith(lookahead), random, 200, 64, 128, 4);
    CHECK(lookahead.is_empty());
  });
}

TEST_CASE("products of one block of rows, whose panels the threads share unevenly") {
  OnEveryIsa([](const Workers& workers, Random& random) {
    for (const int options : {0, 4 | 8}) CheckProduct(workers, random, 46, 120, 2401, options);
  });
}

TEST_CASE("a long sum is shared out even if it has fewer parts than there are threads") {
  OnEveryIsa([](const Workers&, Random& random) {
    CountingMachine machine;
    CheckProduct(Workers(machine, 64), random, 9, 24000, 16, 1);
    CHECK(machine.most_tasks >= 4);
    CHECK(machine.most_tasks < 64);
  });
}

}  // namespace
}  // namespace tenon::testing
