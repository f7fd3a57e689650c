// A loop that a region can run counts as one node. Every node then gets a level that never falls
// along an edge, and rises across any node or edge that a region cannot hold. Neighbours on one
// level form a region, and no path can leave it and return.

#include "plugin/passes/regions.h"

#include <algorithm>
#include <climits>
#include <map>
#include <tuple>

#include "plugin/ir/disjoint_sets.h"
#include "plugin/ir/ops.h"
#include "plugin/passes/frames.h"
#include "plugin/passes/waits.h"

namespace tenon::passes {
namespace {

using ir::Edge, ir::Node, ir::Role;

bool IsControlFlow(const Node& node) {
  return ir::IsOneOf(node,
                     {"Enter", "Exit", "LoopCond", "Merge", "NextIteration", "Switch", "_SwitchN"});
}

// Whether an iteration needs numbers from the one before. If not, as in tf.map_fn, TensorFlow runs
// several iterations side by side, which is worth more to its own kernels than a region is.
bool IsRecurrence(const Frame& frame) {
  return std::any_of(frame.nodes.begin(), frame.nodes.end(), [](const Node* node) {
    if (node->op != "NextIteration") return false;
    const DType type = node->output_types[0];
    const Node* source = node->inputs[0].node;
    while (source->op == "Identity") source = source->inputs[0].node;
    return type < DType::kBool && source->op != "Switch";
  });
}

// By frame: the outermost frame around it, itself included, that a region can run whole; or -1.
std::vector<int> FindWholeLoops(const Frames& frames) {
  std::vector<bool> fits(frames.list.size(), true);
  for (int i = static_cast<int>(frames.list.size()) - 1; i >= 0; --i) {
    const Frame& frame = frames.list[i];
    const auto has = [&](Role role) {
      return std::any_of(frame.nodes.begin(), frame.nodes.end(),
                         [&](const Node* node) { return node->role == role; });
    };
    fits[i] = fits[i] && !has(Role::kOutside) && IsPlainLoop(frame) &&
              (!has(Role::kHost) || IsRecurrence(frame));
    if (!fits[i] && frame.parent >= 0) fits[frame.parent] = false;
  }
  std::vector<int> whole;
  for (const Frame& frame : frames.list) {
    const int own = static_cast<int>(whole.size());
    whole.push_back(frame.parent >= 0 && fits[frame.parent] ? whole[frame.parent]
                    : fits[own]                             ? own
                                                            : -1);
  }
  return whole;
}

// The graph with each such loop as one node, and with only what the choice of regions depends on.
struct Outline {
  Outline(ir::Graph& original, const std::vector<Node*>& order) {
    const Frames frames(original, order);
    const std::vector<int> whole = FindWholeLoops(frames);
    std::vector<Node*> stand_ins(original.nodes.size()), loops(whole.size());
    for (Node* node : order) {
      const int frame = frames.of_node[node->id], loop = frame < 0 ? -1 : whole[frame];
      if (loop >= 0 && !loops[loop]) loops[loop] = &AddLoop(*node);
      stand_ins[node->id] = loop >= 0 ? loops[loop] : &AddNode(*node);
      members[stand_ins[node->id]->id].push_back(node);
    }
    for (const Node* node : order) {
      Node& user = *stand_ins[node->id];
      for (const Edge& input : node->inputs) {
        Node* source = stand_ins[input.node->id];
        const bool is_loop = source->op == ir::kLoopOp;
        if (source != &user)
          user.inputs.push_back({source, is_loop ? std::min(input.port, 0) : input.port});
      }
    }
    for (size_t i = 0; i < whole.size(); ++i) {
      if (whole[i] < 0) AddGate(frames.list[i], stand_ins);
    }
  }

  // Each Exit may depend on any Enter, through back edges, which levels do not follow.
  void AddGate(const Frame& frame, const std::vector<Node*>& stand_ins) {
    Node& gate = graph.Add("gate", "NoOp");
    members.emplace_back();
    for (const Node* node : frame.nodes) {
      if (ir::IsOneOf(*node, {"Enter", "RefEnter"}))
        gate.inputs.push_back({stand_ins[node->id], Edge::kControl});
      if (ir::IsOneOf(*node, {"Exit", "RefExit"}))
        stand_ins[node->id]->inputs.push_back({&gate, Edge::kControl});
    }
  }

  Node& AddLoop(const Node& enter) {
    Node& loop = graph.Add(enter.name, ir::kLoopOp);
    loop.role = Role::kTuned;
    loop.output_types = {DType::kFloat32};
    members.emplace_back();
    has_loops = true;
    return loop;
  }

  Node& AddNode(const Node& node) {
    Node& copy = graph.Add(node.name, node.op);
    copy.role = IsControlFlow(node) ? Role::kOutside : node.role;
    copy.output_types = node.output_types;
    copy.may_wait = node.may_wait;
    copy.releases = node.releases;
    copy.may_be_dead = node.may_be_dead;
    if (node.attributes.count("frame_name")) copy.attributes = node.attributes;
    if (node.op == "Const" && node.inputs.empty()) copy.role = Role::kOutside;
    members.emplace_back();
    return copy;
  }

