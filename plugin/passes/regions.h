// Chooses the stretches of a device's graph that each run as one op of TensorFlow's.

#ifndef TENON_PLUGIN_PASSES_REGIONS_H_
#define TENON_PLUGIN_PASSES_REGIONS_H_

#include <vector>

#include "plugin/ir/graph.h"

namespace tenon::passes {

// Returns each region's nodes. No path leaves a region and comes back, all of its nodes run or none
// does, and it holds the whole of any loop that it enters. A Const without inputs is in none, since
// each region that uses it can have a copy.
std::vector<std::vector<ir::Node*>> FindRegions(ir::Graph& graph);

}  // namespace tenon::passes

#endif  // TENON_PLUGIN_PASSES_REGIONS_H_
