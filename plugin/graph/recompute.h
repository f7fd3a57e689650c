// Spares a cluster from storing a tensor that a later one can cheaply compute again.

#ifndef TENON_PLUGIN_GRAPH_RECOMPUTE_H_
#define TENON_PLUGIN_GRAPH_RECOMPUTE_H_

#include <vector>

#include "plugin/graph/graph.h"

namespace tenon::graph {

// Adds copies of cheap nodes to the clusters that use them. Call Graph::Index again afterwards.
void RecomputeCheapValues(Graph& graph, const std::vector<Node*>& order,
                          std::vector<std::vector<Node*>>& clusters);

}  // namespace tenon::graph

#endif  // TENON_PLUGIN_GRAPH_RECOMPUTE_H_
