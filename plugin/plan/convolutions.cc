// Joins convolutions, pools and the activations between them into chains that run depth first; see
// kernels/bands.h.

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "plugin/ir/ops.h"
#include "plugin/kernels/bands.h"
#include "plugin/kernels/pool.h"
#include "plugin/plan/number_types.h"
#include "plugin/plan/padding.h"
#include "plugin/plan/simplify.h"

namespace tenon::plan {
namespace {

// A filter that is not packed ahead would be packed again for each band.
bool IsStage(const Value& call) {
  return call.kind == Value::kCall && call.step->banded && !call.pitch &&
         (call.packed >= 0 || !call.step->packing) && call.after.size() == (call.packed >= 0);
}

// Ample for an activation, and it bounds the recursion.
constexpr size_t kMostMaps = 16;

// A stage, and the element-wise ops that take only its result and numbers.
struct Member {
  int call = -1;
  std::set<int> maps = {};  // Each comes after its operands.
};

bool Collect(const Values& values, const View& view, Member& member) {
  const Value& value = values.Of(view);
  if (!IsAllOf(view, value) || value.type != DType::kFloat32 || value.is_sink || value.is_tensor ||
      value.home)
    return false;
  if (IsStage(value)) {
    if (member.call < 0) member.call = view.value;
    return member.call == view.value;
  }
  // A rounded result is better left to a GEMM that knows of it.
  if (value.kind != Value::kMap || value.precision() != DType::kFloat32 || value.variable >= 0 ||
      RoundingOf(value) != DType::kFloat32 || !value.after.empty() ||
      member.maps.size() > kMostMaps)
    return false;
  if (!member.maps.insert(view.value).second) return true;
  return std::all_of(value.operands.begin(), value.operands.end(), [&](const View& operand) {
    return values.Number(operand) || Collect(values, operand, member);
  });
}

// The member whose result only this stage reads, as its images.
std::optional<Member> MemberBefore(const Values& values, const Users& users, int id, int threads) {
  const Value& call = values[id];
  const View& images = call.operands[0];
  const auto is_source = [&](const View& operand) { return operand.value == images.value; };
  Member member;
  if (!Collect(values, images, member) || member.call < 0 || users[images.value].size() != 1 ||
      values[member.call].scope != call.scope ||
      HasBFloat16Operands(values[member.call]) != HasBFloat16Operands(call) ||
      std::count_if(call.operands.begin(), call.operands.end(), is_source) != 1)
    return std::nullopt;
  const auto is_private = [&](int value) {
    return value == images.value || std::all_of(users[value].begin(), users[value].end(),
                                                [&](int user) { return member.maps.count(user); });
  };
  return is_private(member.call) &&
                 std::all_of(member.maps.begin(), member.maps.end(), is_private) &&
                 kernels::GainsFromBands(*values[member.call].step->banded, *call.step->banded,
                                         threads)
             ? std::optional(member)
             : std::nullopt;
}

// Has a max pool read the images inside a Pad, as at the start of a ResNet, if it can then be
// chained to the stage that gives them.
void PoolPastPadding(Values& values, const Users& users, int id, std::vector<bool>& is_live,
                     int threads) {
  Value& pool = values[id];
  const int padded = pool.operands[0].value;
  const auto [images, top, left] = WithoutPadding(values, pool.operands[0]);
  Window window = pool.step->banded->window;
  if (images.value == padded || users[padded].size() != 1 || values[padded].is_sink ||
      window.is_padded()) {
    return;
  }
  window.y.input = images.shape[1];
  window.y.before = top;
  window.x.input = images.shape[2];
  window.x.before = left;
  std::optional<kernels::Step> step = kernels::MaxPoolWithZeros(window);
  if (!step) return;
  const Value original = pool;
  pool.step = std::make_shared<const kernels::Step>(*std::move(step));
  pool.operands[0] = images;
  if (!MemberBefore(values, users, id, threads)) {
    pool = original;
    return;
  }
  pool.absorbed.push_back(values[padded].node);
  is_live[padded] = false;
  for (const int part : values[padded].after) is_live[part] = false;
}

std::optional<kernels::Activation> ActivationOf(const Values& values, const Member& member) {
  if (member.maps.empty()) return std::nullopt;
  kernels::Activation activation;
  FusedLoop& loop = activation.loop;
  const FusedLoop::Access band{0, DType::kFloat32, 0, {1}};
  loop.sizes = {ElementCount(values[member.call].shape)};
  loop.loads = {{band}};
  loop.stores = {band};
  std::map<std::pair<int, int64_t>, int> registers = {
      {{member.call, 0}, 0}};  // By value and offset.
  for (const int id : member.maps) {
    for (const View& operand : values[id].operands) {
      const std::optional<double> number = values.Number(operand);
      if (!number) continue;
      registers[{operand.value, operand.offset}] = static_cast<int>(loop.loads.size());
      loop.loads.push_back(
          {{1, DType::kFloat32, static_cast<int64_t>(activation.numbers.size()), {0}}});
      activation.numbers.push_back(static_cast<float>(*number));
    }
  }
  for (const int id : member.maps) {
    registers[{id, 0}] = static_cast<int>(loop.loads.size() + loop.instructions.size());
    loop.instructions.push_back({values[id].function});
    for (const View& operand : values[id].operands)
      loop.instructions.back().arguments.push_back(registers.at({operand.value, operand.offset}));
  }
  loop.instructions.back().target = 0;
  loop.Compile();
  return activation;
}

void Join(Values& values, const std::vector<Member>& members) {
  const Value& first = values[members[0].call];
  Value chain{Value::kCall, {}, {}, {first.operands[0]}};
  chain.node = first.node;
  const auto add = [&](const View& operand) {
    chain.operands.push_back(operand);
    return static_cast<int>(chain.operands.size()) - 1;
  };
  std::vector<kernels::Stage> stages;
  int64_t multiply_adds = 0;
  for (const Member& member : members) {
    const Value& call = values[member.call];
    const auto term = [&](Term t) {
      return call.terms[t] < 0 ? -1 : add(call.operands[call.terms[t]]);
    };
    stages.push_back({call.step->banded, call.operands.size() > 1 ? add(call.operands[1]) : -1,
                      call.packed < 0 ? -1 : add({call.packed}), term(kBias), term(kCenter),
                      term(kScale), term(kShift), term(kResidual), call.high,
                      ActivationOf(values, member)});
    multiply_adds += call.step->multiply_adds;
    chain.absorbed.push_back(call.node);
    chain.absorbed.insert(chain.absorbed.end(), call.absorbed.begin(), call.absorbed.end());
    for (const int map : member.maps) chain.absorbed.push_back(values[map].node);
  }
  kernels::Step step = kernels::ChainInBands(std::move(stages));
  step.name = ir::kConvolutionsStep;
  step.multiply_adds = multiply_adds;
  chain.step = std::make_shared<const kernels::Step>(std::move(step));
  values.ReplaceByCall({members.back().call}, std::move(chain));
}

// A stage has a filter, its packing and five terms at most.
static_assert(1 + 7 * kernels::kMostStages <= kernels::kMostInputs);

}  // namespace

void ChainConvolutions(Values& values, std::vector<bool>& is_live, int threads) {
  Users users;
  for (int id = 0; id < values.size(); ++id) {
    if (!is_live[id] || !IsStage(values[id])) continue;
    if (users.empty()) users = FindUsers(values, is_live);
    if (values[id].node->op == "MaxPool") PoolPastPadding(values, users, id, is_live, threads);
  }
  for (int id = values.size(); id-- > 0;) {
    if (!is_live[id] || !IsStage(values[id])) continue;
    std::vector<Member> members = {{id}};
    const auto before = [&] { return MemberBefore(values, users, members[0].call, threads); };
    for (std::optional<Member> member;
         members.size() < kernels::kMostStages && (member = before());)
      members.insert(members.begin(), *member);
    // A longer chain is cut at the smaller of two tensors, such as the one between two blocks.
    const Value& first = values[members[0].call];
    if (members.size() == kernels::kMostStages &&
        first.bytes() < values.Of(first.operands[0]).bytes() && before()) {
      members.erase(members.begin());
    }
    if (members.size() == 1) continue;
    Join(values, members);
    for (const Member& member : members) {
      is_live[member.call] = member.call == id;
      for (const int map : member.maps) is_live[map] = false;
    }
  }
}

}  // namespace tenon::plan
