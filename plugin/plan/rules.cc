#include "plugin/plan/rules.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "plugin/compute/elementwise.h"
#include "plugin/kernels/kernel.h"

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

bool IsFloatOrBool(DType type) { return type == DType::kFloat32 || type == DType::kBool; }

bool HasArithmeticTypes(const ir::Node& node, const Rule& rule) {
  const auto all_inputs = [&](const auto& test) {
    return std::all_of(node.inputs.begin(), node.inputs.begin() + node.data_inputs(),
                       [&](const ir::Edge& input) { return test(input.type()); });
  };
  if (node.output_types.empty() || !all_inputs(SizeOf)) return false;
  const DType result = node.output_types[0];
  if (node.op == "Cast")
    return result == DType::kFloat32 || node.inputs[0].type() == DType::kFloat32;
  if (rule.lower == LowerElementwise) return all_inputs(IsFloatOrBool);
  if (node.op == "MatrixBandPart") return IsFloatOrBool(result);
  return result == DType::kFloat32 ||
         (rule.lower == LowerKernel && node.inputs[0].type() == DType::kFloat32);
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
  const bool suits = rule->kind == Rule::kArithmetic ? HasArithmeticTypes(node, *rule)
                     : rule->kind == Rule::kView     ? SizeOf(node.output_types[0])
                                                     : true;
  return suits ? rule : nullptr;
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
