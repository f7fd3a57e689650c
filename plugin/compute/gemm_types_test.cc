#include "plugin/compute/gemm_types.h"

#include "plugin/compute/gemm_words.h"
#include "plugin/compute/stored_matrix.h"
#include "plugin/compute/testing.h"

namespace tenon::testing {
namespace {

struct Sizes {
  int64_t m, k, n;
};
constexpr Sizes kSizes[] = {{1, 1, 1},     {1, 77, 150},  {3, 402, 33}, {7, 5, 1},
                            {29, 131, 70}, {50, 30, 210}, {2, 1700, 9}, {26, 801, 25}};

template <typename T>
MatrixOf<T> ViewOf(const std::vector<T>& data, int64_t rows, int64_t columns, bool transposed) {
  return {data.data(), Axis(rows, transposed ? 1 : columns), Axis(columns, transposed ? rows : 1)};
}

template <typename T>
std::vector<double> Exact(const MatrixOf<T>& a, const MatrixOf<T>& b) {
  const int64_t m = a.rows.size(), n = b.columns.size();
  std::vector<double> c(m * n);
  for (int64_t p = 0; p < b.rows.size(); ++p) {
    for (int64_t i = 0; i < m; ++i) {
      const double factor = a.data[i * a.rows.step() + p * a.columns.step()];
      for (int64_t j = 0; j < n; ++j)
        c[i * n + j] += factor * b.data[p * b.rows.step() + j * b.columns.step()];
    }
  }
  return c;
}

template <typename T>
std::vector<T> Integers(Random& random, int64_t count, int64_t least, int64_t most) {
  std::vector<T> values(count);
  for (T& value : values) value = static_cast<T>(random.Between(least, most));
  return values;
}

// Calls `check(workers, random, m, k, n, transposes_a, transposes_b)`.
template <typename Check>
void ForEachCase(const Check& check) {
  OnEveryIsa([&](const Workers& workers, Random& random) {
    for (const Sizes& sizes : kSizes) {
      for (int layout = 0; layout < 4; ++layout) {
        CAPTURE(sizes.k);
        CAPTURE(layout);
        check(workers, random, sizes.m, sizes.k, sizes.n, layout & 1, layout & 2);
      }
    }
  });
}

TEST_CASE("products of doubles keep bits that no float has") {
  ForEachCase([](const Workers& workers, Random& random, int64_t m, int64_t k, int64_t n, bool ta,
                 bool tb) {
    const auto a = Integers<double>(random, m * k, -(1 << 26), 1 << 26),
               b = Integers<double>(random, k * n, -9999, 9999);
    std::vector<double> c(m * n, kNaN);
    const Scratch packed = ta ? PackDoubles(workers, ViewOf(b, k, n, tb)) : NoScratch();
    MultiplyDoubles(workers, ViewOf(a, m, k, ta), ViewOf(b, k, n, tb), packed.get(), c.data(),
                    Axis(m, n));
    CHECK(c == Exact(ViewOf(a, m, k, ta), ViewOf(b, k, n, tb)));
  });
}

TEST_CASE("products of int8 are exact, even where a sum of two would saturate an int16") {
  ForEachCase([](const Workers& workers, Random& random, int64_t m, int64_t k, int64_t n, bool ta,
                 bool tb) {
    auto a = Integers<int8_t>(random, m * k, -128, 127),
         b = Integers<int8_t>(random, k * n, -128, 127);
    std::fill_n(a.begin(), a.size() / 2, ta ? -128 : 127);
    std::fill_n(b.begin(), b.size() / 2, -128);
    const Scratch packed = PackIntegers(workers, ViewOf(b, k, n, tb));
    std::vector<int32_t> c(m * n);
    std::vector<float> floats(m * n);
    MultiplyIntegers(workers, ViewOf(a, m, k, ta), packed.get(), n, DType::kInt32, c.data(),
                     Axis(m, n));
    MultiplyIntegers(workers, ViewOf(a, m, k, ta), packed.get(), n, DType::kFloat32, floats.data(),
                     Axis(m, n));
    const std::vector<double> exact = Exact(ViewOf(a, m, k, ta), ViewOf(b, k, n, tb));
    CHECK(std::vector<double>(c.begin(), c.end()) == exact);
    CHECK(floats == std::vector<float>(exact.begin(), exact.end()));
  });
}

TEST_CASE("pairs of bfloat16 give the sums of floats, and are used where the CPU has them") {
  ForEachCase([](const Workers& workers, Random& random, int64_t m, int64_t k, int64_t n, bool ta,
                 bool tb) {
    auto a = Integers<float>(random, m * k, -100, 100);
    const auto b = Integers<float>(random, k * n, -100, 100);
    const std::vector<float> bias(n, 5);
    const MatrixOf<float> left = ViewOf(a, m, k, ta), right = ViewOf(b, k, n, tb);
    std::vector<double> exact = Exact(left, right);
    for (double& sum : exact) sum += 5;
    std::vector<float> c(m * n, kNaN);
    Product product{{a.data(), left.rows, left.columns},
                    {b.data(), right.rows, right.columns},
                    c.data(),
                    Axis(m, n)};
    product.epilogue.bias = bias.data();
    const Scratch packed = ta == tb ? PackCompactly(workers, product.b) : NoScratch();
    if (packed) product.packed_b = ReadPacking(packed.get());
    // Only pairs drop bits that a bfloat16 lacks, which shows that they ran.
    if (WordTiles::Get().multiply_pairs && m > 24) a[0] *= 1 + 0x1p-10f;
    Multiply(workers.Serial().WithBFloat16Operands(true), product);
    CHECK(std::vector<double>(c.begin(), c.end()) == exact);
  });
}

TEST_CASE("quantized weights are decoded in every layout") {
  int variant = 0;
  ForEachCase([&](const Workers& workers, Random& random, int64_t m, int64_t k, int64_t n,
                  bool has_nibbles, bool tb) {
    const bool is_signed = ++variant % 3, has_groups = variant % 5, is_scattered = variant % 7 < 2;
    const auto nibbles = !has_nibbles           ? StoredMatrix::kNone
                         : random.Between(0, 1) ? StoredMatrix::kAlongLines
                                                : StoredMatrix::kAcrossLines;
    const int64_t line = RoundUp(tb ? k : n, 2), group_count = CeilDiv(k, 40);
    const auto bytes = Integers<uint8_t>(random,
                                         line * (has_nibbles ? RoundUp(tb ? n : k, 2)
                                                 : tb        ? n
                                                             : k) >>
                                             has_nibbles,
                                         0, 255);
    const auto zeros = Integers<int8_t>(random, group_count * n, -8, 7);
    const auto a = Integers<float>(random, m * k, -3, 3);
    std::vector<float> scales(group_count * n), divisors(k), weights(k * n), c(m * n, kNaN);
    for (float& scale : scales) scale = 1 << random.Between(0, 1);
    for (float& divisor : divisors) divisor = 1 << random.Between(0, 1);
    std::vector<int32_t> groups(k);
    for (int64_t i = 0; i < k; ++i)
      groups[i] = is_scattered ? random.Between(0, group_count - 1) : i / 40;

    StoredMatrix b{
        k,
        n,
        {is_signed ? DType::kInt8 : DType::kUint8, tb ? 1 : line, tb ? line : 1, bytes.data()},
        nibbles};
    b.scale = {DType::kFloat32, n, 1, scales.data()};
    b.divides = !has_groups;
    if (has_groups) {
      b.zero = {DType::kInt8, 1, group_count, zeros.data()};
      b.groups = {DType::kInt32, 1, 1, groups.data()};
    }
    if (is_scattered) b.divisor = {DType::kFloat32, 1, 0, divisors.data()};
    for (int64_t i = 0; i < k; ++i) {
      for (int64_t j = 0; j < n; ++j) {
        const int64_t outer = tb ? j : i, inner = tb ? i : j;
        const int64_t at = nibbles == StoredMatrix::kAcrossLines
                               ? 2 * (outer / 2 * line + inner) + outer % 2
                               : outer * line + inner;
        const int64_t half = has_nibbles ? 8 : 128;
        int64_t code = has_nibbles ? bytes[at / 2] >> at % 2 * 4 & 15 : bytes[at];
        if (is_signed && code >= half) code -= 2 * half;
        weights[i * n + j] =
            has_groups ? (code - zeros[j * group_count + groups[i]]) * scales[groups[i] * n + j]
                       : code / scales[j];
        if (is_scattered) weights[i * n + j] /= divisors[i];
      }
    }
    MultiplyStored(workers, {Matrix::RowMajor(a.data(), m, k), {}, c.data(), Axis(m, n)}, b);
    CHECK(std::vector<double>(c.begin(), c.end()) ==
          Exact(ViewOf(a, m, k, false), ViewOf(weights, k, n, false)));
  });
}

}  // namespace
}  // namespace tenon::testing
