// How steps appear in a trace, a profile and checked mode's reports.

#ifndef TENON_PLUGIN_PLAN_LABELS_H_
#define TENON_PLUGIN_PLAN_LABELS_H_

#include <string>
#include <vector>

#include "plugin/plan/plan.h"

namespace tenon::plan {

std::string NameOfCall(const Value& call);
// Of a matmul or convolution that has more work fused into it.
std::string FusedName(const ir::Node& node);

// Shows a fused loop as a part of the step before it, if it goes on with that step's work.
void GroupForTraces(std::vector<Step>& steps);

// For the steps [first, end), which are one group.
StepLabel LabelOf(const Plan& plan, const Step* first, const Step* end, int threads);

}  // namespace tenon::plan

#endif  // TENON_PLUGIN_PLAN_LABELS_H_
