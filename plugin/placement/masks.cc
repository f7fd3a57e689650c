// A causal mask starts as a tensor of ones. For a known length Grappler would fold it, and all that
// follows from it, into constants with an element for each score. A plan needs no memory for such a
// mask (plan/mask_rules.cc), so one input of its first op hides behind a placeholder meanwhile.

#include <vector>

#include "absl/strings/match.h"
#include "plugin/placement/steps.h"
#include "tensorflow/core/graph/algorithm.h"
#include "tensorflow/core/graph/node_builder.h"

namespace tenon::placement {
namespace {

constexpr char kSuffix[] = "/_tenon_unfolded";

bool StartsMask(const tf::Node& node) {
  const tf::Node* input = nullptr;
  return (node.type_string() == "MatrixBandPart" ||
          (node.type_string() == "Cumsum" && node.output_type(0) == tf::DT_INT32)) &&
         IsTenon(node.assigned_device_name()) && node.input_node(0, &input).ok() &&
         (input->type_string() == "Fill" || input->type_string() == "OnesLike");
}

// By id: whether a softmax depends on the node.
std::vector<bool> FindSourcesOfSoftmax(const tf::Graph& graph) {
  std::vector<const tf::Node*> softmaxes;
  for (const tf::Node* node : graph.op_nodes()) {
    if (node->type_string() == "Softmax") softmaxes.push_back(node);
  }
  std::vector<bool> found(graph.num_node_ids());
  tf::ReverseDFSFrom(graph, softmaxes, [&](const tf::Node* node) { found[node->id()] = true; }, {});
  return found;
}

}  // namespace

void HideMasks(tf::Graph& graph, const Options&) {
  std::vector<tf::Node*> starts;
  for (tf::Node* node : graph.op_nodes()) {
    if (StartsMask(*node)) starts.push_back(node);
  }
  if (starts.empty()) return;
  const std::vector<bool> reaches_softmax = FindSourcesOfSoftmax(graph);
  for (tf::Node* node : starts) {
    const tf::Edge* edge = nullptr;
    tf::Node* placeholder = nullptr;
    if (reaches_softmax[node->id()] && node->input_edge(1, &edge).ok() &&
        tf::NodeBuilder(node->name() + kSuffix, "PlaceholderWithDefault")
            .Input(edge->src(), edge->src_output())
            .Attr("shape", tf::PartialTensorShape())
            .Finalize(&graph, &placeholder)
            .ok()) {
      Place(*placeholder, node->assigned_device_name());
      graph.UpdateEdge(placeholder, 0, node, 1).IgnoreError();
    }
  }
}

void RestoreMasks(tf::Graph& graph, const Options&) {
  std::vector<tf::Node*> placeholders;
  for (tf::Node* node : graph.op_nodes()) {
    if (absl::EndsWith(node->name(), kSuffix)) placeholders.push_back(node);
  }
  for (tf::Node* placeholder : placeholders) {
    for (const tf::Edge* in : placeholder->in_edges()) {
      for (const tf::Edge* out : placeholder->out_edges()) {
        if (in->IsControlEdge() || out->IsControlEdge()) {
          graph.AddControlEdge(in->src(), out->dst());
        } else {
          graph.AddEdge(in->src(), in->src_output(), out->dst(), out->dst_input());
        }
      }
    }
    graph.RemoveNode(placeholder);
  }
}

}  // namespace tenon::placement
