#include "plugin/plan/rules.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "plugin/compute/elementwise.h"
#include "plugin/kernels/kernel.h"
#include "plugin/plan/number_types.h"

namespace tenon::plan {
namespace {

// Written only while the library loads.
std::unordered_map<std::string, Rule>& Registry() {
  static auto* registry = new std::unordered_map<std::string, Rule>;
  return *registry;
}

const Rule* RuleOf(const std::string& op) {
  static constexpr Rule kElementwise{LowerElementwise, Rule::kArithmetic, true};
  static constexpr Rule kKernel{LowerKernel, Rule::kArithmetic, true};
  if (const auto found = Registry().find(op); found != Registry().end()) return &found->second;
  return kernels::FindKernel(op) ? &kKernel : Elementwise::Find(op) ? &kElementwise : nullptr;
}

bool Suits(const Rule& rule, const std::string& op, const std::vector<DType>& inputs,
           DType result) {
  if (rule.kind != Rule::kArithmetic) return rule.kind != Rule::kView || SizeOf(result);
  const auto family = rule.lower == LowerElementwise ? OpFamily::kElementwise
                      : rule.lower == LowerKernel    ? OpFamily::kKernel
                                                     : OpFamily::kOther;
  return HasTunedTypes(op, family, inputs, result);
}

}  // namespace

std::optional<int> Op::Axis(int index, int rank) const {
  const std::optional<Shape> axis = in(index).rank() == 0 ? Sizes(index) : std::nullopt;
  if (!axis || (*axis)[0] < -rank || (*axis)[0] >= rank) return std::nullopt;
  return ((*axis)[0] + rank) % rank;
}

float Op::Float(const char* attribute) const {
  const uint32_t bits = Int(attribute);
  float number;
  std::memcpy(&number, &bits, sizeof number);
  return number;
}

const Rule* FindRule(const ir::Node& node) {
  const Rule* rule = node.may_be_tuned ? RuleOf(node.op) : nullptr;
  if (!rule) return nullptr;
  std::vector<DType> inputs;
  for (int i = 0; i < node.data_inputs(); ++i) inputs.push_back(node.inputs[i].type());
  const DType result = node.output_types.empty() ? DType::kOther : node.output_types[0];
  return Suits(*rule, node.op, inputs, result) ? rule : nullptr;
}

bool HasRule(const std::string& op, const std::vector<DType>& inputs, DType result) {
  const Rule* const rule = RuleOf(op);
  return rule && Suits(*rule, op, inputs, result);
}

bool HasRule(const std::string& op) { return RuleOf(op); }

std::vector<std::string> SingleOps() {
  std::vector<std::string> ops = kernels::KernelOps();
  for (const auto& [op, rule] : Registry()) {
    if (rule.serves_single_ops) ops.push_back(op);
  }
  for (const std::string_view op : Elementwise::Names()) ops.emplace_back(op);
  std::sort(ops.begin(), ops.end());
  ops.erase(std::unique(ops.begin(), ops.end()), ops.end());
  return ops;
}

bool RegisterRules(std::initializer_list<std::pair<const char*, Rule>> rules) {
  Registry().insert(rules.begin(), rules.end());
  return true;
}

}  // namespace tenon::plan
