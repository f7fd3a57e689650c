// A fused op starts when all of its inputs are there, so an early part of it waits for what only a
// later part needs. Edges alone make that harmless. But an op such as a dequeue waits for another
// op with no edge between the two, and if that one needs the early part, neither ever runs.

#ifndef TENON_PLUGIN_GRAPH_WAITS_H_
#define TENON_PLUGIN_GRAPH_WAITS_H_

#include <vector>

#include "plugin/graph/graph.h"

namespace tenon::graph {

// Returns a number for each node, by id. Nodes with equal numbers may be fused: either nothing that
// `releases` depends on any of them, or they all come after the same nodes that `may_wait`.
std::vector<int> GroupByWaits(const Graph& graph, const std::vector<Node*>& order);

}  // namespace tenon::graph

#endif  // TENON_PLUGIN_GRAPH_WAITS_H_
