#include "plugin/host/cpu_kernel.h"

#include <utility>

#include "absl/strings/match.h"
#include "tensorflow/core/framework/node_def_util.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/util/util.h"

namespace tenon {
namespace {

namespace tf = ::tensorflow;

using KernelPtr = std::unique_ptr<tf::OpKernel>;

absl::StatusOr<KernelPtr> Create(const tf::OpKernelConstruction& construction, tf::NodeDef node) {
  std::shared_ptr<const tf::NodeProperties> properties;
  TF_RETURN_IF_ERROR(tf::NodeProperties::CreateFromNodeDef(std::move(node),
                                                           tf::OpRegistry::Global(), &properties));
  tf::DeviceBase* device = construction.device();
  tf::OpKernel* kernel = nullptr;
  TF_RETURN_IF_ERROR(tf::CreateOpKernel(tf::DeviceType(tf::DEVICE_CPU), device,
                                        device->GetAllocator({}), construction.function_library(),
                                        construction.resource_manager(), properties,
                                        construction.graph_def_version(), &kernel));
  return KernelPtr(kernel);
}

// Returns null unless TensorFlow's rewrite for the CPU would give this convolution to oneDNN.
KernelPtr CreateOneDnnConvolution(const tf::OpKernelConstruction& construction) {
  const tf::AttrSlice attributes(construction.def());
  tf::DataType type;
  const tf::OpDef* op = nullptr;
  if (!attributes.Find("dilations") || !tf::TryGetNodeAttr(attributes, "T", &type) ||
      tf::GetNodeAttrString(attributes, "padding") == "EXPLICIT" || !tf::IsMKLEnabled() ||
      !tf::OpRegistry::Global()->LookUpOpDef("_MklNative" + construction.def().op(), &op).ok() ||
      !tf::DataTypeIsFloating(type) || type == tf::DT_DOUBLE ||
      !tf::IsDataTypeSupportedByOneDNNOnThisCPU(type)) {
    return nullptr;
  }
  tf::NodeDef node = construction.def();
  node.set_op(op->name());
  tf::AddNodeAttr("_kernel", "MklNameChangeOp", &node);
  tf::AddDefaultsToNodeDef(*op, &node);
  return Create(construction, std::move(node)).value_or(nullptr);
}

// With oneDNN, TensorFlow fuses a batch norm and its ReLU on every device but the GPU. The CPU's
// kernel for the result does nothing: a later pass, for CPU nodes only, renames the op like this.
tf::NodeDef WithRealKernel(tf::NodeDef node) {
  if (node.op() == "_FusedBatchNormEx" && tf::IsMKLEnabled()) {
    node.set_op("_MklNativeFusedBatchNormEx");
    tf::AddNodeAttr("_kernel", "MklNameChangeOp", &node);
  }
  return node;
}

// Tells "this kernel cannot" from "this input is wrong", which share their codes. oneDNN's kernels
// check their inputs less, so they never get the second kind.
bool IsUnsupported(const absl::Status& status) {
  // How the filter's gradient refuses groups, after it has checked the shapes.
  constexpr absl::string_view kGroups = "filter_size does not have enough elements";
  return absl::IsUnimplemented(status) || absl::StrContains(status.message(), "support") ||
         absl::StrContains(status.message(), kGroups);
}

// Groups show only in the inputs' shapes, so the choice is made on each run.
class WithFallback : public tf::OpKernel {
 public:
  WithFallback(tf::OpKernelConstruction* construction, KernelPtr first, KernelPtr second)
      : OpKernel(construction), first_(std::move(first)), second_(std::move(second)) {}

  void Compute(tf::OpKernelContext* context) override {
    first_->Compute(context);
    if (!IsUnsupported(context->status())) return;
    const_cast<absl::Status&>(context->status()) = absl::OkStatus();  // SetStatus keeps the first.
    for (int i = 0; i < num_outputs(); ++i) delete context->release_output(i).tensor;
    second_->Compute(context);
  }

 private:
  const KernelPtr first_, second_;
};

}  // namespace

KernelPtr CreateCpuKernel(tf::OpKernelConstruction* construction, KernelWrapper wrap) {
  absl::StatusOr<KernelPtr> kernel = Create(*construction, WithRealKernel(construction->def()));
  KernelPtr onednn = CreateOneDnnConvolution(*construction);
  if (!kernel.ok()) {
    // Not wrapped: a tuned kernel counts on the ordinary one having accepted the attributes.
    if (onednn && IsUnsupported(kernel.status())) return onednn;
    construction->SetStatus(kernel.status());
    return nullptr;
  }
  if (onednn) {
    kernel = std::make_unique<WithFallback>(construction, *std::move(kernel), std::move(onednn));
  }
  return wrap(construction, *std::move(kernel));
}

}  // namespace tenon
