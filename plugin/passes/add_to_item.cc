// The gradient of reading one item of a list is a whole new list with that one item set, which is
// then added to the sum so far. Over a sequence that takes time in the square of its length.
// Adding to the one item gives the same values.

#include <algorithm>

#include "plugin/ir/ops.h"
#include "plugin/passes/passes.h"

namespace tenon::passes {
namespace {

using ir::Edge, ir::Node;

bool IsGradientOfRead(const Node& sum, const Node& set) {
  if (set.op != "TensorListSetItem" || !CanAbsorb(sum, set) || !IsFloat(set.inputs[2].type()))
    return false;
  // The sum would also check that the two lists are alike, as a gradient's are.
  const Node& empty = *set.inputs[0].node;
  return empty.op == "TensorListReserve" && CanAbsorb(set, empty) &&
         empty.name.find("TensorListGetItem_grad/") != std::string::npos;
}

// Makes `set` add its value to that item of `list`.
void AddInto(ir::Graph& graph, const Edge& list, Node& set) {
  const DType type = set.inputs[2].type();
  const auto add = [&](const char* op, std::vector<Edge> inputs, const char* type_attribute,
                       DType result) -> Node& {
    Node& node = graph.Add(set.name + "/" + op, op);
    node.inputs = std::move(inputs);
    node.output_types = {result};
    node.may_be_tuned = true;
    node.Set(type_attribute, type);
    return node;
  };
  const Edge index = set.inputs[1], value = set.inputs[2];
  // An item that was never set reads as zeros of this shape.
  Node& shape = add("Shape", {value}, "T", DType::kInt32);
  shape.Set("out_type", DType::kInt32);
  Node& item = add("TensorListGetItem", {list, index, {&shape}}, "element_dtype", type);
  set.inputs[0].node->removed = true;
  Node& sum = add("AddV2", {{&item}, value}, "T", type);
  sum.Set(ir::kAccumulatesAttribute, int64_t{1});
  set.inputs = {list, index, {&sum}};
}

}  // namespace

void AddToItem(ir::Graph& graph, const std::vector<Node*>& order) {
  std::map<Edge, Edge> moved;
  for (Node* sum : order) {
    if (sum->op != "AddN" || !sum->may_be_tuned || sum->has_controls()) continue;
    std::vector<Edge> terms = sum->inputs;
    const auto reads = std::stable_partition(terms.begin(), terms.end(), [&](const Edge& term) {
      return !IsGradientOfRead(*sum, *term.node);
    });
    if (reads - terms.begin() > 1 || terms.size() < 2) continue;
    for (size_t i = 1; i < terms.size(); ++i) AddInto(graph, terms[i - 1], *terms[i].node);
    sum->removed = true;
    for (const int port : {0, Edge::kControl}) moved[{sum, port}] = {terms.back().node, port};
  }
  graph.Redirect(moved);
}

}  // namespace tenon::passes
