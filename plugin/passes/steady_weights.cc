// Marks the inputs of matmuls and convolutions whose packed form is worth keeping between runs.

#include <algorithm>
#include <set>

#include "plugin/ir/ops.h"
#include "plugin/passes/passes.h"

namespace tenon::passes {
namespace {

using ir::Edge, ir::Node;

// Follows a value back through the nodes that only pass it on, in some layout or type.
Edge Source(Edge edge) {
  for (;; edge = edge.node->inputs[0]) {
    const Node& node = *edge.node;
    if (node.op == "Merge" && edge.port == 0 && edge.type() == DType::kResource) {
      const auto entry = std::find_if_not(node.inputs.begin(), node.inputs.end(), ir::IsBackEdge);
      return entry == node.inputs.end() ? edge : Source(*entry);
    }
    if (!ir::IsOneOf(node, {"Cast", "Enter", "ExpandDims", "Identity", "Reshape", "Squeeze",
                            "Switch", "Transpose"}))
      return edge;
  }
}

}  // namespace

// Marking too much costs time and never a result, since the cache hears of every write.
void MarkSteadyWeights(ir::Graph&, const std::vector<Node*>& order) {
  std::set<Edge> written;
  for (const Node* node : order) {
    for (const Edge& input : node->inputs) {
      if (input.type() == DType::kResource && !OnlyReadsOrPasses(*node))
        written.insert(Source(input));
    }
  }
  // Such filters will change, even if another function applies their gradients.
  const bool trains_filters = std::any_of(order.begin(), order.end(), [](const Node* node) {
    return ir::IsOneOf(*node, {"Conv2DBackpropFilter", "Conv3DBackpropFilterV2"});
  });
  for (Node* node : order) {
    const bool is_transposed =
        !trains_filters && ir::IsOneOf(*node, {"Conv2DBackpropInput", "Conv3DBackpropInputV2"});
    if (!node->may_be_tuned || !(is_transposed || ir::MultipliesByWeights(*node))) continue;
    std::vector<int64_t> steady, looped;
    for (int i = 0; i < node->data_inputs(); ++i) {
      const Node& source = *Source(node->inputs[i]).node;
      // In a loop, even weights in training last a sequence. The backward loop pops them from a
      // list, as it does activations, but only weights are a MatMul's transposed second operand.
      const bool is_read = source.op == "ReadVariableOp";
      const bool in_loop =
          is_read ? source.inputs[0].node->op == "Enter" || node->inputs[i].node->op == "Enter"
                  : source.op == "TensorListPopBack" && i == 1 && node->Get<int64_t>("transpose_b");
      if (in_loop) looped.push_back(i);
      if (source.op == "Const" || (is_read && !written.count(Source(source.inputs[0]))))
        steady.push_back(i);
    }
    if (!steady.empty()) node->Set(ir::kSteadyAttribute, steady);
    if (!looped.empty()) node->Set(ir::kLoopAttribute, looped);
  }
}

}  // namespace tenon::passes
