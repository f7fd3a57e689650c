// A region starts when all of its inputs are there, so an early part of it waits for what only a
// later part needs. Edges alone make that harmless. But an op such as a dequeue waits for another
// op with no edge between the two, and if that one needs the early part, neither ever runs.

#ifndef TENON_PLUGIN_PASSES_WAITS_H_
#define TENON_PLUGIN_PASSES_WAITS_H_

#include <vector>

#include "plugin/ir/graph.h"

namespace tenon::passes {

// Returns a number for each node, by id. Nodes with equal numbers may share a region: either
// nothing that `releases` depends on any of them, or they all come after the same nodes that
// `may_wait`.
std::vector<int> GroupByWaits(const ir::Graph& graph, const std::vector<ir::Node*>& order);

}  // namespace tenon::passes

#endif  // TENON_PLUGIN_PASSES_WAITS_H_
