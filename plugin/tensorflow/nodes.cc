#include "plugin/tensorflow/nodes.h"

#include <optional>
#include <variant>

#include "plugin/device/stream_executor.h"
#include "plugin/host/kernels.h"
#include "plugin/ir/ops.h"
#include "tensorflow/core/framework/node_def_util.h"
#include "tensorflow/core/framework/op.h"

namespace tenon {
namespace {

std::optional<ir::Attribute> ReadAttribute(const tf::AttrValue& value) {
  if (value.has_s()) return value.s();
  if (value.has_i()) return value.i();
  if (value.has_b()) return int64_t{value.b()};
  if (value.has_f()) return int64_t{absl::bit_cast<uint32_t>(value.f())};
  if (value.has_type()) return DTypeOf(value.type());
  if (value.list().i_size()) return Shape(value.list().i().begin(), value.list().i().end());
  if (!value.has_shape() || value.shape().unknown_rank()) return std::nullopt;
  Shape sizes;
  for (const auto& dimension : value.shape().dim()) sizes.push_back(dimension.size());
  return sizes;
}

struct AttributeWriter {
  void operator()(int64_t value) const { to.set_i(value); }
  void operator()(const std::string& value) const { to.set_s(value); }
  void operator()(DType type) const { to.set_type(DataTypeOf(type)); }
  void operator()(const Shape& values) const { tf::SetAttrValue(values, &to); }

  tf::AttrValue& to;
};

}  // namespace

ir::Node& AddNode(ir::Graph& graph, const tf::NodeDef& definition, const tf::OpDef& op,
                  const tf::DataTypeVector& output_types) {
  ir::Node& node = graph.Add(definition.name(), definition.op());
  for (const tf::DataType type : output_types) node.output_types.push_back(DTypeOf(type));
  const auto read = [&](const std::string& name, const tf::AttrValue& value) {
    if (std::optional<ir::Attribute> attribute = ReadAttribute(value))
      node.attributes.emplace(name, *std::move(attribute));
  };
  bool is_guest = false;
  for (const auto& [name, value] : definition.attr()) {
    if (name == kLabelAttribute) is_guest = !value.s().empty();
    if (name[0] != '_' ? name != "T" : name == ir::kSteadyAttribute || name == ir::kLoopAttribute)
      read(name, value);
  }
  for (const auto& attribute : op.attr()) {
    if (attribute.has_default_value() && !definition.attr().contains(attribute.name()))
      read(attribute.name(), attribute.default_value());
  }
  node.may_be_tuned = !is_guest;
  node.is_stateful = op.is_stateful();
  return node;
}

void HostNode::Update(const ir::Node& node) {
  for (const auto& [name, value] : node.changes)
    std::visit(AttributeWriter{(*definition_.mutable_attr())[name]}, value);
  definition_.clear_input();
  for (int i = 0; i < node.data_inputs(); ++i) definition_.add_input(node.inputs[i].node->name);
}

absl::StatusOr<tf::OpKernel*> HostNode::Kernel(tf::DeviceBase& device,
                                               tf::FunctionLibraryRuntime* functions,
                                               tf::ResourceMgr* resources) {
  if (tf::OpKernel* const kernel = kernel_) return kernel;
  std::lock_guard lock(mutex_);
  if (kernel_) return kernel_.load();
  std::shared_ptr<const tf::NodeProperties> properties;
  TF_RETURN_IF_ERROR(
      tf::NodeProperties::CreateFromNodeDef(definition_, tf::OpRegistry::Global(), &properties));
  tf::OpKernel* made = nullptr;
  TF_RETURN_IF_ERROR(tf::CreateOpKernel(tf::DeviceType(kDeviceType), &device,
                                        device.GetAllocator({}), functions, resources, properties,
                                        graph_version_, &made));
  owned_.reset(made);
  const auto* front = dynamic_cast<TunedFront*>(made);
  kernel_ = front ? &front->host() : made;
  return kernel_.load();
}

}  // namespace tenon
