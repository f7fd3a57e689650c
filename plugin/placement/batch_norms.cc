// With oneDNN on, Grappler joins a batch norm and its ReLU on any device, into an op that only
// oneDNN runs. This parts them again, so that both can be a convolution's epilogue.

#include <vector>

#include "plugin/host/dtypes.h"
#include "plugin/placement/steps.h"
#include "tensorflow/core/framework/node_def_util.h"
#include "tensorflow/core/graph/node_builder.h"
#include "tensorflow/core/util/util.h"

namespace tenon::placement {
namespace {

bool IsBatchNormWithRelu(const tf::Node& node) {
  return node.type_string() == "_FusedBatchNormEx" && IsTenon(node.assigned_device_name()) &&
         IsFloat(DTypeOf(node.output_type(0))) && node.num_inputs() == 5 &&
         tf::GetNodeAttrString(node.attrs(), "activation_mode") == "Relu";
}

void Part(tf::Graph& graph, tf::Node& joined) {
  tf::NodeDef definition = joined.def();
  definition.set_op("FusedBatchNormV3");
  for (const char* name : {"activation_mode", "num_side_inputs"})
    definition.mutable_attr()->erase(name);
  const absl::StatusOr<tf::Node*> norm = graph.AddNode(std::move(definition));
  tf::Node* relu = nullptr;
  if (!norm.ok()) return;
  if (!tf::NodeBuilder(joined.name() + "/Relu", "Relu").Input(*norm).Finalize(&graph, &relu).ok())
    return graph.RemoveNode(*norm);
  for (tf::Node* node : {*norm, relu}) Place(*node, joined.assigned_device_name());
  for (const tf::Edge* edge : joined.in_edges())
    graph.AddEdge(edge->src(), edge->src_output(), *norm, edge->dst_input());
  for (const tf::Edge* edge : joined.out_edges())
    graph.AddEdge(edge->src_output() > 0 ? *norm : relu, edge->src_output(), edge->dst(),
                  edge->dst_input());
  graph.RemoveNode(&joined);
}

}  // namespace

void RestoreBatchNorms(tf::Graph& graph, const Options&) {
  if (!tf::IsMKLEnabled()) return;
  std::vector<tf::Node*> found;
  for (tf::Node* node : graph.op_nodes()) {
    if (IsBatchNormWithRelu(*node)) found.push_back(node);
  }
  for (tf::Node* node : found) Part(graph, *node);
}

}  // namespace tenon::placement
