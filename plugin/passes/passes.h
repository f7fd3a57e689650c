// The rewrites that need no shapes, one to a file. Each gets the nodes in order, and leaves alone
// what it is unsure of.

#ifndef TENON_PLUGIN_PASSES_PASSES_H_
#define TENON_PLUGIN_PASSES_PASSES_H_

#include <vector>

#include "plugin/ir/graph.h"

namespace tenon::passes {

using Pass = void(ir::Graph& graph, const std::vector<ir::Node*>& order);

// This one sees a device's whole graph, before regions.h cuts it up.
Pass MarkSteadyWeights;

Pass FoldPadding, AddToItem, GatherLoops;

// What each region goes through, in this order.
inline constexpr Pass* kRegionPasses[] = {FoldPadding, AddToItem, GatherLoops};

}  // namespace tenon::passes

#endif  // TENON_PLUGIN_PASSES_PASSES_H_
