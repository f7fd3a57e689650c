// Computes a cheap tensor a second time, where keeping it would take it to memory and back. The
// usual case is a batch norm's activation, which the gradient needs beside the norm's input. Both
// copies then live only in slices of the batch (slices.h).

#ifndef TENON_PLUGIN_PLAN_RECOMPUTATION_H_
#define TENON_PLUGIN_PLAN_RECOMPUTATION_H_

#include <vector>

#include "plugin/plan/steps.h"

namespace tenon::plan {

// Repeats such a tensor's loop just before its late readers. The steps are in their order, and no
// loop is compiled yet.
void RecomputeForLateReaders(std::vector<Step>& steps, BufferTable& buffers, int threads);

}  // namespace tenon::plan

#endif  // TENON_PLUGIN_PLAN_RECOMPUTATION_H_
