// What is done to a plan's values before they are put in order.

#ifndef TENON_PLUGIN_PLAN_SIMPLIFY_H_
#define TENON_PLUGIN_PLAN_SIMPLIFY_H_

#include <vector>

#include "plugin/plan/values.h"

namespace tenon::plan {

// By id: whether a sink needs the value.
std::vector<bool> FindLiveValues(const Values& values);

// Moves the first element-wise ops after a matmul or convolution into its epilogue.
void FoldEpilogues(Values& values, std::vector<bool>& is_live);

// Where a value is computed only to be copied whole, to a concatenation or a loop's buffer, it is
// computed there instead.
void ForwardHomes(Values& values, const std::vector<bool>& is_live);

}  // namespace tenon::plan

#endif  // TENON_PLUGIN_PLAN_SIMPLIFY_H_
