#include "plugin/plan/function.h"

#include <algorithm>
#include <functional>

#include "plugin/ir/ops.h"

namespace tenon::plan {
namespace {

using ir::Edge, ir::Node;

struct Dead : Tensor {
  bool IsExclusive() const override { return false; }
  bool IsBorrowed() const override { return false; }
};

// These wait for their first user, so that they seldom have to pass from one plan to the next.
bool IsDeferred(const Node& node) {
  return !node.users.empty() && ir::IsOneOf(node, {"Const", "EmptyTensorList", "ReadVariableOp",
                                                   "TensorListFromTensor", "TensorListReserve"});
}

std::vector<const Node*> Order(ir::Graph& graph) {
  std::vector<const Node*> order;
  std::vector<bool> is_placed(graph.nodes.size());
  std::vector<std::pair<const Node*, size_t>> path;  // Each with its next input.
  for (const Node* root : graph.Index()) {
    if (root->op == ir::kArgumentOp) is_placed[root->id] = true;
    if (!is_placed[root->id] && !IsDeferred(*root)) path.emplace_back(root, 0);
    while (!path.empty()) {
      auto& [node, next] = path.back();
      if (next == node->inputs.size()) {
        is_placed[node->id] = true;
        order.push_back(node);
        path.pop_back();
      } else if (const Node* input = node->inputs[next++].node; !is_placed[input->id]) {
        path.emplace_back(input, 0);
      }
    }
  }
  return order;
}

void SetSlot(std::vector<int>& slots, const Node& node, int slot) {
  const size_t index = node.Get<int64_t>("index");
  slots.resize(std::max(slots.size(), index + 1), -1);
  slots[index] = slot;
}

}  // namespace

const TensorPtr& DeadTensor() {
  // It has no owner, so copying it touches no shared count.
  static const auto& dead = *new TensorPtr(TensorPtr(), new Dead);
  return dead;
}

Function::Function(ir::Graph& graph)
    : graph(graph),
      order(Order(graph)),
      positions(graph.nodes.size(), -1),
      first_slots(graph.nodes.size()),
      is_conditional(graph.nodes.size()) {
  const auto add_slots = [&](const Node& node) {
    first_slots[node.id] = static_cast<int>(last_uses.size());
    last_uses.resize(last_uses.size() + 1 + node.output_types.size(), -1);
  };
  for (const Node& node : graph.nodes) {
    if (node.op != ir::kArgumentOp) continue;
    add_slots(node);
    SetSlot(arguments, node, first_slots[node.id] + 1);
  }
  for (int position = 0; position < static_cast<int>(order.size()); ++position) {
    const Node& node = *order[position];
    positions[node.id] = position;
    add_slots(node);
    for (const Edge& input : node.inputs) {
      last_uses[Slot(input)] = position;
      if (input.node->op == "Const") last_uses[first_slots[input.node->id]] = position;
      if (is_conditional[input.node->id] || ir::IsOneOf(*input.node, {"Switch", "_SwitchN"}))
        is_conditional[node.id] = true;
    }
    if (node.op == ir::kResultOp) {
      SetSlot(results, node, first_slots[node.id] + 1);
      last_uses.back() = static_cast<int>(order.size());
    }
    if (node.loop) inner[&node] = std::make_unique<Function>(node.loop->iteration);
    if (node.op == "RandomUniform") streams[&node] = std::make_shared<kernels::RandomStream>(node);
  }
}

}  // namespace tenon::plan
