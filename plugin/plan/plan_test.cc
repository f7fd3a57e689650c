#include "plugin/plan/plan.h"

#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include "doctest/doctest.h"
#include "plugin/ir/testing.h"
#include "plugin/passes/passes.h"
#include "plugin/plan/dump.h"

namespace tenon::testing {
namespace {

using plan::Plan;

// Plans the graph's first stretch, for arguments of these shapes.
Plan PlanOf(GraphWriter& g, const std::vector<Shape>& shapes, int threads = 3,
            const std::vector<DType>& types = {}) {
  passes::GatherLoops(g.graph, g.graph.Index());
  const plan::Function function(g.graph);
  std::vector<TensorPtr> slots(function.last_uses.size());
  for (size_t i = 0; i < shapes.size(); ++i)
    slots[function.arguments[i]] =
        std::make_shared<TestTensor>(i < types.size() ? types[i] : DType::kFloat32, shapes[i]);
  TestBackend backend(threads);
  return plan::MakePlan(function, 0, slots, backend);
}

template <typename Work>
std::vector<const Work*> StepsOf(const plan::Block& block) {
  std::vector<const Work*> found;
  for (const plan::Step& step : block.steps) {
    if (const Work* work = std::get_if<Work>(&step.work)) found.push_back(work);
  }
  return found;
}

TEST_CASE("shapes, reshapes, transposes and splits take no step") {
  GraphWriter g;
  const Edge x = g.Argument(), flat = g.Op("Reshape", {x, g.Integers({-1})});
  const Edge again = g.Op("Reshape", {flat, g.Op("Shape", {x}, {DType::kInt32})});
  const Edge halves = g.Op("Split", {g.Integer(1), again}, {DType::kFloat32, DType::kFloat32});
  g.Result(g.Op("MatMul", {g.Op("Transpose", {halves, g.Integers({1, 0})}), {halves.node, 1}}));
  const Plan plan = PlanOf(g, {{40, 64}});
  CHECK(plan.block.steps.size() == 1);
  CHECK(plan.block.workspace_bytes == 0);
}

TEST_CASE("weights of 8 or 16 bits get no copy in float32") {
  for (const DType type : {DType::kInt8, DType::kBFloat16}) {
    GraphWriter g;
    const Edge weights = g.Op("Cast", {g.Argument(type)});
    g.Result(g.Op("MatMul", {g.Argument(), weights}));
    const Plan plan = PlanOf(g, {{64, 80}, {5, 64}}, 3, {type});
    CHECK(plan.block.steps.size() == 1);
    CHECK(plan.block.workspace_bytes == 0);
  }
}

TEST_CASE("a few rows of a table are taken before it is converted") {
  GraphWriter g;
  const Edge table = g.Op("Cast", {g.Argument(DType::kInt8)});
  g.Result(g.Op("GatherV2", {table, g.Argument(DType::kInt32), g.Integer(0)}));
  CHECK(PlanOf(g, {{1000, 64}, {3}}, 3, {DType::kInt8, DType::kInt32}).block.workspace_bytes <
        1000);
}

TEST_CASE("in slices, a matmul fetches what the steps up to the next one touch first") {
  GraphWriter g;
  const Edge x = g.Argument(), weights = g.Argument(), gate = g.Argument();
  const Edge hidden = g.Op("Mul", {g.Op("MatMul", {x, weights}), gate});
  g.Result(g.Op("MatMul", {hidden, weights}));
  const Plan plan = PlanOf(g, {{4096, 128}, {128, 128}, {4096, 128}}, 2);
  const auto chains = StepsOf<plan::SlicesStep>(plan.block);
  REQUIRE(chains.size() == 1);
  const plan::SlicesStep::Member &first = chains[0]->members.front(),
                                 &last = chains[0]->members.back();
  const int64_t bytes = 4096 * 128 * sizeof(float) / chains[0]->slices;
  REQUIRE(first.upcoming.size() == 1);  // The gate.
  CHECK(first.upcoming[0].bytes == 0);
  CHECK(first.upcoming[0].slice_bytes == bytes);
  REQUIRE(last.upcoming.size() == 1);  // The next slice of x.
  CHECK(last.upcoming[0].buffer == std::get<plan::CallStep>(first.work).inputs[0].buffer);
  CHECK(last.upcoming[0].bytes == bytes);
}

TEST_CASE("in slices, a matmul with nothing to fetch takes a share of the next one's") {
  GraphWriter g;
  const Edge x = g.Argument(), weights = g.Argument(), gate = g.Argument(), shift = g.Argument();
  const Edge twice = g.Op("MatMul", {g.Op("MatMul", {x, weights}), weights});
  g.Result(g.Op("Sub", {g.Op("Mul", {twice, gate}), shift}));
  const Plan plan = PlanOf(g, {{4096, 128}, {128, 128}, {4096, 128}, {4096, 128}}, 2);
  const auto chains = StepsOf<plan::SlicesStep>(plan.block);
  REQUIRE(chains.size() == 1);
  // The gate and the shift, and then the result and the next slice of x.
  CHECK(chains[0]->members[0].upcoming.size() == 2);
  CHECK(chains[0]->members[1].upcoming.size() == 2);
}

TEST_CASE("many small layers of doubles go through the cache together") {
  GraphWriter g;
  const std::vector<DType> doubles = {DType::kFloat64};
  Edge x = g.Argument(DType::kFloat64);
  const Edge weights = g.Argument(DType::kFloat64);
  for (int i = 0; i < 10; ++i) x = g.Op("Tanh", {g.Op("MatMul", {x, weights}, doubles)}, doubles);
  g.Result(x);
  const Plan plan = PlanOf(g, {{2000, 48}, {48, 48}}, 2, {DType::kFloat64, DType::kFloat64});
  const auto chains = StepsOf<plan::SlicesStep>(plan.block);
  REQUIRE(chains.size() == 1);
  CHECK(chains[0]->members.size() == 20);
  CHECK(chains[0]->temporary_bytes <= 4 * chains[0]->temporaries[0].bytes);
}

TEST_CASE("a producer writes straight into its place in a concatenation") {
  GraphWriter g;
  const Edge x = g.Argument();
  g.Result(g.Op("ConcatV2", {g.Op("Exp", {x}), g.Op("MatMul", {x, x}), g.Integer(0)}));
  const Plan plan = PlanOf(g, {{32, 32}});
  CHECK(plan.block.steps.size() == 2);
  CHECK(plan.block.workspace_bytes == 0);
}

TEST_CASE("convolutions write straight into their channels of a concatenation") {
  GraphWriter g;
  const Edge x = g.Argument(), filter = g.Argument();
  const Edge one = g.Convolution("Conv2D", x, filter);
  const Edge other = g.Convolution("Conv2D", g.Argument(), filter);
  g.Result(g.Op("Relu", {g.Op("ConcatV2", {one, other, g.Integer(3)})}));
  const Plan plan = PlanOf(g, {{1, 9, 9, 8}, {3, 3, 8, 12}, {1, 9, 9, 8}});
  CHECK(plan.block.steps.size() == 2);
  CHECK(plan.block.workspace_bytes == 0);
}

TEST_CASE("many rows go through small matmuls in slices, with nothing stored in between") {
  GraphWriter g;
  const Edge x = g.Argument(), w = g.Argument();
  g.Result(g.Op("MatMul", {g.Op("Tanh", {g.Op("MatMul", {x, w})}), w}));
  const Plan plan = PlanOf(g, {{1536, 96}, {96, 96}}, 1);
  CHECK(StepsOf<plan::SlicesStep>(plan.block).size() == 1);
  CHECK(plan.block.workspace_bytes == 0);
}

TEST_CASE("matmuls with large weights run in slices if each thread gets two of 64 rows") {
  for (const int64_t rows : {384, 192}) {
    GraphWriter g;
    const Edge x = g.Argument(), up = g.Argument(), down = g.Argument();
    Edge y = x;
    for (int i = 0; i < 4; ++i) y = g.Op("MatMul", {g.Op("Tanh", {g.Op("MatMul", {y, up})}), down});
    g.Result(y);
    const Plan plan = PlanOf(g, {{rows, 384}, {384, 1536}, {1536, 384}});
    // A chain has room for the packed weights of three.
    CHECK(StepsOf<plan::SlicesStep>(plan.block).size() == (rows == 384 ? 3 : 0));
    CHECK(StepsOf<plan::CallStep>(plan.block).size() == (rows == 384 ? 0 : 8));
  }
}

TEST_CASE("a loop reads and writes one gate of several where it lies") {
  FusedLoop loop;
  loop.sizes = {32, 128};
  loop.loads = {{{0, DType::kFloat32, 128, {512, 1}}}};
  loop.stores = {{1, DType::kFloat32, 0, {512, 1}}};
  loop.instructions = {{Elementwise::Find("Tanh"), {0}, 0}};
  loop.Compile();
  CHECK(loop.tiles == 0);
}

TEST_CASE("a chain of matmuls needs room for two results") {
  GraphWriter g;
  const Edge w = g.Argument();
  Edge x = w;
  for (int i = 0; i < 20; ++i) x = g.Op("Tanh", {g.Op("MatMul", {x, w})});
  g.Result(x);
  CHECK(PlanOf(g, {{32, 32}}).block.workspace_bytes == 2 * 32 * 32 * 4);
}

TEST_CASE("a bias and any activation are a matmul's epilogue") {
  GraphWriter g;
  const Edge x = g.Argument(), y = g.Op("AddV2", {g.Op("MatMul", {x, x}), g.Argument()});
  g.Result(g.Op("Mul", {y, g.Op("Sigmoid", {y})}));
  const Plan plan = PlanOf(g, {{256, 256}, {256}});
  REQUIRE(plan.block.steps.size() == 1);
  CHECK(plan::Dump(plan, {}).find("kernel MatMul + bias + {Sigmoid Mul}") != std::string::npos);
}

TEST_CASE("a norm goes through the cache once") {
  GraphWriter g;
  const auto mean = [&](Edge x) {
    return g.Op("Mean", {x, g.Integers({1})}, {DType::kFloat32}, {{"keep_dims", int64_t{1}}});
  };
  const Edge x = g.Argument(), centred = g.Op("Sub", {x, mean(x)});
  g.Result(g.Op("Mul", {centred, g.Op("Rsqrt", {mean(g.Op("Square", {centred}))})}));
  const Plan plan = PlanOf(g, {{1000, 384}});
  CHECK(plan.block.steps.size() == 1);
  CHECK(StepsOf<plan::RowBlocksStep>(plan.block).size() == 1);
  CHECK(plan.block.workspace_bytes < 1000 * 384);  // The centred values are not stored.
}

TEST_CASE("a shape that depends on values ends the plan, and any other host step does not") {
  for (const char* op : {"Atan", "Positive"}) {
    GraphWriter g;
    g.Result(g.Op("Exp", {g.Op(op, {g.Argument()})}));
    CHECK(PlanOf(g, {{5}}).end == (op[0] == 'A' ? 3 : 1));
  }
}

TEST_CASE("a recurrence has its input's matmul before the loop, and a task for each thread") {
  for (const int threads : {1, 3, 64}) {
    GraphWriter g;
    const Edge xs = g.Argument(), h = g.Argument(), w = g.Argument();
    const Edge list = g.Op("TensorListFromTensor", {xs, g.Integer(-1)}, {DType::kVariant});
    g.Result(g.Loop(g.Integer(50), {h}, {list, w}, [&](Edge t, auto& state, auto& read) {
      const Edge x = g.Op("TensorListGetItem", {read[0], t, g.Integer(-1)});
      return std::vector{g.Op("Tanh", {g.Op("AddV2", {g.Op("MatMul", {x, read[1]}),
                                                      g.Op("MatMul", {state[0], read[1]})})})};
    })[0]);
    const Plan plan = PlanOf(g, {{50, 64, 32}, {64, 32}, {32, 32}}, threads);
    REQUIRE(StepsOf<plan::LoopStep>(plan.block).size() == 1);
    const plan::LoopStep& loop = *StepsOf<plan::LoopStep>(plan.block)[0];
    CHECK(loop.iterations == 50);
    int64_t tasks = 0;
    for (const plan::LoopStep::Body& body : loop.bodies) tasks += body.tasks;
    CHECK(tasks == threads);
    // One thread has rows enough to multiply them in the loop.
    CHECK(StepsOf<plan::CallStep>(plan.block).size() == (threads > 1));
    CHECK(StepsOf<plan::HostStep>(loop.bodies[0].block).empty());
    CHECK(loop.bodies[0].variables[0].spare == -1);
  }
}

}  // namespace
}  // namespace tenon::testing
