// Every node gets a level that never falls along an edge, and rises across any node or edge that
// cannot be fused. Neighbours on one level then form a cluster, and no path can leave it and
// return.

#include "plugin/graph/clusters.h"

#include <algorithm>
#include <climits>
#include <map>
#include <numeric>
#include <set>

#include "plugin/compute/fusion/values.h"
#include "plugin/graph/waits.h"

namespace tenon::graph {
namespace {

// Planning recurses through a cluster, and its time grows faster than the cluster does.
constexpr size_t kLargestCluster = 256;
constexpr int kMostInputs = 32;  // Of one node.
// How far back from an assignment the read of its variable is looked for.
constexpr size_t kMostSearched = 256;

bool IsOneOf(const Node& node, std::initializer_list<const char*> ops) {
  return std::count(ops.begin(), ops.end(), node.op);
}

bool IsData(Type type) { return type == Type::kFloat || type == Type::kBool; }

bool HasFusibleTypes(const Node& node) {
  for (int i = 0; i < node.data_inputs(); ++i) {
    const Type type = node.inputs[i].type();
    const bool takes_integers =
        i == 1 && IsOneOf(node, {"BroadcastTo", "ExpandDims", "Mean", "Reshape", "Sum", "Tile"});
    const bool takes_variable = i == 0 && (WritesVariable(node) || node.op == "ReadVariableOp");
    if (takes_integers   ? type != Type::kInt32 && type != Type::kInt64
        : takes_variable ? type != Type::kResource
                         : !IsData(type) || (WritesVariable(node) && type != Type::kFloat)) {
      return false;
    }
  }
  if (IsOneOf(node, {"Cast", "ReadVariableOp"}))
    return node.output_types == std::vector{Type::kFloat};
  return true;
}

bool MayFuse(const Node& node) {
  const std::string format = node.Get<std::string>("data_format");
  // Where only the name has to stay, a NoOp takes it.
  const bool may_go =
      !node.must_stay || WritesVariable(node) || (node.op == "ReadVariableOp" && !node.is_fetched);
  return node.on_device && may_go && fusion::IsSupported(node.op) && node.data_inputs() > 0 &&
         node.data_inputs() <= kMostInputs && HasFusibleTypes(node) &&
         (format.empty() || format == "NHWC") &&
         (node.op != "Equal" || node.Get<int64_t>("incompatible_shape_error"));
}

// Orders the nodes so that a chain, such as one variable's update, ends before the next one begins.
// Cutting that order into parts then cuts few edges.
std::vector<Node*> DepthFirst(const std::vector<Node*>& nodes) {
  std::set<Node*> unseen(nodes.begin(), nodes.end());
  std::vector<Node*> order;
  std::vector<std::pair<Node*, size_t>> path;  // Each with its next input.
  for (auto root = nodes.rbegin(); root != nodes.rend(); ++root) {
    if (unseen.erase(*root)) path.emplace_back(*root, 0);
    while (!path.empty()) {
      auto& [node, next] = path.back();
      if (next == node->inputs.size()) {
        order.push_back(node);
        path.pop_back();
      } else if (Node* input = node->inputs[next++].node; unseen.erase(input)) {
        path.emplace_back(input, 0);
      }
    }
  }
  return order;
}

class Finder {
 public:
  Finder(const Graph& graph, const std::vector<Node*>& order)
      : order_(order),
        waits_(GroupByWaits(graph, order)),
        small_(GuessSmallValues(order)),
        fusible_(graph.nodes.size()),
        level_(graph.nodes.size()),
        leader_(graph.nodes.size()) {
    std::iota(leader_.begin(), leader_.end(), 0);
  }

  std::vector<std::vector<Node*>> Find() {
    ChooseNodes();
    PlaceEarly();
    MoveToUsers();
    for (const Node* node : order_) {
      for (const Edge& input : node->inputs) {
        if (Joins(*input.node, *node) && level_[input.node->id] == level_[node->id])
          leader_[Leader(input.node->id)] = Leader(node->id);
      }
    }
    std::map<int, std::vector<Node*>> members;
    for (Node* node : order_) {
      if (fusible_[node->id]) members[Leader(node->id)].push_back(node);
    }
    std::vector<std::vector<Node*>> clusters;
    for (auto& [leader, nodes] : members) {
      if (nodes.size() > kLargestCluster) nodes = DepthFirst(nodes);
      const size_t parts = (nodes.size() - 1) / kLargestCluster + 1;
      for (size_t i = 0; i < parts; ++i) {
        clusters.emplace_back(nodes.begin() + nodes.size() * i / parts,
                              nodes.begin() + nodes.size() * (i + 1) / parts);
      }
    }
    return clusters;
  }

 private:
  int Leader(int id) {
    while (leader_[id] != id) id = leader_[id] = leader_[leader_[id]];
    return id;
  }

  bool Joins(const Node& from, const Node& to) const {
    // A function's result waits for every update. Joining them through it would make each wait for
    // all of the gradients.
    if (WritesVariable(from) && !(from.inputs[0] == to.inputs[0])) return false;
    return fusible_[from.id] && fusible_[to.id] && from.device == to.device &&
           from.condition == to.condition && waits_[from.id] == waits_[to.id];
  }

  static bool UsesValue(const Node& user, const Node& node) {
    return std::any_of(user.inputs.begin(), user.inputs.end(),
                       [&](Edge e) { return e.node == &node && !e.is_control(); });
  }

  // Whether the value is computed from that variable's, which must then exist. Any other
  // assignment may be the one that creates it.
  bool Reads(const Node& node, const Edge& variable, std::set<int>& seen) const {
    if (node.op == "ReadVariableOp") return node.inputs[0] == variable;
    if (!fusible_[node.id] || seen.size() > kMostSearched || !seen.insert(node.id).second)
      return false;
    return std::any_of(node.inputs.begin(), node.inputs.end(),
                       [&](Edge e) { return !e.is_control() && Reads(*e.node, variable, seen); });
  }

