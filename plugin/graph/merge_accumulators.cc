// A loop keeps each value that its gradient needs in a list of its own, which the gradient's loop
// pops. Carrying one list through both loops takes eight ops for each iteration, and an LSTM has
// thirteen. One stack does for them all.

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <tuple>

#include "plugin/graph/rewrites.h"
#include "plugin/kernels/private_ops.h"

namespace tenon::graph {
namespace {

// The nodes that carry a list, in the order in which they do.
enum Part { kEnter, kMerge, kSwitch, kStep, kNext, kParts };
using Carrier = std::array<Node*, kParts>;

struct Accumulator {
  Carrier forward, backward;  // Their steps are the push and the pop.
  Node* exit;
};

// The one node that takes this value, if that is an `op` and takes it first or is a Merge.
Node* SoleUser(const Edge& value, const std::string& op) {
  Node* found = nullptr;
  for (Node* user : value.node->users) {
    const auto uses = std::count(user->inputs.begin(), user->inputs.end(), value);
    if (uses && (uses > 1 || (found && found != user))) return nullptr;
    if (uses) found = user;
  }
  const bool fits = found && found->op == op && found->on_device && !found->must_stay &&
                    found->device == value.node->device &&
                    (op == "Merge" || found->inputs[0] == value);
  return fits ? found : nullptr;
}

std::optional<Carrier> Follow(Node* enter, const std::string& step) {
  Carrier c{enter};
  const bool is_whole = enter && enter->op == "Enter" && enter->on_device && !enter->must_stay &&
                        (c[kMerge] = SoleUser({enter}, "Merge")) &&
                        (c[kSwitch] = SoleUser({c[kMerge]}, "Switch")) &&
                        (c[kStep] = SoleUser({c[kSwitch], 1}, step)) &&
                        (c[kNext] = SoleUser({c[kStep]}, "NextIteration")) &&
                        SoleUser({c[kNext]}, "Merge") == c[kMerge];
  // Nothing may wait for a part, since it would then wait for the other lists' values too.
  const auto has_only = [&](Part part, size_t users) { return c[part]->users.size() == users; };
  if (!is_whole || !has_only(kEnter, 1) || !has_only(kMerge, 1) || !has_only(kNext, 1) ||
      c[kMerge]->inputs.size() != 2 || c[kSwitch]->has_controls()) {
    return std::nullopt;
  }
  return c;
}

std::optional<Accumulator> FindAccumulator(Node& enter) {
  const std::optional<Carrier> forward = Follow(&enter, "TensorListPushBack");
  if (!forward) return std::nullopt;
  // A stack checks neither shapes nor a length, which only a list of TensorFlow's own making is
  // sure to respect.
  const Node& list = *enter.inputs[0].node;
  if (list.op != "EmptyTensorList" || list.name.find("/accumulator") == std::string::npos)
    return std::nullopt;
  const Node& push = *(*forward)[kStep];
  Node* exit = SoleUser({(*forward)[kSwitch]}, "Exit");
  const std::optional<Carrier> backward =
      Follow(exit ? SoleUser({exit}, "Enter") : nullptr, "TensorListPopBack");
  if (!backward || push.users.size() != 1 || (*forward)[kSwitch]->users.size() != 2 ||
      (*backward)[kSwitch]->users.size() != 1 || (*backward)[kStep]->has_controls()) {
    return std::nullopt;
  }
  const Type type = push.inputs[1].type();
  if (type == Type::kOther || type == Type::kResource || type == Type::kVariant ||
      type != Edge{(*backward)[kStep], 1}.type()) {
    return std::nullopt;
  }
  return Accumulator{*forward, *backward, exit};
}

// `heir` takes over what the node waited for, and what waited for it.
void Retire(Node& node, Node& heir, std::map<Edge, Edge>& moved) {
  if (&node == &heir) return;
  heir.inputs.insert(heir.inputs.end(), node.inputs.begin() + node.data_inputs(),
                     node.inputs.end());
  moved[{&node, Edge::kControl}] = {&heir, Edge::kControl};
  node.removed = true;
}

void Merge(Graph& graph, const std::vector<Accumulator>& group, std::map<Edge, Edge>& moved) {
  const Accumulator& first = group[0];
  const auto add_step = [&](const Carrier& carrier, const char* op) -> Node& {
    Node& step = graph.Add(carrier[kStep]->name + "/_tenon", op, carrier[kStep]->device);
    step.inputs = {{carrier[kSwitch], 1}};
    step.output_types = {Type::kVariant};
    moved[{carrier[kStep]}] = {&step};
    return step;
  };
  Node &push = add_step(first.forward, kPushOp), &pop = add_step(first.backward, kPopOp);
  for (const Accumulator& each : group) {
    const Edge value = each.forward[kStep]->inputs[1];
    push.inputs.push_back(value);
    moved[{each.backward[kStep], 1}] = {&pop, static_cast<int>(pop.output_types.size())};
    pop.output_types.push_back(value.type());
    push.Absorb(*each.forward[kStep]), pop.Absorb(*each.backward[kStep]);
  }
  push.Set("Tin", pop.output_types), push.Set("Tout", push.output_types);
  pop.Set("Tin", push.output_types), pop.Set("Tout", pop.output_types);
  for (const Accumulator& each : group) {
    for (int part = 0; part < kParts; ++part) {
      Retire(*each.forward[part], part == kStep ? push : *first.forward[part], moved);
      Retire(*each.backward[part], part == kStep ? pop : *first.backward[part], moved);
    }
    Retire(*each.exit, *first.exit, moved);
  }
}

}  // namespace

void MergeAccumulators(Graph& graph, const std::vector<Node*>& order) {
  // By the two loops' conditions, and by when the push runs.
  std::map<std::tuple<Edge, Edge, int, std::string>, std::vector<Accumulator>> groups;
  for (Node* node : order) {
    if (const std::optional<Accumulator> found = FindAccumulator(*node)) {
      groups[{found->forward[kSwitch]->inputs[1], found->backward[kSwitch]->inputs[1],
              found->forward[kStep]->condition, node->device}]
          .push_back(*found);
    }
  }
  std::map<Edge, Edge> moved;
  for (const auto& [key, group] : groups) Merge(graph, group, moved);
  graph.Redirect(moved);
}

}  // namespace tenon::graph
