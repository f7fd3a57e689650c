// The rewrites, one to a file. Each gets the nodes in order, and leaves alone what it is unsure of.

#ifndef TENON_PLUGIN_GRAPH_REWRITES_H_
#define TENON_PLUGIN_GRAPH_REWRITES_H_

#include <vector>

#include "plugin/graph/graph.h"

namespace tenon::graph {

using Rewrite = void(Graph& graph, const std::vector<Node*>& order);

Rewrite FreeConstants, FoldPadding, FuseAttention, AddToItem, MarkSteadyWeights, MergeAccumulators,
    FuseElementwise;

// In the order in which they run.
inline constexpr Rewrite* kRewrites[] = {FreeConstants,  FoldPadding,       FuseAttention,
                                         AddToItem,      MarkSteadyWeights, MergeAccumulators,
                                         FuseElementwise};

}  // namespace tenon::graph

#endif  // TENON_PLUGIN_GRAPH_REWRITES_H_
