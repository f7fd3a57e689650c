// Rewrites of matmuls that depend on what else reads their inputs and results.

#include <algorithm>
#include <map>
#include <utility>

#include "plugin/kernels/contraction.h"
#include "plugin/plan/labels.h"
#include "plugin/plan/number_types.h"
#include "plugin/plan/simplify.h"
#include "plugin/plan/translate.h"

namespace tenon::plan {
namespace {

using kernels::Contraction;

// From this many elements on, an activation gains from following its own matmul in the cache.
constexpr int64_t kLargeResult = 64 << 10;

// The contraction that gives `sum` at once, if that adds up some of the batch.
std::optional<Contraction> WithSum(Contraction contraction, const Value& sum) {
  const View& operand = sum.operands[0];
  View result;
  for (const Contraction::Dimension& dimension : contraction.dimensions)
    result = result.Insert(result.rank(), dimension.c ? dimension.size : 1, dimension.c);
  std::optional<Cut> cut;
  const std::optional<View> kept =
      Translate(result, LevelsOf(operand, {-1, sum.domain, sum.kept_strides}), {}, cut);
  if (!kept) return std::nullopt;
  int depths = 0;
  for (int i = 0; i < kept->rank(); ++i) {
    Contraction::Dimension& dimension = contraction.dimensions[i];
    if (dimension.size > 1 && dimension.c && !kept->strides[i]) {
      if (dimension.role != Contraction::kBatch || !dimension.a) return std::nullopt;
      dimension.role = Contraction::kDepth;
    }
    dimension.c = kept->strides[i];
    depths += dimension.role == Contraction::kDepth;
  }
  contraction.shape = sum.shape;
  return depths < Axis::kMaxLevels ? std::optional(contraction) : std::nullopt;
}

// Whether the call multiplies by weights, and has no other input that it might have to wait for.
bool MayJoinSiblings(const Values& values, const Users& users, int id) {
  const Value& call = values[id];
  if (call.kind != Value::kCall || !call.step->contraction || !call.step->packing ||
      call.step->packing->input != 1 || call.high > 0 || call.after.size() > (call.packed >= 0)) {
    return false;
  }
  for (const Term term : {kAddend, kCenter, kShift, kResidual}) {
    if (call.terms[term] >= 0) return false;
  }
  const auto is_activation = [&](int user) {
    return values[user].kind == Value::kMap && values[user].function->cost > 1 &&
           ElementCount(call.shape) >= kLargeResult;
  };
  return std::none_of(users[id].begin(), users[id].end(), is_activation) &&
         std::all_of(call.operands.begin() + 1, call.operands.end(), [&](const View& operand) {
           return values.Of(operand).is_there_from_the_start();
         });
}

void Join(Values& values, const std::vector<int>& ids) {
  Value joined{Value::kCall, {}, {}, {values[ids[0]].operands[0]}};
  joined.node = values[ids[0]].node;
  const auto add = [&](const View& operand) {
    joined.operands.push_back(operand);
    return static_cast<int>(joined.operands.size()) - 1;
  };
  std::vector<kernels::Sibling> siblings;
  for (const int id : ids) {
    const Value& call = values[id];
    const auto term = [&](Term t) {
      return call.terms[t] < 0 ? -1 : add(call.operands[call.terms[t]]);
    };
    siblings.push_back({call.step->contraction, add(call.operands[1]),
                        call.packed < 0 ? -1 : add({call.packed}), term(kBias), term(kScale)});
    joined.absorbed.push_back(call.node);
    joined.absorbed.insert(joined.absorbed.end(), call.absorbed.begin(), call.absorbed.end());
  }
  kernels::Step step = kernels::ContractSiblings(std::move(siblings));
  step.name = FusedName(*joined.node);
  for (const int id : ids) step.multiply_adds += values[id].step->multiply_adds;
  joined.step = std::make_shared<const kernels::Step>(std::move(step));
  values.ReplaceByCall(ids, std::move(joined));
}

}  // namespace

void FoldSumsIntoMatmuls(Values& values, std::vector<bool>& is_live) {
  Users users;
  for (int id = 0; id < values.size(); ++id) {
    Value& sum = values[id];
    if (!is_live[id] || sum.kind != Value::kReduce || sum.reduction != FusedLoop::Reduction::kSum ||
        sum.divisor != 1) {
      continue;
    }
    const View operand = sum.operands[0];
    Value call = values.Of(operand);
    if (call.kind != Value::kCall || !call.step->contraction || call.packed >= 0 || call.is_sink ||
        call.scope != sum.scope || operand.offset || operand.count() != ElementCount(call.shape)) {
      continue;
    }
    if (users.empty()) users = FindUsers(values, is_live);
    const std::optional<Contraction> contraction =
        users[operand.value].size() == 1 ? WithSum(*call.step->contraction, sum) : std::nullopt;
    if (!contraction) continue;
    call.step = std::make_shared<const kernels::Step>(kernels::Contract(*contraction));
    call.absorbed.push_back(sum.node);
    values.ReplaceByCall({id}, std::move(call));
    is_live[operand.value] = false;
  }
}

void JoinSiblingMatmuls(Values& values, const std::vector<bool>& is_live) {
  const Users users = FindUsers(values, is_live);
  std::map<std::pair<int, int64_t>, std::vector<int>> waiting;  // By where A starts.
  const auto finish = [&](std::vector<int>& ids) {
    if (ids.size() > 1) Join(values, ids);
    ids.clear();
  };
  for (int id = 0; id < values.size(); ++id) {
    if (!is_live[id] || !MayJoinSiblings(values, users, id)) continue;
    const Value& call = values[id];
    std::vector<int>& ids = waiting[{call.operands[0].value, call.operands[0].offset}];
    if (!ids.empty() &&
        (ids.size() == kernels::kMostSiblings || values[ids[0]].scope != call.scope ||
         HasBFloat16Operands(values[ids[0]]) != HasBFloat16Operands(call) ||
         !kernels::AreSiblings(*values[ids[0]].step->contraction, *call.step->contraction))) {
      finish(ids);
    }
    ids.push_back(id);
  }
  for (auto& [start, ids] : waiting) finish(ids);
}

}  // namespace tenon::plan
