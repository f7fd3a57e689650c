// Grappler takes every CPU to have 256 MB. In a model that needs more, it turns each AddN into
// additions to a temporary variable, which no region can hold. This puts the AddN back: a plan adds
// its terms one by one anyway.

#include <map>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "plugin/host/dtypes.h"
#include "plugin/placement/steps.h"
#include "tensorflow/core/graph/algorithm.h"
#include "tensorflow/core/graph/node_builder.h"

namespace tenon::placement {
namespace {

tf::Node* InputNode(const tf::Node& node, int index) {
  tf::Node* input = nullptr;
  return node.input_node(index, &input).ok() ? input : nullptr;
}

// `last` is the DestroyTemporaryVariable, and has the AddN's name.
void RestoreSum(tf::Graph& graph, tf::Node& last) {
  const std::string prefix = last.name() + "/tmp_var";
  tf::Node* const assign = InputNode(last, 0);
  if (!assign || assign->name() != prefix + "_initializer") return;
  std::vector<tf::Node*> parts = {&last, assign, InputNode(*assign, 0)};
  std::map<int, tf::NodeBuilder::NodeOut> terms;
  for (tf::Node* user : assign->out_nodes()) {
    if (user == &last) continue;
    absl::string_view name = user->name();
    const tf::Edge* term = nullptr;
    int index;
    if (!absl::ConsumePrefix(&name, prefix + "_accum_") || !absl::SimpleAtoi(name, &index) ||
        !user->input_edge(1, &term).ok()) {
      return;
    }
    terms[index] = {term->src(), term->src_output()};
    parts.push_back(user);
  }
  const auto is_part = [&](const tf::Node* node) { return absl::c_linear_search(parts, node); };
  tf::NodeBuilder builder(last.name(), "AddN");
  for (const tf::Node* part : parts) {
    if (part != &last && !absl::c_all_of(part->out_nodes(), is_part)) return;
    for (const tf::Edge* edge : part->in_edges()) {
      if (edge->IsControlEdge() && !is_part(edge->src())) builder.ControlInput(edge->src());
    }
  }
  std::vector<tf::NodeBuilder::NodeOut> inputs;
  for (const auto& [index, term] : terms) inputs.push_back(term);
  tf::Node* sum = nullptr;
  if (!builder.Input(inputs).Finalize(&graph, &sum).ok()) return;
  Place(*sum, last.assigned_device_name());
  for (const tf::Edge* edge : last.out_edges())
    graph.AddEdge(sum, edge->src_output(), edge->dst(), edge->dst_input());
  tf::Node* const zeros = InputNode(*assign, 1);
  for (tf::Node* part : parts) graph.RemoveNode(part);
  if (zeros->name() == prefix + "_zeros" && zeros->out_edges().empty()) graph.RemoveNode(zeros);
}

}  // namespace

void RestoreSums(tf::Graph& graph, const Options&) {
  std::vector<tf::Node*> found;
  for (tf::Node* node : graph.op_nodes()) {
    if (node->type_string() == "DestroyTemporaryVariable" &&
        IsTenon(node->assigned_device_name()) && IsFloat(DTypeOf(node->output_type(0)))) {
      found.push_back(node);
    }
  }
  for (tf::Node* node : found) RestoreSum(graph, *node);
  if (!found.empty()) tf::FixupSourceAndSinkEdges(&graph);
}

}  // namespace tenon::placement
