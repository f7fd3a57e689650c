#include "plugin/plan/plan.h"

#include <utility>

#include "plugin/plan/lowering.h"
#include "plugin/plan/schedule.h"
#include "plugin/plan/simplify.h"
#include "plugin/plan/steps.h"

namespace tenon::plan {

Plan MakePlan(const Function& function, int start, const std::vector<TensorPtr>& slots,
              Backend& backend) {
  Lowering lowering(function, slots, backend);
  lowering.Run(start);
  Values& values = lowering.values;

  std::vector<bool> is_live = FindLiveValues(values);
  FuseAttention(values, is_live);
  FoldSumsIntoMatmuls(values, is_live);
  UseStoredWeights(values, is_live);
  FoldEpilogues(values, is_live);
  ForwardHomes(values, is_live);
  ChainConvolutions(values, is_live, backend.threads());
  JoinSiblingMatmuls(values, is_live);
  const Schedule schedule(values, is_live);

  Plan plan{start, lowering.end, std::move(lowering.guards)};
  plan.guards.threads = backend.threads();
  plan.dropped_slots = std::move(lowering.dropped_slots);
  AddSteps(values, schedule, lowering.exports, backend, plan);
  return plan;
}

}  // namespace tenon::plan
