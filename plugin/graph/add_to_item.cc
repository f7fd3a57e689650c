// The gradient of reading one item of a list is a whole new list with that one item set, which is
// then added to the sum so far. Over a sequence that takes time in the square of its length.
// Adding to the one item gives the same values.

#include <algorithm>

#include "plugin/graph/rewrites.h"

namespace tenon::graph {
namespace {

bool IsGradientOfRead(const Node& sum, const Node& set) {
  if (set.op != "TensorListSetItem" || !CanAbsorb(sum, set) || set.inputs[2].type() != Type::kFloat)
    return false;
  // The sum would also check that the two lists are alike, as a gradient's are.
  const Node& empty = *set.inputs[0].node;
  return empty.op == "TensorListReserve" && CanAbsorb(set, empty) &&
         empty.name.find("TensorListGetItem_grad/") != std::string::npos;
}

// Makes `set` add its value to that item of `list`.
void AddInto(Graph& graph, const Edge& list, Node& set) {
  const auto add = [&](const char* op, std::vector<Edge> inputs, const char* type_attribute,
                       Type result) -> Node& {
    Node& node = graph.Add(set.name + "/" + op, op, set.device);
    node.inputs = std::move(inputs), node.output_types = {result}, node.on_device = true;
    node.Set(type_attribute, Type::kFloat);
    return node;
  };
  const Edge index = set.inputs[1], value = set.inputs[2];
  // An item that was never set reads as zeros of this shape.
  Node& shape = add("Shape", {value}, "T", Type::kInt32);
  shape.Set("out_type", Type::kInt32);
  Node& item = add("TensorListGetItem", {list, index, {&shape}}, "element_dtype", Type::kFloat);
  set.inputs[0].node->removed = true;
  set.inputs = {list, index, {&add("AddV2", {{&item}, value}, "T", Type::kFloat)}};
}

}  // namespace

void AddToItem(Graph& graph, const std::vector<Node*>& order) {
  std::map<Edge, Edge> moved;
  for (Node* sum : order) {
    if (sum->op != "AddN" || !sum->on_device || sum->must_stay || sum->has_controls()) continue;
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

}  // namespace tenon::graph
