// Dilated convolutions without the copies of SpaceToBatchND and BatchToSpaceND. Those two are
// lowered as ever, and their copies die when the rules here read past them.

#ifndef TENON_PLUGIN_PLAN_DILATIONS_H_
#define TENON_PLUGIN_PLAN_DILATIONS_H_

#include <optional>

#include "plugin/plan/rules.h"

namespace tenon::plan {

// The view's elements, in its order but perhaps in another shape, where they were before a copy
// rearranged them. Without such a copy, the view itself.
View BeforeCopy(const Values& values, const View& view);

// Lowers Conv2D or one of its gradients, if it is part of a dilated 1-D convolution.
bool LowerDilatedSignals(Op& op);

// Returns BatchToSpaceND of `phases`, if they are a depthwise convolution of a SpaceToBatchND.
std::optional<View> DilatedDepthwise(Values& values, const View& phases, const Shape& blocks,
                                     const Shape& crops);

}  // namespace tenon::plan

#endif  // TENON_PLUGIN_PLAN_DILATIONS_H_