  ir::Graph graph;
  std::vector<std::vector<Node*>> members;  // By id: the original nodes.
  bool has_loops = false;
};

// A region runs its steps one after another, and many of TensorFlow's kernels use one core. Those
// that could run side by side therefore stay with its executor. Returns whether there are any.
bool LeaveOutParallelHostOps(const ir::Graph& graph, const std::vector<Node*>& order) {
  std::vector<int> depth(graph.nodes.size());  // In host ops. Two of equal depth are independent.
  std::map<int, std::vector<Node*>> by_depth;
  for (Node* node : order) {
    for (const Edge& input : node->inputs) {
      if (!ir::IsBackEdge(input))
        depth[node->id] = std::max(depth[node->id], depth[input.node->id]);
    }
    if (node->role == Role::kHost) by_depth[++depth[node->id]].push_back(node);
  }
  bool found = false;
  for (const auto& [unused, nodes] : by_depth) {
    if (nodes.size() == 1) continue;
    for (Node* node : nodes) node->role = Role::kOutside;
    found = true;
  }
  return found;
}

class Levels {
 public:
  Levels(const ir::Graph& graph, const std::vector<Node*>& order)
      : waits_(GroupByWaits(graph, order)),
        level_(graph.nodes.size()),
        has_new_input_(graph.nodes.size()) {
    for (const Node* node : order) PlaceEarly(*node);
    for (auto node = order.rbegin(); node != order.rend(); ++node) MoveToUsers(**node);
  }

  // Equal for two nodes that one region may hold.
  auto Key(const Node& node) const {
    return std::tuple(level_[node.id], node.condition, waits_[node.id]);
  }

 private:
  static bool IsInside(const Node& node) { return node.role != Role::kOutside; }

  bool Joins(const Node& from, const Node& to) const {
    return IsInside(from) && IsInside(to) && from.condition == to.condition &&
           waits_[from.id] == waits_[to.id];
  }

  // Whether an op outside the regions makes this tensor out of another.
  static bool IsNewTensor(const Edge& value) {
    const Node& source = *value.node;
    const auto is_tensor = [](const Edge& edge) { return edge.type() < DType::kBool; };
    return is_tensor(value) && !IsInside(source) && !IsControlFlow(source) &&
           std::any_of(source.inputs.begin(), source.inputs.end(), is_tensor);
  }

  // Regions are on even levels, and other nodes on odd ones. Levels rise along a chain of the
  // others too, or one region would wait for all of the chain's tensors, and keep them alive.
  void PlaceEarly(const Node& node) {
    int level = 0;
    for (const Edge& input : node.inputs) {
      if (ir::IsBackEdge(input)) continue;
      const bool rises = IsInside(node) ? !Joins(*input.node, node) : IsNewTensor(input);
      level = std::max(level, level_[input.node->id] + rises);
      const bool is_new =
          IsNewTensor(input) || (!input.is_control() && has_new_input_[input.node->id]);
      has_new_input_[node.id] = has_new_input_[node.id] || is_new;
    }
    level_[node.id] = level + (level % 2 == IsInside(node));
  }

  // What follows from arguments and variables alone keeps nothing alive by waiting for its users.
  void MoveToUsers(const Node& node) {
    if (!IsInside(node) || has_new_input_[node.id]) return;
    int latest = INT_MAX;
    for (const Node* user : node.users)
      latest = std::min(latest, level_[user->id] - !Joins(node, *user));
    const auto is_there = [&](const Node* user) {
      const auto takes_value = [&](const Edge& e) { return e.node == &node && !e.is_control(); };
      return Joins(node, *user) && level_[user->id] == latest &&
             std::any_of(user->inputs.begin(), user->inputs.end(), takes_value);
    };
    if (std::any_of(node.users.begin(), node.users.end(), is_there)) level_[node.id] = latest;
  }

  const std::vector<int> waits_;
  std::vector<int> level_;
  std::vector<bool> has_new_input_;  // All by id.
};

}  // namespace

std::vector<std::vector<Node*>> FindRegions(ir::Graph& graph) {
  Outline outline(graph, graph.Index());
  const std::vector<Node*> order = outline.graph.Index();
  // A loop hands its gradient's loop what it has saved, which is cheapest within one region.
  const bool keeps_parts_apart =
      !outline.has_loops && LeaveOutParallelHostOps(outline.graph, order);
  const Levels levels(outline.graph, order);

  ir::DisjointSets sets(outline.graph.nodes.size());
  std::map<std::tuple<int, int, int>, int> first_with_key;
  for (const Node* node : order) {
    if (node->role == Role::kOutside) continue;
    if (!keeps_parts_apart)
      sets.Unite(node->id, first_with_key.emplace(levels.Key(*node), node->id).first->second);
    for (const Edge& input : node->inputs) {
      if (input.node->role != Role::kOutside && levels.Key(*input.node) == levels.Key(*node))
        sets.Unite(node->id, input.node->id);
    }
  }
  std::vector<bool> gains(outline.graph.nodes.size());
  for (const Node* node : order) {
    if (node->role == Role::kTuned) gains[sets.Find(node->id)] = true;
  }
  std::vector<std::vector<Node*>> regions;
  std::map<int, size_t> numbers;
  for (const Node* node : order) {
    const int set = sets.Find(node->id);
    if (!gains[set]) continue;
    const auto [entry, is_new] = numbers.emplace(set, regions.size());
    if (is_new) regions.emplace_back();
    const std::vector<Node*>& members = outline.members[node->id];
    regions[entry->second].insert(regions[entry->second].end(), members.begin(), members.end());
  }
  return regions;
}

}  // namespace tenon::passes
