// Orders a fused loop's instructions so that each takes the result of the one before where it can.
// That result then stays in the vector registers, and is neither stored nor loaded.

#ifndef TENON_PLUGIN_PLAN_INSTRUCTION_ORDER_H_
#define TENON_PLUGIN_PLAN_INSTRUCTION_ORDER_H_

#include <map>
#include <vector>

#include "plugin/compute/fused_loop.h"

namespace tenon::plan {

// Stores keep their order. `overwritten` has, by store, the buffers that it may be written over:
// what read those before it still does.
void OrderInstructions(FusedLoop& loop, const std::map<int, std::vector<int>>& overwritten);

}  // namespace tenon::plan

#endif  // TENON_PLUGIN_PLAN_INSTRUCTION_ORDER_H_
