#include "plugin/ir/graph.h"

#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include "doctest/doctest.h"
#include "plugin/ir/dump.h"
#include "plugin/ir/testing.h"

namespace tenon::testing {
namespace {

constexpr DType kFloat = DType::kFloat32;

TEST_CASE("nodes come after their inputs, and a cycle has no order") {
  GraphWriter g;
  const Edge x = g.Argument(), late = g.Op("Neg", {}), early = g.Op("Exp", {x});
  late.node->inputs = {early};
  CHECK(g.graph.Index() == std::vector{x.node, early.node, late.node});
  early.node->inputs.push_back({late.node, Edge::kControl});
  CHECK(g.graph.Index().empty());
}

TEST_CASE("a branch has a condition of its own, which its Merge discharges") {
  GraphWriter g;
  const Edge x = g.Argument(),
             chosen = g.Op("Switch", {x, g.Argument(DType::kBool)}, {kFloat, kFloat});
  const Edge other = g.Op("Switch", {x, g.Argument(DType::kBool)}, {kFloat, kFloat});
  const Edge no = g.Op("Neg", {chosen}), yes = g.Op("Exp", {{chosen.node, 1}});
  const Edge after = g.Op("Merge", {no, yes}), unrelated = g.Op("Merge", {no, {other.node, 1}});
  g.graph.Index();
  CHECK(no.node->condition != 0);
  CHECK(no.node->condition != yes.node->condition);
  CHECK(after.node->condition == 0);
  CHECK(unrelated.node->condition != 0);
}

TEST_CASE("what follows a loop has the condition of what came before it") {
  GraphWriter g;
  Edge inside;
  const Edge after = g.Loop(g.Integer(3), {g.Argument()}, {}, [&](Edge, auto& variables, auto&) {
    inside = g.Op("Tanh", {variables[0]});
    return std::vector{inside};
  })[0];
  REQUIRE(g.graph.Index().size() == g.graph.nodes.size());
  CHECK(inside.node->condition != 0);
  CHECK(after.node->condition == 0);
}

TEST_CASE("a dump names each node and its inputs") {
  GraphWriter g;
  const Edge x = g.Argument();
  g.Op("Mul", {x, {x.node, 1}, {x.node, Edge::kControl}});
  CHECK(ir::Dump(g.graph) ==
        "  %0 = _TenonArgument()  argument_0\n  %1 = Mul(%0, %0:1, ^%0)  Mul_1\n");
}

}  // namespace
}  // namespace tenon::testing
