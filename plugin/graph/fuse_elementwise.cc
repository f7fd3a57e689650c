// The general fusion. Each cluster of element-wise ops, sums, reshapes and variable updates becomes
// one op, together with the product or convolution that feeds it, if nothing else needs that.
// Batch norm, layer norm, activations, their gradients and every optimizer are such clusters.

#include <algorithm>
#include <atomic>
#include <iterator>
#include <set>

#include "plugin/compute/fusion/program.h"
#include "plugin/graph/clusters.h"
#include "plugin/graph/recompute.h"
#include "plugin/graph/rewrites.h"
#include "plugin/kernels/private_ops.h"

namespace tenon::graph {
namespace {

using Cluster = std::vector<Node*>;

std::vector<int64_t> AttributeOf(const Node& node) {
  for (const char* name : {"alpha", "keep_dims", "validate_shape"}) {
    if (node.attributes.count(name)) return {node.Get<int64_t>(name)};
  }
  return node.Get<std::vector<int64_t>>("squeeze_dims");
}

class Fuser {
 public:
  Fuser(Graph& graph, const Cluster& cluster)
      : graph_(graph), cluster_(cluster), members_(cluster.begin(), cluster.end()) {}

  // Adds the fused node, and notes in `moved` what stands for each edge that left the cluster.
  void Fuse(std::map<Edge, Edge>& moved) {
    const bool updates =
        std::any_of(cluster_.begin(), cluster_.end(), [](Node* n) { return WritesVariable(*n); });
    Node* head = updates ? nullptr : FindHead();
    // A v1 session shares stateful kernels between its graphs by name.
    static std::atomic<int> serial{0};
    const std::string name =
        cluster_.back()->name + "/_tenon" + (updates ? std::to_string(++serial) : "");
    Node& fused = graph_.Add(name,
                             head      ? kPrivatePrefix + head->op
                             : updates ? kUpdateOp
                                       : kFusedOp,
                             cluster_[0]->device);
    fused.on_device = true;
    if (head) {
      fused.inputs = head->inputs;
      fused.Absorb(*head);
      slots_[{head}] = program_.inputs++;
      program_.has_head = head->removed = true;
    }
    AddInputs(fused);
    for (Node* node : cluster_) AddInstruction(*node);

    for (Node* node : cluster_) {
      if (IsUsedOutside(*node)) {
        moved[{node}] = {&fused, static_cast<int>(fused.output_types.size())};
        fused.output_types.push_back(node->output_types[0]);
        program_.outputs.push_back(slots_.at({node}));
      }
      moved[{node, Edge::kControl}] = {&fused, Edge::kControl};
      fused.Absorb(*node);
      node->removed = true;
    }
    fused.Set("Tout", fused.output_types);
    fused.Set(kProgramAttribute, program_.Serialize());
    fused.Set(kChainAttribute, head ? Cluster{head} : Cluster());
  }

 private:
  bool IsUsedOutside(Node& node) const {
    return std::any_of(node.users.begin(), node.users.end(), [&](Node* user) {
      return !members_.count(user) &&
             std::count(user->inputs.begin(), user->inputs.end(), Edge{&node});
    });
  }

  // Of two, as at the end of a residual block, the later one: its input is still in the cache.
  Node* FindHead() const {
    Node* head = nullptr;
    for (Node* node : cluster_) {
      for (const Edge& input : node->inputs) {
        Node& source = *input.node;
        if (input.type() == Type::kFloat &&
            std::count(std::begin(kHeadOps), std::end(kHeadOps), source.op) &&
            source.data_inputs() == 2 && CanAbsorb(*node, source)) {
          head = &source;
        }
      }
    }
    return head;
  }

  void AddInputs(Node& fused) {
    std::set<Edge> controls;
    for (const Node* node : cluster_) {
      for (const Edge& input : node->inputs) {
        if (members_.count(input.node)) continue;
        if (input.is_control()) {
          controls.insert(input);
        } else if (slots_.emplace(input, program_.inputs).second) {
          ++program_.inputs;
          fused.inputs.push_back(input);
        }
      }
    }
    std::vector<Type> types;
    for (const Edge& input : fused.inputs) types.push_back(input.type());
    fused.Set("Tin", types);
    fused.inputs.insert(fused.inputs.end(), controls.begin(), controls.end());
  }

  void AddInstruction(Node& node) {
    slots_[{&node}] = program_.inputs + static_cast<int>(program_.instructions.size());
    fusion::Instruction& instruction = program_.instructions.emplace_back();
    instruction.op = node.op;
    instruction.attribute = AttributeOf(node);
    for (int i = 0; i < node.data_inputs(); ++i)
      instruction.arguments.push_back(slots_.at(node.inputs[i]));
  }

  Graph& graph_;
  const Cluster& cluster_;
  const std::set<const Node*> members_;
  fusion::Program program_;
  std::map<Edge, int> slots_;
};

}  // namespace

void FuseElementwise(Graph& graph, const std::vector<Node*>& order) {
  std::map<Edge, Edge> moved;
  std::vector<Cluster> clusters = FindClusters(graph, order);
  const auto only_passes = [](const Cluster& cluster) {
    return std::none_of(cluster.begin(), cluster.end(), [](Node* node) { return Computes(*node); });
  };
  clusters.erase(std::remove_if(clusters.begin(), clusters.end(), only_passes), clusters.end());
  RecomputeCheapValues(graph, order, clusters);
  graph.Index();
  for (const Cluster& cluster : clusters) Fuser(graph, cluster).Fuse(moved);
  for (Node& node : graph.nodes) {
    // A function names its reads and assignments as its effects, so their names have to remain.
    if (node.removed && node.must_stay)
      node.op = "NoOp", node.inputs = {{&node, Edge::kControl}}, node.removed = false;
  }
  graph.Redirect(moved);
}

}  // namespace tenon::graph
