// A matmul, perhaps a scale, Softmax and another matmul become one op, unless something else, such
// as a gradient, needs the scores.

#include <utility>

#include "plugin/ir/ops.h"
#include "plugin/passes/passes.h"

namespace tenon::passes {
namespace {

using ir::Edge, ir::Node;

// Returns "" unless the node multiplies two float32 operands.
std::string EquationOf(const Node& node) {
  if (!node.may_be_tuned || node.data_inputs() != 2 || node.inputs[0].type() != DType::kFloat32)
    return "";
  if (node.op == "Einsum") return node.Get<std::string>("equation");
  if (node.op != "BatchMatMulV2") return "";
  return std::string(node.Get<int64_t>("adj_x") ? "...ba," : "...ab,") +
         (node.Get<int64_t>("adj_y") ? "...cb" : "...bc") + "->...ac";
}

// Each node of the chain takes the one before it as its first input.
void MoveIntoBody(const std::vector<Node*>& chain, Node& fused) {
  fused.body = std::make_shared<ir::Graph>();
  Node* previous = nullptr;
  for (Node* node : chain) {
    std::vector<Edge> inputs;
    if (previous) inputs.push_back({previous});
    while (inputs.size() < node->inputs.size()) {
      const Edge input = node->inputs[inputs.size()];
      inputs.push_back({&fused.body->AddArgument(fused.data_inputs(), input.type())});
      fused.inputs.push_back(input);
    }
    previous = &fused.body->AddCopy(*node);
    previous->inputs = std::move(inputs);
    fused.Absorb(*node);
    node->removed = true;
  }
  fused.body->AddResult(0, {previous});
}

}  // namespace

void FuseAttention(ir::Graph& graph, const std::vector<Node*>& order) {
  std::map<Edge, Edge> moved;
  for (Node* last : order) {
    const std::string values = EquationOf(*last);
    if (values.empty() || last->has_controls()) continue;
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

    Node& fused = graph.Add(last->name, ir::kAttentionOp);
    fused.may_be_tuned = true;
    fused.output_types = {DType::kFloat32};
    fused.Set("scores", EquationOf(*first));
    fused.Set("values", values);
    MoveIntoBody(chain, fused);
    for (const int port : {0, Edge::kControl}) moved[{last, port}] = {&fused, port};
  }
  graph.Redirect(moved);
}

}  // namespace tenon::passes
