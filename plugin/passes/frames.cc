#include "plugin/passes/frames.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "plugin/ir/ops.h"

namespace tenon::passes {
namespace {

using ir::Edge, ir::Node;

bool IsLoopMerge(const Node& node) {
  return node.op == "Merge" && std::any_of(node.inputs.begin(), node.inputs.end(), ir::IsBackEdge);
}

bool IsLoopSwitch(const Node& node) {
  return node.op == "Switch" && node.inputs[1].node->op == "LoopCond";
}

bool HasPlainPlace(const Node& node) {
  const auto all_users = [&](const auto& test) {
    return std::all_of(node.users.begin(), node.users.end(), test);
  };
  if (node.op == "Enter" && !node.Get<int64_t>("is_constant"))
    return node.users.size() == 1 && IsLoopMerge(*node.users[0]);
  if (node.op == "NextIteration") return node.users.size() == 1 && IsLoopMerge(*node.users[0]);
  if (node.op == "Exit") {
    const Node& source = *node.inputs[0].node;
    return IsLoopSwitch(source) && node.inputs[0].port == 0 && !node.has_controls() &&
           IsLoopMerge(*source.inputs[0].node);
  }
  if (IsLoopSwitch(node)) {
    // Nothing but an Exit may run after the last test.
    const Edge left{const_cast<Node*>(&node), 0};
    return all_users([&](const Node* user) {
      return user->op == "Exit" || !std::count(user->inputs.begin(), user->inputs.end(), left);
    });
  }
  if (!IsLoopMerge(node)) return true;
  const auto enters = [](const Edge& input) {
    return input.node->op == "Enter" && !input.node->Get<int64_t>("is_constant");
  };
  const Edge value_index{const_cast<Node*>(&node), 1};
  return node.inputs.size() == 2 && node.data_inputs() == 2 &&
         std::any_of(node.inputs.begin(), node.inputs.end(), enters) &&
         std::count_if(node.users.begin(), node.users.end(),
                       [](const Node* user) { return IsLoopSwitch(*user); }) <= 1 &&
         all_users([&](const Node* user) {
           return !std::count(user->inputs.begin(), user->inputs.end(), value_index);
         });
}

}  // namespace

Frames::Frames(const ir::Graph& graph, const std::vector<Node*>& order)
    : of_node(graph.nodes.size(), -1) {
  std::map<std::pair<int, std::string>, int> by_name;
  for (Node* node : order) {
    int frame = -1;
    for (const Edge& input : node->inputs) {
      if (ir::IsBackEdge(input)) continue;
      const int source = of_node[input.node->id];
      const bool leaves = ir::IsOneOf(*input.node, {"Exit", "RefExit"}) && source >= 0;
      frame = std::max(frame, leaves ? list[source].parent : source);
    }
    if (ir::IsOneOf(*node, {"Enter", "RefEnter"})) {
      const auto [entry, is_new] =
          by_name.emplace(std::pair(frame, node->Get<std::string>("frame_name")), list.size());
      if (is_new) list.push_back({frame});
      frame = entry->second;
    }
    of_node[node->id] = frame;
    if (frame >= 0) list[frame].nodes.push_back(node);
  }
}

bool IsPlainLoop(const Frame& frame) {
  const auto count = [&](const auto& test) {
    return std::count_if(frame.nodes.begin(), frame.nodes.end(), test);
  };
  return count([](const Node* node) { return node->op == "LoopCond"; }) == 1 &&
         count([](const Node* node) { return IsLoopMerge(*node); }) > 0 &&
         count([](const Node* node) { return !HasPlainPlace(*node); }) == 0;
}

}  // namespace tenon::passes
