// The last part of FusedLoop::Compile: joins short instructions into chains.

#ifndef TENON_PLUGIN_COMPUTE_FUSED_LOOP_PASSES_H_
#define TENON_PLUGIN_COMPUTE_FUSED_LOOP_PASSES_H_

#include "plugin/compute/fused_loop.h"

namespace tenon {

// Sets `passes` and what belongs to them. The tiles must have been assigned.
void FormPasses(FusedLoop& loop);
// In place of that, for a loop that has a column chain.
void FormColumnChain(FusedLoop& loop);

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_FUSED_LOOP_PASSES_H_
