#include "plugin/tensorflow/roles.h"

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "plugin/device/foreign_ops.h"
#include "plugin/ir/ops.h"
#include "plugin/plan/rules.h"
#include "tensorflow/core/graph/algorithm.h"

namespace tenon {
namespace {

namespace tf = ::tensorflow;

bool IsOfFamily(absl::string_view op, std::initializer_list<absl::string_view> families) {
  return absl::c_any_of(families,
                        [&](absl::string_view family) { return absl::StartsWith(op, family); });
}

// Their state is all in the variable, and none in the kernel.
bool IsVariableOp(absl::string_view op) {
  return IsOfFamily(op, {"AssignAddVariable", "AssignSubVariable", "AssignVariable", "ReadVariable",
                         "ResourceApply", "ResourceGather", "ResourceScatter",
                         "ResourceSparseApply", "Rng", "VariableShape"});
}

// The stateful ops that a region may hold.
bool IsQuiet(absl::string_view op) {
  return IsVariableOp(op) || IsOfFamily(op, {"Assert", "CheckNumerics", "LookupTable", "Print",
                                             "Random", "TruncatedNormal"});
}

// Whether the op may wait for another, or be waited for, through state outside the graph. That is
// assumed of every stateful op but a few families.
bool MayCommunicate(const tf::Node& node) {
  const tf::OpDef& op = node.op_def();
  // TensorFlow 1's barriers and accumulators are not marked as stateful, but have such a handle.
  const auto is_handle = [](auto& input) {
    return input.is_ref() && input.type() == tf::DT_STRING;
  };
  if (node.IsFunctionCall() || IsOfFamily(op.name(), {"Unbatch"}) || op.name() == "Batch")
    return true;
  return (op.is_stateful() || absl::c_any_of(op.input_arg(), is_handle)) && !node.IsArg() &&
         !node.IsRetval() && !IsQuiet(op.name()) &&
         !IsOfFamily(op.name(), {"Assign", "Stack", "TensorArray", "Var"});
}

bool TouchesReference(const tf::Node& node) {
  return absl::c_any_of(node.output_types(), tf::IsRefType) ||
         absl::c_any_of(node.in_edges(), [](const tf::Edge* edge) {
           return !edge->IsControlEdge() &&
                  tf::IsRefType(edge->src()->output_type(edge->src_output()));
         });
}

// Shapes, counters, masks and handles are little work.
bool HasNumbers(const tf::Node& node) {
  const auto is_light = [](tf::DataType type) {
    return type == tf::DT_BOOL || type == tf::DT_INT32 || type == tf::DT_INT64 ||
           type == tf::DT_UINT32 || type == tf::DT_UINT64 || type == tf::DT_RESOURCE ||
           type == tf::DT_VARIANT;
  };
  return !absl::c_all_of(node.input_types(), is_light) ||
         !absl::c_all_of(node.output_types(), is_light);
}

ir::Role RoleInside(const tf::Node& original, const ir::Node& node) {
  const plan::Rule* rule = plan::FindRule(node);
  const bool writes = rule && rule->kind == plan::Rule::kVariable && node.output_types.empty();
  if (writes ? IsComputed(node.inputs[1].type()) : rule && rule->kind == plan::Rule::kArithmetic)
    return ir::Role::kTuned;
  const bool is_light = (rule && !writes) || plan::MayBeByteTable(node) || ir::IsPlumbing(node) ||
                        ir::IsOneOf(node, {"Assert", "PrintV2"});
  return !is_light && HasNumbers(original) ? ir::Role::kHost : ir::Role::kLight;
}

}  // namespace

Roles::Roles(const tf::GraphOptimizationPassOptions& options)
    : is_function_(options.is_function_graph) {
  if (options.partition_graphs->size() == 1) return;
  for (const auto& [device, graph] : *options.partition_graphs) {
    std::vector<tf::Node*> order;
    tf::GetReversePostOrder(*graph, &order);
    std::vector<bool> waits(graph->num_node_ids()), branches(graph->num_node_ids());
    for (const tf::Node* node : order) {
      if (!node->IsOp()) continue;
      waits[node->id()] = !node->IsSend() && (MayCommunicate(*node) || node->IsMerge() ||
                                              node->type_string() == ir::kStatefulRegionOp);
      branches[node->id()] = node->IsSwitch() || node->IsRecv();
      for (const tf::Node* input : node->in_nodes()) {
        waits[node->id()] = waits[node->id()] || waits[input->id()];
        branches[node->id()] = branches[node->id()] || branches[input->id()];
      }
      if (!node->IsSend()) continue;
      const std::string& name = tf::GetNodeAttrString(node->attrs(), "tensor_name");
      if (!waits[node->id()]) prompt_.insert(name);
      if (!branches[node->id()]) certain_.insert(name);
    }
  }
}

bool Roles::MustStayOutside(const tf::Node& original, const ir::Node& node) const {
  const tf::OpDef& op = original.op_def();
  // A session keeps one kernel for each stateful node, with its random stream, for all its graphs.
  const bool has_state =
      op.is_stateful() && !(is_function_ ? IsQuiet(node.op) : IsVariableOp(node.op));
  const auto is_function = [](auto& attribute) {
    return absl::StrContains(attribute.type(), "func");
  };
  return has_state || node.may_wait || original.IsArg() || original.IsRetval() ||
         TouchesReference(original) || absl::c_any_of(op.attr(), is_function) ||
         IsForeignOp(node.op) ||
         IsOfFamily(node.op,
                    {"ControlTrigger", "Inplace", "Ref", "Tenon", "_ParallelConcat", "_Tenon"}) ||
         ir::IsOneOf(node, {"Placeholder", "PlaceholderV2"}) ||
         original.attrs().Find("_scoped_allocator") || original.attrs().Find("_forward_from");
}

void Roles::Assign(const tf::Node& original, ir::Node& node) const {
  const bool communicates = MayCommunicate(original);
  const std::string& name = tf::GetNodeAttrString(original.attrs(), "tensor_name");
  node.may_wait = communicates && !(original.IsRecv() && prompt_.contains(name));
  node.releases = communicates;
  node.may_be_dead = original.IsRecv() && !certain_.contains(name);
  node.role = MustStayOutside(original, node) ? ir::Role::kOutside : RoleInside(original, node);
}

bool IsSmallConstant(const tf::Node& node) {
  constexpr size_t kMostBytes = 4 << 10;  // As the graph has it, where equal elements are one.
  const tf::AttrValue* value = node.type_string() == "Const" ? node.attrs().Find("value") : nullptr;
  return value && value->ByteSizeLong() <= kMostBytes;
}

}  // namespace tenon
