#include "plugin/tensorflow/region_op.h"

#include <cstdio>
#include <optional>

#include "absl/strings/numbers.h"
#include "plugin/device/stream_executor.h"
#include "plugin/device/watch.h"
#include "plugin/ir/dump.h"
#include "plugin/ir/ops.h"
#include "plugin/passes/passes.h"
#include "plugin/plan/rules.h"
#include "plugin/runtime/executable.h"
#include "plugin/settings/settings.h"
#include "plugin/tensorflow/backend.h"
#include "plugin/tensorflow/nodes.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/graph.pb.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/graph/tensor_id.h"

namespace tenon {
namespace {

absl::Status Malformed() { return absl::InvalidArgumentError("Malformed region"); }

absl::Status ReadConstant(const tf::NodeDef& definition, ir::Node& node) {
  const tf::TensorProto* proto = nullptr;
  TF_RETURN_IF_ERROR(tf::GetNodeAttr(definition, "value", &proto));
  // Smaller integers are sizes and indices, which gain nothing from being known as uniform.
  constexpr int64_t kFewElements = 1 << 10, kManyElements = 1 << 20;
  tf::TensorShape shape;
  if (!tf::TensorShape::BuildTensorShape(proto->tensor_shape(), &shape).ok())
    return absl::OkStatus();  // Its kernel has the error.
  const bool is_mask = proto->dtype() == tf::DT_BOOL || proto->dtype() == tf::DT_INT32;
  const bool is_uniform =
      (proto->dtype() == tf::DT_FLOAT || (is_mask && shape.num_elements() > kFewElements)) &&
      proto->tensor_content().empty() &&
      proto->float_val_size() + proto->int_val_size() + proto->bool_val_size() <= 1;
  std::optional<tf::TensorProto> scalar;
  if (is_uniform && shape.num_elements() >= kManyElements && IsReasonable({shape.num_elements()}))
    scalar.emplace(*proto).clear_tensor_shape();
  tf::Tensor tensor;
  if (!tensor.FromProto(scalar ? *scalar : *proto) ||
      DTypeOf(tensor.dtype()) != node.output_types[0])
    return absl::OkStatus();
  node.constant = Wrap(std::move(tensor));
  node.constant->is_constant = true;
  node.is_uniform = is_uniform;
  if (const auto sizes = shape.dim_sizes(); scalar)
    node.spread_shape.emplace(sizes.begin(), sizes.end());
  return absl::OkStatus();
}

class RegionOp final : public tf::OpKernel, public RunsOwnSteps {
 public:
  explicit RegionOp(tf::OpKernelConstruction* construction) : OpKernel(construction) {
    static const bool dumps = ChoiceSetting("TENON_DUMP", {"off", "on"}) == "on";
    OP_REQUIRES_OK(construction, Read(*construction));
    for (passes::Pass* pass : passes::kRegionPasses) pass(graph_, graph_.Index());
    OP_REQUIRES_OK(construction, PrepareHostNodes(graph_, *construction));
    executable_.emplace(function_.emplace(graph_), dumps ? name() : "");
    if (dumps) std::fputs(("tenon: region " + name() + "\n" + ir::Dump(graph_)).c_str(), stderr);
  }

  void Compute(tf::OpKernelContext* context) override {
    std::vector<TensorPtr> arguments(num_inputs()), results;
    for (int i = 0; i < num_inputs(); ++i) {
      // An input that is taken over is freed after its last use, and not when the region ends.
      tf::Tensor& input = *context->params()->inputs[i].tensor;
      arguments[i] = Wrap(is_releasable_[i] || input.RefCountIsOne() ? std::move(input) : input);
    }
    KernelBackend backend(*context, /*is_region=*/true);
    if (!executable_->Run(backend, arguments, results)) return;
    for (int i = 0; i < num_outputs(); ++i) context->set_output(i, Release(std::move(results[i])));
  }

