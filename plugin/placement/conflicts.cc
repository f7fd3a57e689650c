// The placer puts an op on the device of its resources, and fails if they are on two devices or the
// op has no kernel there. Where that would happen to the CPU and a TENON device, it is told that
// everything involved is on the CPU. Either device can use the other's resources.

#include <map>
#include <numeric>
#include <set>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "plugin/device/stream_executor.h"
#include "plugin/placement/steps.h"
#include "tensorflow/core/common_runtime/input_colocation_exemption_registry.h"
#include "tensorflow/core/util/device_name_utils.h"

namespace tenon::placement {
namespace {

constexpr char kHiddenDeviceAttribute[] = "_tenon_hidden_device";

// The groups of nodes that the placer will want on one device.
class Groups {
 public:
  explicit Groups(const tf::Graph& graph) : leader_(graph.num_node_ids()) {
    std::iota(leader_.begin(), leader_.end(), 0);
    const auto& exempt = tf::InputColocationExemptionRegistry::Global()->Get();
    absl::flat_hash_map<std::string, int> named;
    for (const tf::Node* node : graph.op_nodes()) {
      for (const tf::Edge* edge : node->in_edges()) {
        const tf::DataType type =
            edge->IsControlEdge() ? tf::DT_INVALID : node->input_type(edge->dst_input());
        if (tf::IsRefType(type) || (type == tf::DT_RESOURCE && !exempt.count(node->type_string())))
          Join(edge->src()->id(), node->id());
      }
      std::vector<std::string> classes{tf::kColocationGroupPrefix + node->name()};
      tf::TryGetNodeAttr(node->attrs(), tf::kColocationAttrName, &classes);
      for (const std::string& name : classes)
        Join(named.try_emplace(name, node->id()).first->second, node->id());
    }
  }

  int Of(int id) {
    while (leader_[id] != id) id = leader_[id] = leader_[leader_[id]];
    return id;
  }

 private:
  void Join(int a, int b) { leader_[Of(a)] = Of(b); }

  std::vector<int> leader_;
};

bool Requests(const tf::Node& node, const char* type) {
  tf::DeviceNameUtils::ParsedName name;
  return tf::DeviceNameUtils::ParseFullName(node.requested_device(), &name) && name.type == type;
}

}  // namespace

// Only a function's arguments, and the stateful nodes that a session has run, have a device by now.
void HideConflicts(tf::Graph& graph, const Options& options) {
  const auto is_fixed = [](const tf::Node* node) { return IsTenon(node->assigned_device_name()); };
  if (absl::c_none_of(graph.op_nodes(), is_fixed)) return;
  Groups groups(graph);
  std::map<int, std::string> cpu_of_group;
  for (const tf::Node* node : graph.op_nodes()) {
    if (is_fixed(node))
      cpu_of_group[groups.Of(node->id())] = FirstCpuBeside(node->assigned_device_name());
  }
  // In a function, the placer itself lets a resource's device overrule a request.
  const bool is_strict = !options.is_function_graph;
  std::set<int> conflicts;
  for (const tf::Node* node : graph.op_nodes()) {
    const auto group = cpu_of_group.find(groups.Of(node->id()));
    if (group != cpu_of_group.end() && (node->assigned_device_name() == group->second ||
                                        (is_strict && Requests(*node, tf::DEVICE_CPU)) ||
                                        (!node->IsFunctionCall() && !HasTenonKernel(*node)))) {
      conflicts.insert(group->first);
    }
  }
  for (tf::Node* node : graph.op_nodes()) {
    const int group = groups.Of(node->id());
    if (!conflicts.count(group)) continue;
    if (is_fixed(node)) {
      node->AddAttr(kHiddenDeviceAttribute, node->assigned_device_name());
      node->set_assigned_device_name(FirstCpuBeside(node->assigned_device_name()));
    }
    if (Requests(*node, kDeviceType)) node->set_requested_device(cpu_of_group[group]);
  }
}

void RestoreHiddenDevices(tf::Graph& graph, const Options&) {
  for (tf::Node* node : graph.op_nodes()) {
    const std::string device = tf::GetNodeAttrString(node->attrs(), kHiddenDeviceAttribute);
    if (device.empty()) continue;
    Place(*node, device);
    node->ClearAttr(kHiddenDeviceAttribute);
  }
}

}  // namespace tenon::placement
