#include "plugin/ir/graph.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "plugin/ir/conditions.h"
#include "plugin/ir/ops.h"

namespace tenon::ir {

DType Edge::type() const {
  const bool exists = port >= 0 && port < static_cast<int>(node->output_types.size());
  return exists ? node->output_types[port] : DType::kOther;
}

bool Edge::operator<(const Edge& other) const {
  return std::tie(node->id, port) < std::tie(other.node->id, other.port);
}

void Node::Absorb(const Node& part) { absorbed += part.Parts() + ", "; }

std::string Node::Parts() const { return absorbed + name + " (" + op + ")"; }

int Node::data_inputs() const {
  return static_cast<int>(
      std::count_if(inputs.begin(), inputs.end(), [](Edge e) { return !e.is_control(); }));
}

Node& Graph::Add(const std::string& name, const std::string& op) {
  return nodes.emplace_back(Node{static_cast<int>(nodes.size()), name, op});
}

Node& Graph::AddCopy(const Node& node) {
  Node& copy = nodes.emplace_back(node);
  copy.id = static_cast<int>(nodes.size()) - 1;
  copy.inputs.clear();
  copy.removed = false;
  return copy;
}

Node& Graph::AddArgument(int index, DType type) {
  Node& node = Add("argument_" + std::to_string(index), kArgumentOp);
  node.attributes["index"] = int64_t{index};
  node.output_types = {type};
  return node;
}

Node& Graph::AddResult(int index, const Edge& value) {
  Node& node = Add("result_" + std::to_string(index), kResultOp);
  node.attributes["index"] = int64_t{index};
  node.inputs = {value};
  node.output_types = {value.type()};
  return node;
}

std::vector<Node*> Graph::Index() {
  std::vector<int> waiting(nodes.size());
  std::vector<Node*> order;
  size_t count = 0;
  for (Node& node : nodes) node.users.clear();
  for (Node& node : nodes) {
    if (node.removed) continue;
    ++count;
    for (const Edge& input : node.inputs) {
      input.node->users.push_back(&node);
      waiting[node.id] += !IsBackEdge(input);
    }
    if (!waiting[node.id]) order.push_back(&node);
  }
  Conditions conditions;
  for (size_t i = 0; i < order.size(); ++i) {
    Node& node = *order[i];
    node.condition = conditions.Of(node);
    if (IsBackEdge({&node})) continue;
    for (Node* user : node.users) {
      if (!--waiting[user->id]) order.push_back(user);
    }
  }
  return order.size() == count ? order : std::vector<Node*>();
}

void Graph::Redirect(const std::map<Edge, Edge>& moved) {
  if (moved.empty()) return;
  for (Node& node : nodes) {
    for (Edge& input : node.inputs) {
      if (const auto found = moved.find(input); found != moved.end()) input = found->second;
    }
  }
}

Edge Origin(Edge edge) {
  while (edge.node->op == "Identity" && !edge.is_control()) edge = edge.node->inputs[0];
  return edge;
}

bool Loop::IsInvariant(int variable) const {
  const Edge next = Origin(results[variable]->inputs[0]);
  return next.node == switches[variable] && next.port == 1;
}

bool CanAbsorb(const Node& user, const Node& producer) {
  return producer.users.size() == 1 && producer.may_be_tuned && !producer.has_controls() &&
         producer.condition == user.condition;
}

}  // namespace tenon::ir