  void ChooseNodes() {
    std::set<Edge> written;
    for (const Node* node : order_) {
      bool fusible = MayFuse(*node);
      if (std::set<int> seen; fusible && node->op == "AssignVariableOp")
        fusible = Reads(*node->inputs[1].node, node->inputs[0], seen);
      // A shape is worth taking in only if that spares its tensor from being stored.
      if (fusible && node->op == "Shape")
        fusible = fusible_[node->inputs[0].node->id] && Computes(*node->inputs[0].node);
      fusible_[node->id] = fusible;
      if (fusible && WritesVariable(*node)) written.insert(node->inputs[0]);
    }
    // Outside a cluster a read is free, and it would cost a copy to hand its value out of one.
    for (const Node* node : order_) {
      if (node->op != "ReadVariableOp" || !fusible_[node->id]) continue;
      const auto can_take = [&](const Node* user) {
        return Joins(*node, *user) || !UsesValue(*user, *node);
      };
      fusible_[node->id] = written.count(node->inputs[0]) &&
                           std::all_of(node->users.begin(), node->users.end(), can_take);
    }
  }

  // Whether an op that cannot be fused makes this tensor out of another.
  bool IsNewTensor(const Edge& value) const {
    const Node& source = *value.node;
    const auto is_tensor = [](const Edge& edge) { return edge.type() == Type::kFloat; };
    return is_tensor(value) && !fusible_[source.id] && Computes(source) &&
           !IsOneOf(source, {"Enter", "Exit", "Merge", "Switch"}) &&
           std::any_of(source.inputs.begin(), source.inputs.end(), is_tensor);
  }

  // Fusible nodes are on even levels, and the others on odd ones. Levels rise along a chain of the
  // others too, or one cluster would wait for all of the chain's tensors, and keep them alive.
  void PlaceEarly() {
    for (const Node* node : order_) {
      int level = 0;
      for (const Edge& input : node->inputs) {
        if (IsBackEdge(input)) continue;
        const bool rises = fusible_[node->id] ? !Joins(*input.node, *node) : IsNewTensor(input);
        level = std::max(level, level_[input.node->id] + rises);
      }
      level_[node->id] = level + (level % 2 == fusible_[node->id]);
    }
  }

  // Whether computing the node on that level would keep more tensors alive until then than it
  // frees.
  bool CostsMemory(const Node& node, int level, const std::vector<int>& last_use) const {
    std::set<Edge> prolonged;
    for (const Edge& input : node.inputs) {
      const bool is_held_anyway = IsOneOf(*input.node, {"_Arg", "Enter", "ReadVariableOp"});
      if (input.type() == Type::kFloat && !small_.count(input.node) && !is_held_anyway &&
          last_use[input.node->id] < level) {
        prolonged.insert(input);
      }
    }
    return prolonged.size() > !small_.count(&node);
  }

  // What only later nodes need, such as a factor of a gradient, is better computed among them
  // than stored until then.
  void MoveToUsers() {
    std::vector<int> last_use(level_.size());
    const auto note_uses = [&](const Node& node) {
      for (const Edge& input : node.inputs) {
        if (!input.is_control())
          last_use[input.node->id] = std::max(last_use[input.node->id], level_[node.id]);
      }
    };
    for (const Node* node : order_) note_uses(*node);
    for (auto at = order_.rbegin(); at != order_.rend(); ++at) {
      const Node& node = **at;
      if (!fusible_[node.id] || node.op == "Shape") continue;
      int latest = INT_MAX;
      for (const Node* user : node.users)
        latest = std::min(latest, level_[user->id] - !Joins(node, *user));
      const auto is_there = [&](const Node* user) {
        return Joins(node, *user) && level_[user->id] == latest && UsesValue(*user, node);
      };
      if (std::none_of(node.users.begin(), node.users.end(), is_there)) continue;
      // Going past one op, to the next cluster, holds the inputs for no longer than that op runs.
      if (latest > level_[node.id] + 2 && CostsMemory(node, latest, last_use)) continue;
      level_[node.id] = latest;
      note_uses(node);
    }
  }

  const std::vector<Node*>& order_;
  const std::vector<int> waits_;
  const std::set<const Node*> small_;
  std::vector<bool> fusible_;
  std::vector<int> level_, leader_;  // All by id.
};

}  // namespace

std::set<const Node*> GuessSmallValues(const std::vector<Node*>& order) {
  std::set<const Node*> small;
  const auto is_small = [&](Edge e) { return e.is_control() || small.count(e.node); };
  for (const Node* node : order) {
    const bool keeps_size =
        fusion::IsSupported(node->op) && !IsOneOf(*node, {"BroadcastTo", "Tile"});
    if (IsOneOf(*node, {"BiasAddGrad", "Const", "Mean", "Sum"}) ||
        (keeps_size && std::all_of(node->inputs.begin(), node->inputs.end(), is_small))) {
      small.insert(node);
    }
  }
  return small;
}

bool WritesVariable(const Node& node) {
  return IsOneOf(node, {"AssignAddVariableOp", "AssignSubVariableOp", "AssignVariableOp"});
}

bool Computes(const Node& node) {
  return !IsOneOf(node, {"ExpandDims", "Identity", "ReadVariableOp", "Reshape", "Shape", "Squeeze",
                         "StopGradient"});
}

std::vector<std::vector<Node*>> FindClusters(const Graph& graph, const std::vector<Node*>& order) {
  return Finder(graph, order).Find();
}

}  // namespace tenon::graph
