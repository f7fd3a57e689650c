// A forward pass hands its gradient x - mean beside x, or both 0.5 x and -0.7 x. Writing each to
// memory and reading it back costs far more than the arithmetic. No shapes are known here, so
// sizes are guessed from the ops; a wrong guess costs time and never changes a result.

#include "plugin/graph/recompute.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "plugin/compute/elementwise.h"
#include "plugin/graph/clusters.h"

namespace tenon::graph {
namespace {

// The most ops that are repeated, one after another, for one value.
constexpr int kLongestChain = 3;
constexpr int kNoCluster = -1;

class Recomputer {
 public:
  Recomputer(Graph& graph, const std::vector<Node*>& order,
             std::vector<std::vector<Node*>>& clusters)
      : graph_(graph), clusters_(clusters), small_(GuessSmallValues(order)) {
    for (size_t i = 0; i < clusters.size(); ++i) {
      for (const Node* node : clusters[i]) cluster_of_[node] = static_cast<int>(i);
    }
  }

  void Serve(int cluster) {
    std::vector<Node*>& members = clusters_[cluster];
    std::set<Edge> wanted;
    at_hand_.clear(), copies_.clear(), added_.clear();
    for (const Node* node : members) {
      for (const Edge& input : node->inputs) {
        if (input.is_control() || ClusterOf(input.node) == cluster) continue;
        (IsStoredOnlyFor(cluster, *input.node) ? wanted : at_hand_).insert(input);
      }
    }
    TakeCommonSources(wanted);
    std::map<Edge, Edge> replaced;
    for (const Edge& value : wanted) {
      if (IsFree(value, kLongestChain)) replaced[value] = Obtain(value);
    }
    for (Node* node : members) {
      for (Edge& input : node->inputs) {
        if (const auto found = replaced.find(input); found != replaced.end()) input = found->second;
      }
    }
    members.insert(members.begin(), added_.begin(), added_.end());
  }

 private:
  int ClusterOf(const Node* node) const {
    const auto found = cluster_of_.find(node);
    return found == cluster_of_.end() ? kNoCluster : found->second;
  }

  bool IsCheap(const Node& node) const {
    const std::optional<Elementwise> function = Elementwise::Find(node.op);
    return function && function->cost == 1 && ClusterOf(&node) != kNoCluster &&
           !node.has_controls() && !small_.count(&node) && node.output_types[0] == Type::kFloat;
  }

  bool IsStoredOnlyFor(int cluster, const Node& node) const {
    return IsCheap(node) && std::all_of(node.users.begin(), node.users.end(), [&](Node* user) {
             return ClusterOf(user) == cluster || ClusterOf(user) == ClusterOf(&node);
           });
  }

  bool IsAtHand(const Edge& value) const {
    return at_hand_.count(value) || small_.count(value.node);
  }

  // Whether the value can be had from what is at hand, within `steps` ops.
  bool IsFree(const Edge& value, int steps) const {
    if (IsAtHand(value)) return true;
    const std::vector<Edge>& inputs = value.node->inputs;
    return steps > 0 && IsCheap(*value.node) &&
           std::all_of(inputs.begin(), inputs.end(), [&](Edge e) { return IsFree(e, steps - 1); });
  }

  // The value, and then each one that is all that the one before it lacks.
  std::vector<Edge> Sources(const Edge& value) const {
    std::vector<Edge> chain = {value};
    while (chain.size() <= kLongestChain && IsCheap(*chain.back().node)) {
      std::set<Edge> lacking;
      for (const Edge& input : chain.back().node->inputs) {
        if (!IsAtHand(input)) lacking.insert(input);
      }
      if (lacking.size() != 1) break;
      chain.push_back(*lacking.begin());
    }
    return chain;
  }

  // One stored tensor can stand for several that follow from it.
  void TakeCommonSources(const std::set<Edge>& wanted) {
    std::vector<std::vector<Edge>> chains;
    std::map<Edge, int> uses;
    for (const Edge& value : wanted) {
      if (IsFree(value, kLongestChain)) continue;
      for (const Edge& source : chains.emplace_back(Sources(value))) ++uses[source];
    }
    for (const std::vector<Edge>& chain : chains) {
      const auto shared =
          std::find_if(chain.begin(), chain.end(), [&](Edge e) { return uses[e] > 1; });
      if (shared != chain.end()) at_hand_.insert(*shared);
    }
  }

  // For a value that is free.
  Edge Obtain(const Edge& value) {
    if (IsAtHand(value)) return value;
    if (!copies_.count(value)) {
      const Node& original = *value.node;
      Node& copy = graph_.Add(original.name + "/again", original.op, original.device);
      copy.on_device = true;
      copy.attributes = original.attributes, copy.output_types = original.output_types;
      for (const Edge& input : original.inputs) copy.inputs.push_back(Obtain(input));
      added_.push_back(copies_[value] = &copy);
    }
    return {copies_[value]};
  }

  Graph& graph_;
  std::vector<std::vector<Node*>>& clusters_;
  std::map<const Node*, int> cluster_of_;
  const std::set<const Node*> small_;

  // For the cluster that is being served.
  std::set<Edge> at_hand_;
  std::map<Edge, Node*> copies_;
  std::vector<Node*> added_;
};

}  // namespace

void RecomputeCheapValues(Graph& graph, const std::vector<Node*>& order,
                          std::vector<std::vector<Node*>>& clusters) {
  // An input may then have changed by the time of the second computation.
  if (std::any_of(order.begin(), order.end(), [](Node* node) { return node->writes_in_place; }))
    return;
  Recomputer recomputer(graph, order, clusters);
  for (size_t i = 0; i < clusters.size(); ++i) recomputer.Serve(static_cast<int>(i));
}

}  // namespace tenon::graph
