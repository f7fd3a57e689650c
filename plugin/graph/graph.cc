#include "plugin/graph/graph.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "plugin/graph/fact_sets.h"
#include "plugin/trace/trace.h"

namespace tenon::graph {
namespace {

// A node runs if all of a set of facts hold: that a Switch chose a port, that a Merge got a value,
// that a frame was entered. Each distinct set has a number.
class Conditions : FactSets {
 public:
  int Of(const Node& node) {
    int condition = 0;
    for (const Edge& input : node.inputs) {
      if (!IsBackEdge(input)) condition = Join(condition, OfEdge(input));
    }
    if (Is(node, "Merge")) {
      // A loop's Merges all run in the same iterations. Any other stands alone.
      const auto enter = std::find_if(node.inputs.begin(), node.inputs.end(),
                                      [](Edge e) { return Is(*e.node, "Enter"); });
      const bool in_loop = enter != node.inputs.end() &&
                           std::any_of(node.inputs.begin(), node.inputs.end(), IsBackEdge);
      return Only("merge " + (in_loop ? enter->node->Get<std::string>("frame_name") : node.name));
    }
    // What enters a loop unchanged is there in every iteration, so it adds no condition inside.
    if (Is(node, "Enter")) return Only("merge " + node.Get<std::string>("frame_name"));
    if (Is(node, "Exit") || node.op == "_Recv" || node.op == "_HostRecv")
      return Only("left " + node.name);
    return condition;
  }

 private:
  static bool Is(const Node& node, const std::string& op) {
    return node.op == op || node.op == "Ref" + op;
  }

  int OfEdge(const Edge& edge) {
    const Node& source = *edge.node;
    if (edge.is_control() || (!Is(source, "Switch") && source.op != "_SwitchN"))
      return source.condition;
    const Edge& choice = source.inputs[1];
    return Join(source.condition, Only(choice.node->name + ":" + std::to_string(choice.port) + "=" +
                                       std::to_string(edge.port)));
  }
};

}  // namespace

Type Edge::type() const {
  return port >= 0 && port < static_cast<int>(node->output_types.size()) ? node->output_types[port]
                                                                         : Type::kOther;
}

bool Edge::operator<(const Edge& other) const {
  return std::tie(node->id, port) < std::tie(other.node->id, other.port);
}

void Node::Absorb(const Node& part) {
  std::string added = part.Get<std::string>(trace::kFusedNodesAttribute);
  added += (added.empty() ? "" : ", ") + part.name + " (" + part.op + ")";
  // In place, since a cluster may have thousands of parts.
  for (auto* values : {&attributes, &changes}) {
    const auto [entry, is_new] = values->try_emplace(trace::kFusedNodesAttribute, added);
    if (!is_new) std::get<std::string>(entry->second) += ", " + added;
  }
}

int Node::data_inputs() const {
  return static_cast<int>(
      std::count_if(inputs.begin(), inputs.end(), [](Edge e) { return !e.is_control(); }));
}

Node& Graph::Add(const std::string& name, const std::string& op, const std::string& device) {
  std::string unique = name;
  while (const int uses = names_[unique]++)
    unique = name + "_" + std::to_string(names_[name] + uses);
  return nodes.emplace_back(Node{static_cast<int>(nodes.size()), unique, op, device});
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
  for (Node& node : nodes) {
    for (Edge& input : node.inputs) {
      if (const auto found = moved.find(input); found != moved.end()) input = found->second;
    }
  }
}

bool CanAbsorb(const Node& user, const Node& producer) {
  return producer.users.size() == 1 && !producer.must_stay && !producer.has_controls() &&
         producer.device == user.device && producer.condition == user.condition;
}

}  // namespace tenon::graph
