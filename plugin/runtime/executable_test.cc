#include "plugin/runtime/executable.h"

#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include "doctest/doctest.h"
#include "plugin/ir/testing.h"
#include "plugin/passes/passes.h"

namespace tenon::testing {
namespace {

struct Compiled {
  explicit Compiled(GraphWriter& g) : function(Gathered(g.graph)), executable(function, "") {}

  static ir::Graph& Gathered(ir::Graph& graph) {
    passes::GatherLoops(graph, graph.Index());
    return graph;
  }

  std::vector<TensorPtr> Run(std::vector<TensorPtr> arguments, TestBackend& backend) {
    std::vector<TensorPtr> results;
    if (!executable.Run(backend, arguments, results)) results.clear();
    return results;
  }
  std::vector<TensorPtr> Run(std::vector<TensorPtr> arguments) {
    return Run(std::move(arguments), backend);
  }

  const plan::Function function;
  Executable executable;
  TestBackend backend;
};

TEST_CASE("a run makes no tensor but its result") {
  GraphWriter g;
  const Edge w = g.Argument();
  Edge x = w;
  for (int i = 0; i < 5; ++i) x = g.Op("Tanh", {g.Op("MatMul", {x, w})});
  g.Result(x);
  Compiled compiled(g);
  REQUIRE(compiled.Run({TensorOf({2, 2}, {1, 0, 0, 1})}).size() == 1);
  CHECK(compiled.backend.new_tensors == 1);
}

TEST_CASE("convolutions give the same in bands, in slices and in a concatenation as one by one") {
  const auto waves = [](const Shape& shape) {
    Floats values(ElementCount(shape));
    for (size_t i = 0; i < values.size(); ++i) values[i] = std::sin(0.7f * i) / 3;
    return TensorOf(shape, values);
  };
  const auto run = [&](const Shape& images, bool stores_all) {
    GraphWriter g;
    const Edge x = g.Argument(), depthwise = g.Argument(), filter = g.Argument();
    const Edge first = g.Convolution("DepthwiseConv2dNative", x, depthwise);
    const Edge second = g.Convolution("DepthwiseConv2dNative", first, depthwise);
    const Edge third = g.Convolution("Conv2D", g.Op("Tanh", {second}), filter);
    g.Result(g.Op("ConcatV2", {x, third, g.Integer(3)}));
    if (stores_all) g.Result(first), g.Result(second), g.Result(third);
    Compiled compiled(g);
    TestBackend backend(stores_all ? 64 : 2);
    const std::vector<TensorPtr> results =
        compiled.Run({waves(images), waves({3, 3, 16, 1}), waves({3, 3, 16, 20})}, backend);
    REQUIRE_MESSAGE(!results.empty(), backend.error);
    return FloatsOf(*results[0]);
  };
  for (const Shape& images : {Shape{1, 150, 131, 16}, Shape{12, 41, 37, 16}}) {
    const Floats joined = run(images, false), apart = run(images, true);
    CHECK(std::equal(joined.begin(), joined.end(), apart.begin(), apart.end(),
                     [](float a, float b) { return std::abs(a - b) < 1e-5f; }));
  }
}

TEST_CASE("what follows a shape that depends on values is planned for each such shape") {
  GraphWriter g;
  const Edge x = g.Argument();
  g.Result(g.Op("Mul", {g.Op("Positive", {x}), g.Op("Sum", {x, g.Integers({0})})}));
  Compiled compiled(g);
  CHECK(FloatsOf(*compiled.Run({TensorOf({3}, {1, -2, 3})})[0]) == Floats{2, 6});
  CHECK(FloatsOf(*compiled.Run({TensorOf({3}, {-1, -2, 4})})[0]) == Floats{4});
}

TEST_CASE("a loop with a branch is planned iteration by iteration") {
  constexpr DType kFloat = DType::kFloat32;
  GraphWriter g;
  g.Result(g.Loop(g.Integer(5), {g.Argument()}, {}, [&](Edge i, auto& state, auto&) {
    const Edge chosen = g.Op("Switch", {state[0], g.Op("Less", {i, g.Integer(2)}, {DType::kBool})},
                             {kFloat, kFloat});
    const Edge doubled = g.Op("AddV2", {chosen, chosen}),
               squared = g.Op("Square", {{chosen.node, 1}});
    return std::vector{g.Op("Merge", {doubled, squared}, {kFloat, DType::kInt32})};
  })[0]);
  CHECK(FloatsOf(*Compiled(g).Run({TensorOf({2}, {1, 3})})[0]) == Floats{8, 81 * 8});
}

TEST_CASE("a wrong shape goes to the host, for its error") {
  GraphWriter g;
  g.Result(g.Op("Mul", {g.Argument(), g.Argument()}));
  Compiled compiled(g);
  CHECK(compiled.Run({TensorOf({2}, {1, 2}), TensorOf({3}, {1, 2, 3})}).empty());
  CHECK(compiled.backend.error == "Mul: no host kernel");
}

TEST_CASE("a variable is updated in place unless its value is held, and threads lose no update") {
  GraphWriter g;
  const Edge handle = g.Argument(DType::kResource), zero = g.Constant(TensorOf({}, {0}));
  const Edge read = g.Op("Mul", {g.Op("ReadVariableOp", {handle}), zero});
  g.Op("AssignAddVariableOp", {handle, g.Op("Exp", {read})}, {});
  Compiled compiled(g);
  const auto variable = std::make_shared<TestVariable>();
  variable->value = TensorOf({2}, {0, 0});
  compiled.Run({HandleOf(variable)});
  CHECK(compiled.backend.new_tensors == 0);
  const TensorPtr held = variable->Get();
  compiled.Run({HandleOf(variable)});
  CHECK(FloatsOf(*held) == Floats{1, 1});
  CHECK(FloatsOf(*variable->value) == Floats{2, 2});

  std::vector<std::thread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      TestBackend backend;
      for (int round = 0; round < 200; ++round) compiled.Run({HandleOf(variable)}, backend);
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(FloatsOf(*variable->value) == Floats{802, 802});
}

TEST_CASE("the cache keeps a plan for each shape, up to its limit") {
  GraphWriter g;
  g.Result(g.Op("Exp", {g.Argument()}));
  const plan::Function function(g.graph);
  TestBackend backend;
  PlanCache cache;
  std::vector<BoundVariable> variables;
  const auto slots_for = [&](int64_t size) {
    std::vector<TensorPtr> slots(function.last_uses.size());
    slots[function.arguments[0]] = std::make_shared<TestTensor>(DType::kFloat32, Shape{size});
    return slots;
  };
  const auto has = [&](int64_t size) {
    return cache.Find(0, slots_for(size), backend, variables) != nullptr;
  };
  const int64_t count = PlanCache::kMostPlansAtOneStart + 10;
  for (int64_t size = 1; size <= count; ++size) {
    REQUIRE(!has(size));
    cache.Add(std::make_shared<CachedPlan>(plan::MakePlan(function, 0, slots_for(size), backend)));
    REQUIRE(has(1));
  }
  CHECK(!has(11));
  CHECK(has(12));
}

}  // namespace
}  // namespace tenon::testing
