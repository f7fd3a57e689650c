// Many of TensorFlow's optimizations apply to CPU nodes only: Grappler's rules for powers, chains
// of unary ops and fused convolutions, and the pass that chooses oneDNN's kernels. An op that will
// take the host route should get them all, so it passes for a CPU node while they run.

#include "absl/strings/match.h"
#include "plugin/compute/isa.h"
#include "plugin/host/dtypes.h"
#include "plugin/host/kernels.h"
#include "plugin/placement/steps.h"
#include "plugin/plan/number_types.h"
#include "tensorflow/core/public/session_options.h"
#include "tensorflow/core/util/util.h"

namespace tenon::placement {
namespace {

// Stateful ops are left out, since a session remembers their devices. No rule concerns them.
bool MayPassForCpu(const tf::Node& node) {
  return IsTenon(node.assigned_device_name()) && !node.op_def().is_stateful() &&
         !IsPlumbing(node) && !CallsFunction(node);
}

// Whether the node does arithmetic for which Tenon has no rule.
bool IsHostArithmetic(const tf::Node& node) {
  bool has_float32 = false, has_other_numbers = false;
  for (const tf::DataTypeVector* types : {&node.input_types(), &node.output_types()}) {
    for (const tf::DataType type : *types) {
      if (type == tf::DT_VARIANT) return false;
      has_float32 |= type == tf::DT_FLOAT;
      has_other_numbers |= type != tf::DT_FLOAT && type != tf::DT_BOOL && type != tf::DT_INT32 &&
                           type != tf::DT_INT64;
    }
  }
  if (!has_other_numbers) return has_float32 && !plan::HasRule(node.type_string());
  std::vector<DType> inputs;
  for (const tf::DataType type : node.input_types()) inputs.push_back(DTypeOf(type));
  return !node.num_outputs() ||
         !plan::HasRule(node.type_string(), inputs, DTypeOf(node.output_type(0)));
}

// With nothing to fuse and no weights to keep, a tuned kernel only adds conversions to the same
// instructions that oneDNN uses.
bool IsBetterAloneOnOneDnn(const tf::Node& node) {
  return node.num_outputs() && node.output_type(0) == tf::DT_BFLOAT16 && tf::IsMKLEnabled() &&
         HasExtension(Extension::kBFloat16Dots) && plan::Multiplies(node.type_string());
}

// This rewrite is a CPU rule too, and is meant for the very ops that have tuned kernels.
bool AsksForBfloat16(const Options& options) {
  if (!options.session_options) return false;
  const auto& rewrites = options.session_options->config.graph_options().rewrite_options();
  return rewrites.auto_mixed_precision_onednn_bfloat16() == tf::RewriterConfig::ON ||
         rewrites.auto_mixed_precision_mkl() == tf::RewriterConfig::ON;
}

}  // namespace

void ShowHostOpsAsCpu(tf::Graph& graph, const Options& options) {
  const bool shows_all = AsksForBfloat16(options);
  const bool is_eager = IsEagerOp(options.debug_filename_prefix);
  for (tf::Node* node : graph.op_nodes()) {
    if (MayPassForCpu(*node) &&
        (shows_all || IsHostArithmetic(*node) || (is_eager && IsBetterAloneOnOneDnn(*node))))
      Place(*node, CpuAlias(node->assigned_device_name()));
  }
}

void ResolveAliases(tf::Graph& graph, const Options&) {
  for (tf::Node* node : graph.op_nodes()) {
    const std::optional<std::string> device = FromCpuAlias(node->assigned_device_name());
    if (!device) continue;
    Place(*node, *device);
    if (!HasTenonKernel(*node)) MakeGuest(*node, /*is_placed_on_cpu=*/false);
  }
}

void ShowGuestsAsCpu(tf::Graph& graph, const Options& options) {
  for (tf::Node* node : graph.op_nodes()) {
    const tf::AttrValue* is_placed_on_cpu = node->attrs().Find(kPlacedOnCpuAttribute);
    if (!is_placed_on_cpu) continue;
    const std::string& device = node->assigned_device_name();
    Place(*node, is_placed_on_cpu->b() ? FirstCpuBeside(device) : CpuAlias(device));
    const std::string label = tf::GetNodeAttrString(node->attrs(), kCpuLabelAttribute);
    for (const char* name : {kLabelAttribute, kCpuLabelAttribute, kPlacedOnCpuAttribute})
      node->ClearAttr(name);
    if (!label.empty()) node->AddAttr(kLabelAttribute, label);
  }
  ShowHostOpsAsCpu(graph, options);
}

void ReturnToPartition(tf::Graph& graph, const Options& options) {
  const auto partition = absl::c_find_if(*options.partition_graphs,
                                         [&](auto& each) { return each.second.get() == &graph; });
  for (tf::Node* node : graph.op_nodes()) {
    if (!IsFirstCpu(node->assigned_device_name())) continue;
    MoveFromCpu(*node, partition->first);
  }
  ResolveAliases(graph, options);
}

}  // namespace tenon::placement
