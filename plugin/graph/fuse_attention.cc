// A product, perhaps a scale, Softmax and another product become one op, unless something else,
// such as a gradient, needs the scores.

#include <utility>

#include "plugin/graph/rewrites.h"
#include "plugin/kernels/private_ops.h"

namespace tenon::graph {
namespace {

// Returns "" unless the node is a product of two float32 operands.
std::string EquationOf(const Node& node) {
  if (!node.on_device || node.data_inputs() != 2 || node.inputs[0].type() != Type::kFloat)
    return "";
  if (node.op == "Einsum") return node.Get<std::string>("equation");
  if (node.op != "BatchMatMulV2") return "";
  return std::string(node.Get<int64_t>("adj_x") ? "...ba," : "...ab,") +
         (node.Get<int64_t>("adj_y") ? "...cb" : "...bc") + "->...ac";
}

}  // namespace

void FuseAttention(Graph& graph, const std::vector<Node*>& order) {
  std::map<Edge, Edge> moved;
  for (Node* last : order) {
    const std::string values = EquationOf(*last);
    if (values.empty() || last->must_stay || last->has_controls()) continue;
    Node* softmax = last->inputs[0].node;
    if (softmax->op != "Softmax" || !CanAbsorb(*last, *softmax)) continue;
    std::vector<Node*> chain = {softmax, last};
    if (Node* scale = softmax->inputs[0].node; scale->op == "Mul" && CanAbsorb(*softmax, *scale)) {
      if (scale->inputs[0].node->op == "Const") std::swap(scale->inputs[0], scale->inputs[1]);
      if (scale->inputs[1].node->op != "Const") continue;
      chain.insert(chain.begin(), scale);
    }
    Node* first = chain[0]->inputs[0].node;
    if (first->removed || EquationOf(*first).empty() || !CanAbsorb(*chain[0], *first)) continue;
    chain.insert(chain.begin(), first);

    Node& fused = graph.Add(last->name + "/_tenon", kAttentionOp, last->device);
    for (Node* node : chain) {
      fused.inputs.insert(fused.inputs.end(), node->inputs.begin() + (node != first),
                          node->inputs.end());
      fused.Absorb(*node);
      node->removed = true;
    }
    fused.output_types = {Type::kFloat};
    fused.Set("Tin", std::vector(fused.inputs.size(), Type::kFloat));
    fused.Set("Tout", fused.output_types);
    fused.Set(kChainAttribute, chain);
    fused.Set(kScoresAttribute, EquationOf(*first));
    fused.Set(kValuesAttribute, values);
    for (const int port : {0, Edge::kControl}) moved[{last, port}] = {&fused, port};
  }
  graph.Redirect(moved);
}

}  // namespace tenon::graph
