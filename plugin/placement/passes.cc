#include "plugin/placement/passes.h"

#include <memory>

#include "absl/strings/match.h"
#include "plugin/check/check.h"
#include "plugin/check/summary.h"
#include "plugin/device/foreign_ops.h"
#include "plugin/device/stream_executor.h"
#include "plugin/host/kernels.h"
#include "plugin/placement/steps.h"
#include "tensorflow/core/framework/device_factory.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tenon::placement {
namespace {

using Registry = tf::OptimizationPassRegistry;

class Pass : public tf::GraphOptimizationPass {
 public:
  explicit Pass(Step* step) : step_(step) {}

  absl::Status Run(const Options& options) override {
    if (options.graph) step_(**options.graph, options);
    if (!options.partition_graphs) return absl::OkStatus();
    for (auto& [device, graph] : *options.partition_graphs) {
      if (IsTenon(device)) step_(*graph, options);
    }
    return absl::OkStatus();
  }

 private:
  Step* const step_;
};

// Checked mode sees no kernel run on a GPU or on a plugin's device, so it learns of them here.
void NoteUncheckedKernels(tf::Graph& graph, const Options&) {
  if (!check::enabled) return;
  for (const tf::Node* node : graph.op_nodes()) {
    tf::DeviceNameUtils::ParsedName device;
    const tf::KernelDef* kernel = nullptr;
    if (!tf::DeviceNameUtils::ParseFullName(node->assigned_device_name(), &device) ||
        device.type == tf::DEVICE_CPU || device.type == kDeviceType ||
        !tf::FindKernelDef(tf::DeviceType(device.type), node->def(), &kernel, nullptr).ok()) {
      continue;
    }
    const bool is_plugins =
        kernel->device_type() == device.type && tf::DeviceFactory::IsPluggableDevice(device.type);
    if (is_plugins || IsForeignOp(node->type_string()))
      check::NoteUnchecked(node->type_string(), "on " + device.type);
  }
}

// Beyond the phases of TensorFlow's own passes.
constexpr int kFirst = -1, kLast = 100000;

constexpr struct {
  Registry::Grouping grouping;
  int phase;
  Step* step;
  const char* name;
} kPasses[] = {
    {Registry::PRE_PLACEMENT, kLast, HideConflicts, "TenonHideConflicts"},
    // The placer runs here.
    {Registry::POST_PLACEMENT, kFirst, RestoreHiddenDevices, "TenonRestoreHiddenDevices"},
    {Registry::POST_PLACEMENT, kLast - 2, PutChannelsLast, "TenonPutChannelsLast"},
    {Registry::POST_PLACEMENT, kLast - 1, HideMasks, "TenonHideMasks"},
    {Registry::POST_PLACEMENT, kLast, ShowHostOpsAsCpu, "TenonShowHostOpsAsCpu"},
    // Grappler.
    {Registry::POST_REWRITE_FOR_EXEC, kFirst, ResolveAliases, "TenonResolveAliases"},
    {Registry::POST_REWRITE_FOR_EXEC, kFirst + 1, RestoreMasks, "TenonRestoreMasks"},
    {Registry::POST_REWRITE_FOR_EXEC, kLast - 2, RestoreBatchNorms, "TenonRestoreBatchNorms"},
    {Registry::POST_REWRITE_FOR_EXEC, kLast - 1, RestoreSums, "TenonRestoreSums"},
    {Registry::POST_REWRITE_FOR_EXEC, kLast, JoinPartitions, "TenonJoinPartitions"},
    {Registry::POST_REWRITE_FOR_EXEC, kLast + 1, ReturnShapesAsTensors, "TenonShapeTypes"},
    {Registry::POST_REWRITE_FOR_EXEC, kLast + 2, NoteUncheckedKernels, "TenonNoteUnchecked"},
    // The graph is cut into one partition for each device.
    {Registry::POST_PARTITIONING, kFirst, ShowGuestsAsCpu, "TenonShowGuestsAsCpu"},
    // TensorFlow's oneDNN pass.
    {Registry::POST_PARTITIONING, kLast, ReturnToPartition, "TenonReturnToPartition"},
    // tensorflow/optimizer.cc forms the regions.
};

}  // namespace

void Place(tf::Node& node, const std::string& device) {
  node.set_requested_device(device);
  node.set_assigned_device_name(node.requested_device());
}

bool HasTenonKernel(const tf::Node& node) {
  return tf::KernelDefAvailable(tf::DeviceType(kDeviceType), node.def());
}

bool CallsFunction(const tf::Node& node) {
  const auto is_function = [](auto& attr) { return absl::StrContains(attr.type(), "func"); };
  return node.IsFunctionCall() || absl::c_any_of(node.op_def().attr(), is_function);
}

bool IsPlumbing(const tf::Node& node) {
  return node.IsArg() || node.IsRetval() || node.IsConstant() || node.IsControlFlow() ||
         node.IsIdentity() || node.type_string() == "IdentityN" || node.type_string() == "NoOp";
}

void MakeGuest(tf::Node& node, bool is_placed_on_cpu) {
  RegisterGuestKernel(node.type_string());
  const std::string label = tf::GetNodeAttrString(node.attrs(), kLabelAttribute);
  node.AddAttr(kCpuLabelAttribute, label);
  node.AddAttr(kPlacedOnCpuAttribute, is_placed_on_cpu);
  node.AddAttr(kLabelAttribute, kGuestLabel);
}

void MoveFromCpu(tf::Node& node, const std::string& device) {
  Place(node, device);
  if (!IsPlumbing(node) || !HasTenonKernel(node)) MakeGuest(node, /*is_placed_on_cpu=*/true);
}

void RegisterPasses() {
  for (const auto& [grouping, phase, step, name] : kPasses) {
    tf::optimization_registration::OptimizationPassRegistration(grouping, phase,
                                                                std::make_unique<Pass>(step), name);
  }
}

}  // namespace tenon::placement
