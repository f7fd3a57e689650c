// Joins neighbouring steps that are better run piece by piece, while each piece is in the cache.

#ifndef TENON_PLUGIN_PLAN_CHAINS_H_
#define TENON_PLUGIN_PLAN_CHAINS_H_

#include <vector>

#include "plugin/plan/steps.h"

namespace tenon::plan {

// Makes one step of those that can run in slices of the batch, of a matmul or convolution and its
// activation, and of loops that treat each row by itself, as layer norm's do. Then compiles every
// loop, and groups the steps for traces.
void ChainSteps(std::vector<Step>& steps, BufferTable& buffers, int scope, int threads);

}  // namespace tenon::plan

#endif  // TENON_PLUGIN_PLAN_CHAINS_H_
