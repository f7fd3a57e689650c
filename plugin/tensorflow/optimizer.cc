#include "plugin/tensorflow/optimizer.h"

#include <atomic>
#include <map>
#include <set>

#include "absl/strings/match.h"
#include "plugin/device/names.h"
#include "plugin/ir/ops.h"
#include "plugin/passes/passes.h"
#include "plugin/passes/regions.h"
#include "plugin/settings/settings.h"
#include "plugin/tensorflow/nodes.h"
#include "plugin/tensorflow/region_op.h"
#include "plugin/tensorflow/roles.h"
#include "tensorflow/core/common_runtime/optimization_registry.h"
#include "tensorflow/core/framework/graph.pb.h"
#include "tensorflow/core/graph/algorithm.h"

namespace tenon {
namespace {

using ir::Edge, ir::Node;
using Options = tf::GraphOptimizationPassOptions;

// One partition in both forms.
struct Partition {
  Partition(tf::Graph& source, const Options& options) : source(source) {
    const Roles roles(options);
    std::vector<Node*> by_source(source.num_node_ids());
    for (tf::Node* original : source.op_nodes()) {
      by_source[original->id()] =
          &AddNode(graph, original->def(), original->op_def(), original->output_types());
      originals.push_back(original);
    }
    for (Node& node : graph.nodes) {
      node.inputs.resize(originals[node.id]->num_inputs());
      for (const tf::Edge* edge : originals[node.id]->in_edges()) {
        if (!edge->src()->IsOp()) continue;
        const Edge input{by_source[edge->src()->id()], edge->src_output()};
        (edge->IsControlEdge() ? node.inputs.emplace_back() : node.inputs[edge->dst_input()]) =
            input;
      }
      // TensorFlow's edges come in no fixed order, and the same graph must give the same plan.
      const auto controls = node.inputs.begin() + originals[node.id]->num_inputs();
      std::sort(controls, node.inputs.end());
      is_whole &=
          std::all_of(node.inputs.begin(), controls, [](const Edge& input) { return input.node; });
      if (is_whole) roles.Assign(*originals[node.id], node);
    }
  }

  tf::Graph& source;
  ir::Graph graph;
  std::vector<tf::Node*> originals;  // By id.
  bool is_whole = true;
};

// A region's node, while its edges are being found.
struct Region {
  std::vector<Node*> members;
  tf::GraphDef body;
  std::map<Edge, int> indices;  // In `body`: of a member, an argument or a constant's copy.
  std::vector<Edge> inputs, outputs;
  std::set<Edge> controls;
  tf::Node* node = nullptr;
};

class Rewriter {
 public:
  Rewriter(Partition& partition, const std::vector<std::vector<Node*>>& members)
      : partition_(partition), regions_(members.size()), region_of_(partition.graph.nodes.size()) {
    for (size_t i = 0; i < members.size(); ++i) {
      regions_[i].members = members[i];
      for (const Node* member : members[i]) region_of_[member->id] = &regions_[i];
    }
  }

  absl::Status Rewrite() {
    for (Region& region : regions_) WriteBody(region);
    for (const Node& node : partition_.graph.nodes) {
      for (const Edge& input : node.inputs) {
        if (!region_of_[node.id]) Export(input);
      }
    }
    for (Region& region : regions_) TF_RETURN_IF_ERROR(AddRegionNode(region));
    Connect();
    for (const Node& node : partition_.graph.nodes) {
      if (region_of_[node.id]) partition_.source.RemoveNode(Original(node));
    }
    for (const Node* constant : copied_) {
      if (!region_of_[constant->id] && Original(*constant)->out_edges().empty())
        partition_.source.RemoveNode(Original(*constant));
    }
    tf::FixupSourceAndSinkEdges(&partition_.source);
    return absl::OkStatus();
  }

 private:
  tf::Node* Original(const Node& node) const { return partition_.originals[node.id]; }

  tf::NodeDef& AddCopy(Region& region, const Node& node) {
    region.indices[{const_cast<Node*>(&node), Edge::kControl}] = region.body.node_size();
    tf::NodeDef& copy = *region.body.add_node();
    copy = Original(node)->def();
    copy.clear_input();
    for (const auto& [name, value] : node.changes)
      tf::SetAttrValue(std::get<Shape>(value), &(*copy.mutable_attr())[name]);
    return copy;
  }

  void Export(const Edge& edge) {
    Region* const region = region_of_[edge.node->id];
    if (region && !edge.is_control() && output_ports_.emplace(edge, region->outputs.size()).second)
      region->outputs.push_back(edge);
  }

  static std::string NameOf(const Region& region, const Edge& edge) {
    const int index = region.indices.at({edge.node, Edge::kControl});
    return edge.is_control() ? absl::StrCat("^", index) : absl::StrCat(index, ":", edge.port);
  }

