// XlaDynamicUpdateSlice in place, which is how a decoder writes one token into its cache.
//
// A decoder cuts its cache into windows, one for each layer's keys and values, patches each, and
// stacks them again. Here all the windows of one tensor are patched in one clone of it, so the
// stack is only a view. The clone takes over the tensor's memory if nothing else needs that.

#ifndef TENON_PLUGIN_PLAN_PATCHES_H_
#define TENON_PLUGIN_PLAN_PATCHES_H_

#include <optional>
#include <vector>

#include "plugin/plan/values.h"

namespace tenon::plan {

// The result of stacking or concatenating, if the sources are patched windows that adjoin.
std::optional<View> JoinPatches(Values& values, const std::vector<View>& sources, int axis);

// The clone that the value is a view of, or else the value itself.
int CloneOrSelf(const Values& values, int id);

}  // namespace tenon::plan

#endif  // TENON_PLUGIN_PLAN_PATCHES_H_
