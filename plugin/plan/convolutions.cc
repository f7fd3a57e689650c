// Joins convolutions into chains that run depth first; see kernels/bands.h.

#include <algorithm>
#include <utility>

#include "plugin/ir/ops.h"
#include "plugin/kernels/bands.h"
#include "plugin/plan/simplify.h"

namespace tenon::plan {
namespace {

// A filter that is not packed ahead would be packed again for each band.
bool IsStage(const Value& call) {
  return call.kind == Value::kCall && call.step->banded && !call.pitch &&
         (call.packed >= 0 || !call.step->packing) && call.after.size() == (call.packed >= 0);
}

// The stage whose result only this one reads, as its images, or -1.
int StageBefore(const Values& values, const Users& users, int id, int threads) {
  const Value& call = values[id];
  const View& images = call.operands[0];
  const Value& source = values.Of(images);
  const auto is_source = [&](const View& operand) { return operand.value == images.value; };
  return IsStage(source) && users[images.value].size() == 1 && !source.is_sink &&
                 !source.is_tensor && !source.home && source.scope == call.scope &&
                 images.offset == 0 &&
                 std::count_if(call.operands.begin(), call.operands.end(), is_source) == 1 &&
                 kernels::GainsFromBands(*source.step->banded, *call.step->banded, threads)
             ? images.value
             : -1;
}

void Join(Values& values, const std::vector<int>& ids) {
  Value chain{Value::kCall, {}, {}, {values[ids[0]].operands[0]}};
  chain.node = values[ids[0]].node;
  const auto add = [&](const View& operand) {
    chain.operands.push_back(operand);
    return static_cast<int>(chain.operands.size()) - 1;
  };
  std::vector<kernels::Stage> stages;
  for (const int id : ids) {
    const Value& call = values[id];
    const auto term = [&](Term t) {
      return call.terms[t] < 0 ? -1 : add(call.operands[call.terms[t]]);
    };
    stages.push_back({call.step->banded, add(call.operands[1]),
                      call.packed < 0 ? -1 : add({call.packed}), term(kBias), term(kCenter),
                      term(kScale), term(kShift), term(kResidual), call.high});
    chain.absorbed.push_back(call.node);
    chain.absorbed.insert(chain.absorbed.end(), call.absorbed.begin(), call.absorbed.end());
  }
  kernels::Step step = kernels::ChainInBands(std::move(stages));
  step.name = ir::kConvolutionsStep;
  for (const int id : ids) step.multiply_adds += values[id].step->multiply_adds;
  chain.step = std::make_shared<const kernels::Step>(std::move(step));
  values.ReplaceByCall({ids.back()}, std::move(chain));
}

// A stage has a filter, its packing and five terms at most.
static_assert(1 + 7 * kernels::kMostStages <= kernels::kMostInputs);

}  // namespace

void ChainConvolutions(Values& values, std::vector<bool>& is_live, int threads) {
  Users users;
  for (int id = values.size(); id-- > 0;) {
    if (!is_live[id] || !IsStage(values[id])) continue;
    if (users.empty()) users = FindUsers(values, is_live);
    std::vector<int> ids = {id};
    for (int before; ids.size() < kernels::kMostStages &&
                     (before = StageBefore(values, users, ids[0], threads)) >= 0;)
      ids.insert(ids.begin(), before);
    // A longer chain is cut at the smaller of two tensors, such as the one between two blocks.
    if (ids.size() == kernels::kMostStages &&
        values[ids[0]].bytes() < values.Of(values[ids[0]].operands[0]).bytes() &&
        StageBefore(values, users, ids[0], threads) >= 0) {
      ids.erase(ids.begin());
    }
    if (ids.size() == 1) continue;
    Join(values, ids);
    for (size_t i = 0; i + 1 < ids.size(); ++i) is_live[ids[i]] = false;
  }
}

}  // namespace tenon::plan
