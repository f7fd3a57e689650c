// A graph with nodes on the CPU and on a TENON device would be cut in two, and run by two executors
// that send each other tensors. Stock runs it on one. So the CPU's nodes move into the device's
// partition as guests, which still run their CPU kernels on the CPU device.

#include <map>
#include <set>
#include <vector>

#include "absl/strings/match.h"
#include "plugin/device/cpu.h"
#include "plugin/host/kernels.h"
#include "plugin/placement/steps.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tenon::placement {
namespace {

bool Has(const tf::DataTypeVector& types, tf::DataType type) {
  return absl::c_linear_search(types, type);
}

bool MayMove(const tf::Node& node, const Options& options) {
  if (IsPlumbing(node)) return true;
  // A session keeps one kernel for each stateful node, but apart for each device.
  const bool is_stateful = node.op_def().is_stateful();
  if (is_stateful && !options.is_function_graph) return false;
  // A guest still gets the device's function runtime, so it must not call a function: its own, or
  // that of a dataset which it is given or of an iterator which it makes.
  const bool calls = CallsFunction(node) || absl::StrContains(node.type_string(), "Dataset") ||
                     (is_stateful && (Has(node.input_types(), tf::DT_VARIANT) ||
                                      Has(node.output_types(), tf::DT_RESOURCE)));
  // These name their device in their attributes, or to their peers.
  const bool communicates = node.IsSend() || node.IsRecv() || node.IsDistributedCommunication();
  return !calls && !communicates;
}

// Whether a function's argument or result has to stay on the CPU.
bool MustStay(const tf::Node& node, const Options& options, bool cpu_computes) {
  if (!options.is_function_graph || !(node.IsArg() || node.IsRetval())) return false;
  const tf::DataType type = node.IsArg() ? node.output_type(0) : node.input_type(0);
  // An object that only the device's ops use is there for a reason: a lock must not be copied.
  if (type == tf::DT_VARIANT) return !cpu_computes;
  return node.IsRetval() && type != tf::DT_STRING;  // A program sees this in `.device`.
}

// Another process's devices, and those of an isolated session, may each have resources of their
// own.
bool SharesWithCpu(const std::string& name, const Options& options) {
  tf::Device* const device = options.device_set->FindDeviceByName(name);
  CpuDevices* const devices = device ? CpuDevices::Of(*device) : nullptr;
  return devices && devices->cpu() &&
         devices->cpu()->resource_manager() == device->resource_manager();
}

struct Task {
  std::vector<tf::Node*> on_cpu, on_device;
  std::set<std::string> devices;
};

// Returns whether the task's nodes are in one partition now.
bool Join(const Task& task, const Options& options) {
  const std::string& device = *task.devices.begin();
  if (task.on_cpu.empty() || task.devices.size() > 1 || !SharesWithCpu(device, options))
    return false;
  // An argument is the same tensor in whichever partition it arrives.
  if (absl::c_all_of(task.on_device, [](const tf::Node* node) { return node->IsArg(); })) {
    for (tf::Node* node : task.on_device) Place(*node, FirstCpuBeside(device));
    return true;
  }
  if (!absl::c_all_of(task.on_cpu, [&](const tf::Node* node) { return MayMove(*node, options); }))
    return false;
  const bool cpu_computes =
      !absl::c_all_of(task.on_cpu, [](auto* node) { return IsPlumbing(*node); });
  for (tf::Node* node : task.on_cpu) {
    if (!MustStay(*node, options, cpu_computes)) MoveFromCpu(*node, device);
  }
  return true;
}

// A v1 variable that is sent is read at once, and otherwise only when its user runs, as on stock.
void FollowReferences(tf::Node& node, const Options& options) {
  for (const tf::Edge* edge : node.in_edges()) {
    if (edge->IsControlEdge() || !tf::IsRefType(edge->src()->output_type(edge->src_output())))
      continue;
    const std::string device = edge->src()->assigned_device_name();
    if (!AreOneMachine(device, node.assigned_device_name()) || !MayMove(node, options)) continue;
    if (IsFirstCpu(node.assigned_device_name()) && SharesWithCpu(device, options)) {
      MoveFromCpu(node, device);
    } else if (IsFirstCpu(device) && !node.attrs().Find(kCpuLabelAttribute) &&
               tf::KernelDefAvailable(tf::DeviceType(tf::DEVICE_CPU), node.def())) {
      Place(node, device);
    }
    return;
  }
}

}  // namespace

void JoinPartitions(tf::Graph& graph, const Options& options) {
  if (!options.device_set) return;
  std::map<std::string, Task> tasks;  // By their first CPU.
  for (tf::Node* node : graph.op_nodes()) {
    const std::string& device = node->assigned_device_name();
    if (IsFirstCpu(device)) tasks[device].on_cpu.push_back(node);
    if (!IsTenon(device)) continue;
    Task& task = tasks[FirstCpuBeside(device)];
    task.on_device.push_back(node);
    task.devices.insert(device);
  }
  for (const auto& [cpu, task] : tasks) {
    if (task.devices.empty() || Join(task, options)) continue;
    for (const auto* nodes : {&task.on_cpu, &task.on_device}) {
      for (tf::Node* node : *nodes) FollowReferences(*node, options);
    }
  }
}

}  // namespace tenon::placement
