// Chooses the groups of nodes that each become one fused op.

#ifndef TENON_PLUGIN_GRAPH_CLUSTERS_H_
#define TENON_PLUGIN_GRAPH_CLUSTERS_H_

#include <set>
#include <vector>

#include "plugin/graph/graph.h"

namespace tenon::graph {

// Each cluster is in order, of a bounded size, and such that no path leaves it and comes back.
std::vector<std::vector<Node*>> FindClusters(const Graph& graph, const std::vector<Node*>& order);

// Sums, constants, and what follows from those alone. No shapes are known, so this is a guess.
std::set<const Node*> GuessSmallValues(const std::vector<Node*>& order);

bool WritesVariable(const Node& node);
// Whether the node does more than pass a value or a shape on.
bool Computes(const Node& node);

}  // namespace tenon::graph

#endif  // TENON_PLUGIN_GRAPH_CLUSTERS_H_
