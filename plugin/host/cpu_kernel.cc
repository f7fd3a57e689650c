#include "plugin/host/cpu_kernel.h"

#include <optional>
#include <utility>

#include "plugin/device/cpu.h"
#include "tensorflow/core/framework/device.h"
#include "tensorflow/core/framework/node_def_util.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/util/util.h"

namespace tenon {
namespace {

namespace tf = ::tensorflow;

bool HasOneDnnKernels(tf::DataType type) {
  return type == tf::DT_FLOAT ||
         ((type == tf::DT_BFLOAT16 || type == tf::DT_HALF) && tf::IsMKLEnabled() &&
          tf::IsDataTypeSupportedByOneDNNOnThisCPU(type));
}

// Returns what TensorFlow's oneDNN pass would make of a convolution or its gradient.
std::optional<tf::NodeDef> AsOneDnnConvolution(tf::NodeDef node) {
  const tf::AttrSlice attributes(node);
  tf::DataType type;
  const tf::OpDef* op = nullptr;
  if (!attributes.Find("dilations") || !tf::TryGetNodeAttr(attributes, "T", &type) ||
      !HasOneDnnKernels(type) || tf::GetNodeAttrString(attributes, "padding") == "EXPLICIT" ||
      !tf::IsMKLEnabled() ||
      !tf::OpRegistry::Global()->LookUpOpDef("_MklNative" + node.op(), &op).ok()) {
    return std::nullopt;
  }
  node.set_op(op->name());
  tf::AddNodeAttr("_kernel", "MklNameChangeOp", &node);
  tf::AddDefaultsToNodeDef(*op, &node);
  return node;
}

// Returns the twin of the construction's device, or null if the op must see the device itself.
tf::Device* TwinFor(const tf::OpKernelConstruction& construction, const tf::NodeDef& node) {
  tf::DeviceBase& device = *construction.device();
  CpuDevices* const devices = CpuDevices::Of(device);
  const tf::OpDef* op = nullptr;
  if (!devices || !tf::OpRegistry::Global()->LookUpOpDef(node.op(), &op).ok()) return nullptr;
  // These hand their device on to the runtime, which knows no twin, or allocate through it.
  if (op->is_distributed_communication() || node.op() == "EagerPyFunc" || node.op() == "Const")
    return nullptr;
  // A twin does not follow its device under another name, which a handle would show.
  const auto is_handle = [](const auto& argument) { return argument.type() == tf::DT_RESOURCE; };
  const bool has_handles =
      absl::c_any_of(op->input_arg(), is_handle) || absl::c_any_of(op->output_arg(), is_handle);
  return has_handles && device.UnderlyingDevice() != &device ? nullptr : &devices->twin();
}

}  // namespace

absl::StatusOr<std::unique_ptr<tf::OpKernel>> CreateCpuKernel(
    const tf::OpKernelConstruction& construction, tf::NodeDef node, tf::DeviceBase& device) {
  std::shared_ptr<const tf::NodeProperties> properties;
  TF_RETURN_IF_ERROR(tf::NodeProperties::CreateFromNodeDef(std::move(node),
                                                           tf::OpRegistry::Global(), &properties));
  tf::OpKernel* kernel = nullptr;
  TF_RETURN_IF_ERROR(tf::CreateOpKernel(tf::DeviceType(tf::DEVICE_CPU), &device,
                                        device.GetAllocator({}), construction.function_library(),
                                        construction.resource_manager(), properties,
                                        construction.graph_def_version(), &kernel));
  return std::unique_ptr<tf::OpKernel>(kernel);
}

absl::StatusOr<HostKernel> CreateHostKernel(tf::OpKernelConstruction& construction,
                                            const tf::NodeDef& node) {
  tf::Device* const twin = TwinFor(construction, node);
  tf::DeviceBase& device = twin ? *twin : *construction.device();
  auto kernel = CreateCpuKernel(construction, node, device);
  const bool is_usual = kernel.ok();
  if (std::optional<tf::NodeDef> renamed = AsOneDnnConvolution(node))
    kernel = CreateCpuKernel(construction, *std::move(renamed), device);
  TF_RETURN_IF_ERROR(kernel.status());
  // Kernels that call themselves inexpensive only pass tensors on, and are run most often.
  const bool may_ask = twin && (*kernel)->IsExpensive();
  return HostKernel{*std::move(kernel), may_ask ? twin : nullptr, is_usual};
}

}  // namespace tenon