 private:
  absl::Status Read(tf::OpKernelConstruction& construction) {
    std::string bytes;
    TF_RETURN_IF_ERROR(construction.GetAttr(kRegionGraphAttribute, &bytes));
    tf::GraphDef definition;
    if (!definition.ParseFromString(bytes)) return Malformed();
    int results = 0;
    for (const tf::NodeDef& source : definition.node()) {
      if (source.op() == ir::kArgumentOp) {
        if (static_cast<int>(is_releasable_.size()) == num_inputs()) return Malformed();
        graph_.AddArgument(is_releasable_.size(), DTypeOf(input_type(is_releasable_.size())));
        is_releasable_.push_back(source.attr().contains(kReleasableAttribute));
      } else if (source.op() == ir::kResultOp) {
        if (results == num_outputs()) return Malformed();
        ir::Node& result = graph_.Add(source.name(), source.op());
        result.output_types = {DTypeOf(output_type(results))};
        result.attributes["index"] = int64_t{results++};
      } else {
        const tf::OpDef* op = nullptr;
        tf::DataTypeVector types;
        TF_RETURN_IF_ERROR(tf::OpRegistry::Global()->LookUpOpDef(source.op(), &op));
        TF_RETURN_IF_ERROR(tf::OutputTypesForNode(source, *op, &types));
        ir::Node& node = AddNode(graph_, source, *op, types);
        if (node.op == "Const") TF_RETURN_IF_ERROR(ReadConstant(source, node));
      }
    }
    if (results < num_outputs() || static_cast<int>(is_releasable_.size()) < num_inputs())
      return Malformed();
    for (ir::Node& node : graph_.nodes) {
      tf::NodeDef& source = *definition.mutable_node(node.id);
      for (const std::string& input : source.input()) {
        const tf::TensorId tensor = tf::ParseTensorName(input);
        size_t id;
        if (!absl::SimpleAtoi(tensor.node(), &id) || id >= graph_.nodes.size()) return Malformed();
        node.inputs.push_back({&graph_.nodes[id], tensor.index()});
      }
      if (!node.constant)
        node.host = std::make_shared<HostNode>(std::move(source), construction.graph_def_version());
    }
    return absl::OkStatus();
  }

  // Kernels that are sure to run are made now, and so are those that check a tuned one's
  // attributes.
  absl::Status PrepareHostNodes(ir::Graph& graph, tf::OpKernelConstruction& construction) {
    for (ir::Node& node : graph.nodes) {
      if (node.removed || node.constant) continue;
      if (node.loop) TF_RETURN_IF_ERROR(PrepareHostNodes(node.loop->iteration, construction));
      if (node.op.rfind(ir::kPrivatePrefix, 0) == 0) continue;
      if (!node.host) {
        tf::NodeDef added;
        added.set_name(node.name);
        added.set_op(node.op);
        const tf::OpDef* op = nullptr;
        TF_RETURN_IF_ERROR(tf::OpRegistry::Global()->LookUpOpDef(node.op, &op));
        tf::AddDefaultsToNodeDef(*op, &added);
        node.host = std::make_shared<HostNode>(std::move(added), construction.graph_def_version());
      }
      HostNode& host = HostNode::Of(node);
      host.Update(node);
      const bool has_kernel = kernels::FindKernel(node.op);
      const bool checks_attributes = has_kernel || node.op == "RandomUniform";
      if (!checks_attributes && (plan::FindRule(node) || ir::IsPlumbing(node))) continue;
      const absl::Status status =
          host.Kernel(*construction.device(), construction.function_library(),
                      construction.resource_manager())
              .status();
      if (!status.ok()) return tf::AttachDef(status, host.definition());
      if (has_kernel && !host.has_tuned_front()) node.may_be_tuned = false;
    }
    return absl::OkStatus();
  }

  ir::Graph graph_;
  std::vector<bool> is_releasable_;  // By input.
  std::optional<plan::Function> function_;
  std::optional<Executable> executable_;
};

}  // namespace

void RegisterRegionOps() {
  for (const char* name : {ir::kRegionOp, ir::kStatefulRegionOp}) {
    tf::OpDefBuilder builder(name);
    builder.Input("inputs: Tin")
        .Output("outputs: Tout")
        .Attr("Tin: list(type) >= 0")
        .Attr("Tout: list(type) >= 0")
        .Attr(absl::StrCat(kRegionGraphAttribute, ": string"))
        .SetShapeFn(tf::shape_inference::UnknownShape);
    if (name == ir::kStatefulRegionOp) builder.SetIsStateful();
    tf::OpRegistry::Global()->Register(
        [builder](tf::OpRegistrationData* data) { return builder.Finalize(data); });
    tf::kernel_factory::OpKernelRegistrar(
        tf::KernelDefBuilder(name).Device(kDeviceType).Build(), "TenonRegion",
        [](tf::OpKernelConstruction* construction) -> tf::OpKernel* {
          return new RegionOp(construction);
        });
  }
}

}  // namespace tenon
