// Runs neighbouring steps depth first over the batch. A thread takes a few images, or rows, through
// all of them, so that each finds in the second-level cache what the one before has written.
//
// In training, a batch norm is applied, its convolution run and the next mean summed in one such
// pass, and likewise their gradients. What sums over the batch keeps a part for each slice.

#ifndef TENON_PLUGIN_PLAN_SLICES_H_
#define TENON_PLUGIN_PLAN_SLICES_H_

#include <vector>

#include "plugin/plan/steps.h"

namespace tenon::plan {

// Replaces runs of steps with a SlicesStep each. No loop may have been compiled yet. A step that
// stands between two members moves before or after them, where its buffers allow that.
void JoinInSlices(std::vector<Step>& steps, BufferTable& buffers, int threads);

}  // namespace tenon::plan

#endif  // TENON_PLUGIN_PLAN_SLICES_H_