  // Returns the name in the body of a data input from outside.
  std::string Import(Region& region, const Edge& input) {
    if (IsSmallConstant(*Original(*input.node))) {
      if (!region.indices.count({input.node, Edge::kControl})) AddCopy(region, *input.node);
      if (!input.node->inputs.empty()) region.controls.insert({input.node, Edge::kControl});
      copied_.insert(input.node);
      return NameOf(region, input);
    }
    const auto [entry, is_new] = region.indices.emplace(input, region.body.node_size());
    if (is_new) {
      tf::NodeDef& argument = *region.body.add_node();
      argument.set_op(ir::kArgumentOp);
      if (region_of_[input.node->id]) (*argument.mutable_attr())[kReleasableAttribute].set_b(true);
      region.inputs.push_back(input);
      Export(input);
    }
    return absl::StrCat(entry->second);
  }

  void WriteBody(Region& region) {
    for (const Node* member : region.members) AddCopy(region, *member);
    for (size_t i = 0; i < region.members.size(); ++i) {
      for (const Edge& input : region.members[i]->inputs) {
        const bool is_inside = region_of_[input.node->id] == &region;
        if (!is_inside && input.is_control()) {
          region.controls.insert(input);
        } else {
          const std::string name = is_inside ? NameOf(region, input) : Import(region, input);
          region.body.mutable_node(i)->add_input(name);
        }
      }
    }
  }

  absl::Status AddRegionNode(Region& region) {
    const auto types_of = [&](const std::vector<Edge>& edges) {
      tf::DataTypeVector types;
      for (const Edge& edge : edges) types.push_back(Original(*edge.node)->output_type(edge.port));
      return types;
    };
    for (const Edge& output : region.outputs) {
      tf::NodeDef& result = *region.body.add_node();
      result.set_name("result");
      result.set_op(ir::kResultOp);
      result.add_input(NameOf(region, output));
    }
    // A v1 session shares stateful kernels between its graphs by name.
    static std::atomic<int> serial{0};
    const tf::Node& last = *Original(*region.members.back());
    tf::NodeDef definition;
    definition.set_name(absl::StrCat(last.name(), "/_tenon_", ++serial));
    definition.set_op(
        absl::c_any_of(region.members, [](const Node* node) { return node->is_stateful; })
            ? ir::kStatefulRegionOp
            : ir::kRegionOp);
    definition.set_device(last.assigned_device_name());
    for (const Edge& input : region.inputs)
      definition.add_input(absl::StrCat(input.node->name, ":", input.port));
    tf::AddNodeAttr("Tin", types_of(region.inputs), &definition);
    tf::AddNodeAttr("Tout", types_of(region.outputs), &definition);
    (*definition.mutable_attr())[kRegionGraphAttribute].set_s(region.body.SerializeAsString());
    TF_ASSIGN_OR_RETURN(region.node, partition_.source.AddNode(std::move(definition)));
    region.node->set_assigned_device_name(last.assigned_device_name());
    return absl::OkStatus();
  }

  void AddEdge(const Edge& from, tf::Node* to, int index) {
    const Region* const region = region_of_[from.node->id];
    tf::Node* const source = region ? region->node : Original(*from.node);
    if (from.is_control()) {
      partition_.source.AddControlEdge(source, to);
    } else {
      partition_.source.AddEdge(source, region ? output_ports_.at(from) : from.port, to, index);
    }
  }

  void Connect() {
    for (const Region& region : regions_) {
      for (size_t i = 0; i < region.inputs.size(); ++i) AddEdge(region.inputs[i], region.node, i);
      for (const Edge& control : region.controls) AddEdge(control, region.node, 0);
    }
    for (const Node& node : partition_.graph.nodes) {
      for (size_t i = 0; i < node.inputs.size() && !region_of_[node.id]; ++i) {
        if (region_of_[node.inputs[i].node->id]) AddEdge(node.inputs[i], Original(node), i);
      }
    }
  }

  Partition& partition_;
  std::vector<Region> regions_;
  std::vector<Region*> region_of_;  // By id.
  std::map<Edge, int> output_ports_;
  std::set<const Node*> copied_;
};

class Optimizer : public tf::GraphOptimizationPass {
 public:
  absl::Status Run(const Options& options) override {
    // An eager op keeps its own kernel and its name.
    if (IsEagerOp(options.debug_filename_prefix) || !options.partition_graphs)
      return absl::OkStatus();
    static const bool enabled = ChoiceSetting("TENON_FUSION", {"on", "off"}) == "on";
    if (!enabled) return absl::OkStatus();
    for (auto& [device, graph] : *options.partition_graphs) {
      if (!IsTenon(device)) continue;
      Partition partition(*graph, options);
      if (!partition.is_whole) continue;
      passes::MarkSteadyWeights(partition.graph, partition.graph.Index());
      TF_RETURN_IF_ERROR(Rewriter(partition, passes::FindRegions(partition.graph)).Rewrite());
    }
    return absl::OkStatus();
  }
};

}  // namespace

void RegisterOptimizer() {
  constexpr int kPhase = 200000;  // After placement/passes.cc.
  tf::optimization_registration::OptimizationPassRegistration(
      tf::OptimizationPassRegistry::POST_PARTITIONING, kPhase, std::make_unique<Optimizer>(),
      "TenonRegions");
}

}  // namespace tenon
