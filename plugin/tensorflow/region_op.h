// The op that runs a region.

#ifndef TENON_PLUGIN_TENSORFLOW_REGION_OP_H_
#define TENON_PLUGIN_TENSORFLOW_REGION_OP_H_

namespace tenon {

// Its attribute that holds a GraphDef. Each input of a node there is the index of another. The
// region's inputs and outputs are nodes of ir::kArgumentOp and ir::kResultOp, in their order.
inline constexpr char kRegionGraphAttribute[] = "graph";
// On an argument that comes from another region, and so is no tensor that the executor shares.
inline constexpr char kReleasableAttribute[] = "releasable";

// Call it once.
void RegisterRegionOps();

}  // namespace tenon

#endif  // TENON_PLUGIN_TENSORFLOW_REGION_OP_H_
