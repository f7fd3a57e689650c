// Seeded random graphs, each written together with its results in plain loops.

#include <random>

#include "doctest/doctest.h"
#include "plugin/ir/testing.h"
#include "plugin/passes/passes.h"
#include "plugin/runtime/executable.h"

namespace tenon::testing {
namespace {

// How a matrix of [rows, columns] follows from others.
struct Recipe {
  enum Kind {
    kAdd,
    kMul,
    kTanh,
    kAtan,
    kCentreRows,
    kCentreColumns,
    kSwapHalves,
    kMatMul,
    kLoop,
    kKinds
  };

  Kind kind;
  size_t a, b;  // Indices of earlier matrices.
  std::vector<Recipe> body;
  int iterations;
};

class Program {
 public:
  explicit Program(int seed) : random_(seed) {
    rows_ = std::vector{1, 5, 64, 700, 1536}[random_() % 5];  // The last may run in slices.
    columns_ = std::vector{2, 16, 38, 96}[random_() % 4];
    weights_ = Normal(columns_ * columns_, 1.f / columns_);
    inputs_ = {Normal(rows_ * columns_, 1), Normal(rows_ * columns_, 1)};
    recipes_ = Recipes(2, 3 + random_() % 10, 0);
  }

  void Check(int threads) {
    GraphWriter g;
    const Edge weights = g.Argument();
    const std::vector<Edge> edges = Write(g, recipes_, {g.Argument(), g.Argument()}, weights);
    const std::vector<Floats> expected = Compute(recipes_, inputs_);
    const std::vector<size_t> chosen = {edges.size() - 1, random_() % edges.size(),
                                        random_() % edges.size()};
    for (const size_t i : chosen) g.Result(edges[i]);
    passes::GatherLoops(g.graph, g.graph.Index());
    const plan::Function function(g.graph);
    Executable executable(function, "");
    TestBackend backend(threads);
    std::vector<TensorPtr> results, arguments = {TensorOf({columns_, columns_}, weights_),
                                                 TensorOf({rows_, columns_}, inputs_[0]),
                                                 TensorOf({rows_, columns_}, inputs_[1])};
    const TensorPtr held = Share(*arguments[1]);  // The other input may be overwritten.
    REQUIRE_MESSAGE(executable.Run(backend, arguments, results), backend.error);
    CHECK(FloatsOf(*held) == inputs_[0]);
    for (size_t i = 0; i < chosen.size(); ++i) {
      const Floats actual = FloatsOf(*results[i]), &wanted = expected[chosen[i]];
      const auto is_close = [](float a, float b) {
        return std::abs(a - b) <= 2e-4f * (1 + std::abs(b));
      };
      CHECK(std::equal(actual.begin(), actual.end(), wanted.begin(), wanted.end(), is_close));
    }
  }

 private:
  Floats Normal(int64_t count, float scale) {
    Floats values(count);
    for (float& value : values) value = scale * static_cast<int32_t>(random_()) * 0x1p-31f;
    return values;
  }

  std::vector<Recipe> Recipes(size_t known, int count, int depth) {
    std::vector<Recipe> recipes;
    for (; count > 0; --count, ++known) {
      const auto kind = static_cast<Recipe::Kind>(random_() % (Recipe::kKinds - (depth == 2)));
      Recipe& recipe =
          recipes.emplace_back(Recipe{kind, known - 1 - random_() % 2, random_() % known});
      if (kind != Recipe::kLoop) continue;
      recipe.iterations = random_() % 4;
      recipe.body = Recipes(2, 1 + random_() % 4, depth + 1);
    }
    return recipes;
  }

  std::vector<Edge> Write(GraphWriter& g, const std::vector<Recipe>& recipes,
                          std::vector<Edge> known, Edge weights) {
    for (const Recipe& recipe : recipes)
      known.push_back(WriteOne(g, recipe, known[recipe.a], known[recipe.b], weights));
    return known;
  }

