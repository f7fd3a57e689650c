#include "plugin/passes/waits.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "plugin/ir/fact_sets.h"

namespace tenon::passes {

using ir::Edge, ir::Node;

std::vector<int> GroupByWaits(const ir::Graph& graph, const std::vector<Node*>& order) {
  constexpr int kNotAwaited = -1;
  std::vector<int> group(graph.nodes.size(), kNotAwaited);
  std::vector<const Node*> unvisited;
  std::copy_if(order.begin(), order.end(), std::back_inserter(unvisited),
               [](const Node* node) { return node->releases; });
  while (!unvisited.empty()) {
    const Node* node = unvisited.back();
    unvisited.pop_back();
    for (const Edge& input : node->inputs) {
      if (std::exchange(group[input.node->id], 0) == kNotAwaited) unvisited.push_back(input.node);
    }
  }
  // A loop's variable then brings whatever the iteration before has waited for.
  const bool waits_in_loop = std::any_of(order.begin(), order.end(), [](const Node* node) {
    return node->may_wait && node->condition;
  });
  ir::FactSets sets;
  for (const Node* node : order) {
    if (group[node->id] == kNotAwaited) continue;
    // One fact stands for a wait and for all the waits before it.
    if (node->may_wait ||
        (waits_in_loop && std::any_of(node->inputs.begin(), node->inputs.end(), ir::IsBackEdge))) {
      group[node->id] = sets.Only(node->name);
      continue;
    }
    for (const Edge& input : node->inputs) {
      if (!IsBackEdge(input)) group[node->id] = sets.Join(group[node->id], group[input.node->id]);
    }
  }
  return group;
}

}  // namespace tenon::passes
