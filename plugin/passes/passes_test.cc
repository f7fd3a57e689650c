#include "plugin/passes/passes.h"

#include <set>

#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include "doctest/doctest.h"
#include "plugin/ir/testing.h"
#include "plugin/passes/regions.h"

namespace tenon::testing {
namespace {

using Regions = std::set<std::set<ir::Node*>>;

Regions RegionsOf(GraphWriter& g) {
  Regions regions;
  for (const auto& members : passes::FindRegions(g.graph))
    regions.emplace(members.begin(), members.end());
  return regions;
}

Edge Outside(GraphWriter& g, std::vector<Edge> inputs) {
  const Edge edge = g.Op("Foreign", std::move(inputs));
  edge.node->role = ir::Role::kOutside;
  return edge;
}

TEST_CASE("a host op does not end a region, and an op outside cuts it") {
  GraphWriter g;
  const Edge a = g.Op("Exp", {g.Argument()}), host = g.Op("Atan", {a}), b = g.Op("Neg", {host});
  CHECK(RegionsOf(g) == Regions{{a.node, host.node, b.node}});
  const Edge c = g.Op("Mul", {Outside(g, {b}), a});
  CHECK(RegionsOf(g) == Regions{{a.node, host.node, b.node}, {c.node}});
}

TEST_CASE("host ops that could run side by side stay with TensorFlow") {
  GraphWriter g;
  const Edge a = g.Op("Exp", {g.Argument()}),
             b = g.Op("Mul", {g.Op("Atan", {a}), g.Op("Atan", {a})});
  CHECK(RegionsOf(g) == Regions{{a.node}, {b.node}});
}

TEST_CASE("what an enqueue needs does not wait for a dequeue") {
  GraphWriter g;
  const Edge a = g.Op("Exp", {g.Argument()}), taken = Outside(g, {}), b = g.Op("Mul", {a, taken});
  CHECK(RegionsOf(g).size() == 1);
  taken.node->may_wait = true;
  Outside(g, {a}).node->releases = true;
  CHECK(RegionsOf(g) == Regions{{a.node}, {b.node}});
}

TEST_CASE("a loop is in a region whole, or only its body's pieces are") {
  for (const bool has_foreign_op : {false, true}) {
    GraphWriter g;
    Edge inside;
    const Edge last = g.Loop(g.Integer(3), {g.Argument()}, {}, [&](Edge, auto& variables, auto&) {
      inside = g.Op("Tanh", {variables[0]});
      return std::vector{has_foreign_op ? Outside(g, {inside}) : inside};
    })[0];
    const Edge after = g.Op("Neg", {last});
    for (const auto& region : RegionsOf(g)) {
      if (region.count(inside.node)) CHECK(region.count(after.node) == !has_foreign_op);
      CHECK(region.count(last.node) == (region.count(after.node) && !has_foreign_op));
    }
    CHECK((RegionsOf(g).size() == 1) == !has_foreign_op);
  }
}

TEST_CASE("what a loop reads is not in one region with what follows the loop") {
  GraphWriter g;
  // It is ready late, and reaches the Exit only through a back edge.
  const Edge x = g.Argument(), read = g.Op("Exp", {Outside(g, {g.Op("Neg", {Outside(g, {x})})})});
  const Edge after =
      g.Op("Mul", {g.Loop(g.Integer(3), {x}, {read},
                          [&](Edge, auto& variables, auto& invariants) {
                            return std::vector{Outside(g, {variables[0], invariants[0]})};
                          })[0],
                   read});
  const Regions regions = RegionsOf(g);
  CHECK((regions.count({read.node}) && regions.count({after.node})));
}

TEST_CASE("nested loops become nested nodes") {
  GraphWriter g;
  const Edge x = g.Argument();
  g.Result(g.Loop(g.Integer(3), {x, x}, {}, [&](Edge, auto& outer, auto&) {
    const auto body = [&](Edge, auto& inner, auto& read) {
      return std::vector{g.Op("Mul", {inner[0], read[0]})};
    };
    return std::vector{g.Loop(g.Integer(2), {outer[0]}, {outer[1]}, body)[0], outer[1]};
  })[0]);
  passes::GatherLoops(g.graph, g.graph.Index());
  const std::vector<ir::Node*> order = g.graph.Index();
  REQUIRE(order.back()->inputs[0].node->op == ir::kLoopOp);
  ir::Loop& outer = *order.back()->inputs[0].node->loop;
  CHECK(outer.variables == 3);
  CHECK((!outer.IsInvariant(0) && outer.IsInvariant(1)));
  const ir::Node& inner = *outer.results[0]->inputs[0].node;
  REQUIRE(inner.op == ir::kLoopOp);
  CHECK(inner.loop->variables == 2);
  CHECK(inner.data_inputs() == 4);
}

}  // namespace
}  // namespace tenon::testing