  Edge WriteOne(GraphWriter& g, const Recipe& recipe, Edge a, Edge b, Edge weights) {
    constexpr DType kFloat = DType::kFloat32;
    switch (recipe.kind) {
      case Recipe::kAdd:
        return g.Op("AddV2", {a, b});
      case Recipe::kMul:
        return g.Op("Mul", {a, g.Op("Tanh", {b})});
      case Recipe::kTanh:
      case Recipe::kAtan:
        return g.Op(recipe.kind == Recipe::kTanh ? "Tanh" : "Atan", {a});
      case Recipe::kCentreRows:
      case Recipe::kCentreColumns:
        return g.Op("Sub", {b, g.Op("Mean", {a, g.Integers({recipe.kind == Recipe::kCentreRows})},
                                    {kFloat}, {{"keep_dims", int64_t{1}}})});
      case Recipe::kSwapHalves: {
        const auto halves = [&](Edge x) {
          return g.Op("Split", {g.Integer(1), x}, {kFloat, kFloat}).node;
        };
        return g.Op("ConcatV2", {{halves(a), 1}, {halves(b), 0}, g.Integer(1)});
      }
      case Recipe::kMatMul:
        return g.Op("MatMul", {a, weights});
      default:  // Each iteration's result becomes the second variable, and the second the first.
        return g.Loop(g.Integer(recipe.iterations), {b, a}, {weights},
                      [&](Edge, auto& state, auto& read) {
                        return std::vector{
                            state[1], Write(g, recipe.body, {state[0], state[1]}, read[0]).back()};
                      })[1];
    }
  }

  std::vector<Floats> Compute(const std::vector<Recipe>& recipes, std::vector<Floats> known) const {
    for (const Recipe& recipe : recipes)
      known.push_back(ComputeOne(recipe, known[recipe.a], known[recipe.b]));
    return known;
  }

  Floats ComputeOne(const Recipe& recipe, Floats a, Floats b) const {
    if (recipe.kind == Recipe::kLoop) {
      for (int i = 0; i < recipe.iterations; ++i)
        b = std::exchange(a, Compute(recipe.body, {b, a}).back());
      return a;
    }
    std::vector<double> by_row(rows_), by_column(columns_);
    for (size_t i = 0; i < a.size(); ++i) {
      by_row[i / columns_] += a[i] / static_cast<double>(columns_);
      by_column[i % columns_] += a[i] / static_cast<double>(rows_);
    }
    Floats result(a.size());
    for (int64_t i = 0, half = columns_ / 2; i < rows_ * columns_; ++i) {
      const int64_t row = i / columns_, column = i % columns_;
      if (recipe.kind == Recipe::kAdd) result[i] = a[i] + b[i];
      if (recipe.kind == Recipe::kMul) result[i] = a[i] * std::tanh(b[i]);
      if (recipe.kind == Recipe::kTanh) result[i] = std::tanh(a[i]);
      if (recipe.kind == Recipe::kAtan) result[i] = std::atan(a[i]);
      if (recipe.kind == Recipe::kCentreRows) result[i] = b[i] - by_row[row];
      if (recipe.kind == Recipe::kCentreColumns) result[i] = b[i] - by_column[column];
      if (recipe.kind == Recipe::kSwapHalves) result[i] = column < half ? a[i + half] : b[i - half];
      for (int64_t k = 0; recipe.kind == Recipe::kMatMul && k < columns_; ++k)
        result[i] += a[row * columns_ + k] * weights_[k * columns_ + column];
    }
    return result;
  }

  std::mt19937 random_;
  int64_t rows_, columns_;
  Floats weights_;
  std::vector<Floats> inputs_;
  std::vector<Recipe> recipes_;
};

TEST_CASE("planned graphs give what plain loops do") {
  for (int seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    Program(seed).Check(std::vector{1, 3, 64}[seed % 3]);
  }
}

}  // namespace
}  // namespace tenon::testing
