// Marks the inputs of products and convolutions whose packed form is worth keeping between runs.

#include <algorithm>
#include <iterator>
#include <set>

#include "plugin/graph/rewrites.h"
#include "plugin/kernels/private_ops.h"

namespace tenon::graph {
namespace {

// Follows a value back through the nodes that only pass it on.
Edge Origin(Edge edge) {
  for (;; edge = edge.node->inputs[0]) {
    const Node& node = *edge.node;
    if (node.op == "Merge" && edge.port == 0 && edge.type() == Type::kResource) {
      const auto entry = std::find_if_not(node.inputs.begin(), node.inputs.end(), IsBackEdge);
      return entry == node.inputs.end() ? edge : Origin(*entry);
    }
    if (node.op != "Identity" && node.op != "Enter" && node.op != "Switch" && node.op != "Reshape")
      return edge;
  }
}

bool OnlyReadsOrPasses(const Node& node) {
  static const auto& ops = *new std::set<std::string>{
      "Enter",          "Exit",           "Identity", "Merge",        "NextIteration",
      "ReadVariableOp", "ResourceGather", "Switch",   "VariableShape"};
  return ops.count(node.op);
}

}  // namespace

// Marking too much costs time and never a result, since the cache hears of every write.
void MarkSteadyWeights(Graph&, const std::vector<Node*>& order) {
  std::set<Edge> written;
  for (const Node* node : order) {
    for (const Edge& input : node->inputs) {
      if (input.type() == Type::kResource && !OnlyReadsOrPasses(*node))
        written.insert(Origin(input));
    }
  }
  for (Node* node : order) {
    if (!node->on_device || !std::count(std::begin(kHeadOps), std::end(kHeadOps), node->op))
      continue;
    std::vector<int64_t> steady, looped;
    for (int i = 0; i < node->data_inputs(); ++i) {
      const Node& source = *Origin(node->inputs[i]).node;
      // In a loop, even weights in training last a sequence. The backward loop pops them from a
      // list, as it does activations, but only weights are a MatMul's transposed second operand.
      const bool is_read = source.op == "ReadVariableOp";
      const bool in_loop =
          is_read ? source.inputs[0].node->op == "Enter" || node->inputs[i].node->op == "Enter"
                  : source.op == "TensorListPopBack" && i == 1 && node->Get<int64_t>("transpose_b");
      if (in_loop) looped.push_back(i);
      if (source.op == "Const" || in_loop || (is_read && !written.count(Origin(source.inputs[0]))))
        steady.push_back(i);
    }
    if (!steady.empty()) node->Set(kSteadyAttribute, steady);
    if (!looped.empty()) node->Set(kLoopAttribute, looped);
  }
}

}  // namespace tenon::graph
