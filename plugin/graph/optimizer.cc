// Converts between TensorFlow's GraphDef and graph.h, around the rewrites. The protobuf classes
// are TensorFlow's own: a second copy of protobuf in the process would garble both.

#include "plugin/graph/optimizer.h"

#include <cstdlib>
#include <cstring>
#include <set>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "plugin/device/foreign_ops.h"
#include "plugin/device/names.h"
#include "plugin/device/stream_executor.h"
#include "plugin/graph/rewrites.h"
#include "plugin/kernels/private_ops.h"
#include "plugin/settings/settings.h"
#include "tensorflow/core/framework/graph.pb.h"
#include "tensorflow/core/framework/node_def_util.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/tensor.h"
#include "tensorflow/core/graph/tensor_id.h"
#include "tensorflow/core/grappler/grappler_item.h"

namespace tenon {
namespace {

namespace tf = ::tensorflow;
using graph::Node;
using graph::Type;

constexpr tf::DataType kTypes[] = {tf::DT_FLOAT, tf::DT_BOOL,     tf::DT_INT32,
                                   tf::DT_INT64, tf::DT_RESOURCE, tf::DT_VARIANT};

Type TypeOf(tf::DataType type) { return static_cast<Type>(absl::c_find(kTypes, type) - kTypes); }

// Whether the op may wait for another, or be waited for, through state outside the graph. That is
// assumed of every stateful op but these families.
bool MayCommunicate(const tf::OpDef& op) {
  constexpr absl::string_view kQuiet[] = {"_Arg",
                                          "_Retval",
                                          "_DeviceArg",
                                          "_DeviceRetval",
                                          "Assert",
                                          "Assign",
                                          "LookupTable",
                                          "Print",
                                          "Random",
                                          "ReadVariable",
                                          "ResourceApply",
                                          "ResourceGather",
                                          "ResourceScatter",
                                          "ResourceSparseApply",
                                          "Rng",
                                          "Stack",
                                          "TensorArray",
                                          "TruncatedNormal",
                                          "Var"};
  // TensorFlow 1's barriers and accumulators are not marked as stateful, but have such a handle.
  const auto is_handle = [](auto& input) {
    return input.is_ref() && input.type() == tf::DT_STRING;
  };
  return (op.is_stateful() || absl::c_any_of(op.input_arg(), is_handle)) &&
         absl::c_none_of(
             kQuiet, [&](absl::string_view family) { return absl::StartsWith(op.name(), family); });
}

void ReadAttribute(const std::string& name, const tf::AttrValue& value, Node& node) {
  if (value.has_s()) node.attributes[name] = value.s();
  if (value.has_i()) node.attributes[name] = value.i();
  if (value.has_b()) node.attributes[name] = int64_t{value.b()};
  if (value.has_f()) node.attributes[name] = int64_t{absl::bit_cast<uint32_t>(value.f())};
  if (value.list().i_size())
    node.attributes[name] = std::vector<int64_t>(value.list().i().begin(), value.list().i().end());
}

void ReadIntegers(const tf::TensorProto& proto, Node& node) {
  tf::Tensor tensor;
  if (proto.dtype() != tf::DT_INT32 || !tf::TensorShape::IsValid(proto.tensor_shape()) ||
      tf::TensorShape(proto.tensor_shape()).num_elements() > 16 || !tensor.FromProto(proto)) {
    return;
  }
  const auto* data = static_cast<const int32_t*>(tensor.data());
  node.integers.emplace(data, data + tensor.NumElements());
}

// Returns false if the graph is not well formed. A node's id is its index in `definition`.
bool Read(const tf::GraphDef& definition, const tf::grappler::GrapplerItem& item,
          graph::Graph& graph) {
  const auto must_stay = item.NodesToPreserve();
  absl::flat_hash_set<absl::string_view> fetched, fed;
  for (const auto& feed : item.feed) fed.insert(tf::ParseTensorName(feed.first).node());
  for (const std::string& name : item.fetch) fetched.insert(tf::ParseTensorName(name).node());
  // A partial run may fetch one result and only then feed more. Grappler is not told if this is
  // one.
  const bool may_be_partial = !item.feed.empty() && item.fetch.size() > 1;
  absl::flat_hash_map<absl::string_view, Node*> by_name;
  for (const tf::NodeDef& source : definition.node()) {
    Node& node = graph.Add(source.name(), source.op(),
                           FromCpuAlias(source.device()).value_or(source.device()));
    if (!by_name.emplace(source.name(), &node).second) return false;
    node.must_stay = must_stay.count(node.name);
    node.is_fetched = fetched.contains(node.name);
    const tf::OpDef* op = nullptr;  // Stays null for a call to a function.
    tf::DataTypeVector types;
    const bool is_known = tf::OpRegistry::Global()->LookUpOpDef(node.op, &op).ok() &&
                          tf::OutputTypesForNode(source, *op, &types).ok();
    const bool is_fed = fed.contains(node.name), communicates = !is_known || MayCommunicate(*op);
    node.may_wait = communicates || (may_be_partial && is_fed);
    node.releases = communicates || (may_be_partial && node.is_fetched);
    if (!is_known) continue;
    node.writes_in_place = absl::StartsWith(node.op, "Inplace") || IsForeignOp(node.op) ||
                           absl::c_any_of(op->input_arg(), [](auto& a) { return a.is_ref(); });
    // A node that is fed is not what it says it is.
    node.on_device = !is_fed && IsTenon(node.device);
    if (is_fed) node.op = "Placeholder";
    for (const tf::DataType type : types) node.output_types.push_back(TypeOf(type));
    for (const auto& attr : op->attr()) {
      const tf::AttrValue* value = tf::AttrSlice(source).Find(attr.name());
      ReadAttribute(attr.name(), value ? *value : attr.default_value(), node);
      if (value && node.op == "Const" && value->has_tensor()) ReadIntegers(value->tensor(), node);
    }
  }
  for (Node& node : graph.nodes) {
    for (const std::string& input : definition.node(node.id).input()) {
      const tf::TensorId tensor = tf::ParseTensorName(input);
      const auto found = by_name.find(tensor.node());
      if (found == by_name.end()) return false;
      node.inputs.push_back({found->second, tensor.index()});
    }
  }
  return true;
}

class Writer {
 public:
  explicit Writer(tf::GraphDef& definition) : definition_(definition) {
    old_.Swap(definition.mutable_node());
  }

  void Write(const graph::Graph& graph) {
    for (const Node& node : graph.nodes) {
      if (!node.removed) *definition_.add_node() = Definition(node);
    }
  }

 private:
  // Takes the node's old definition, so it is called once for each.
  tf::NodeDef Definition(const Node& node) {
    tf::NodeDef out;
    if (node.id < old_.size() && (node.op != "NoOp" || old_[node.id].op() == "NoOp")) {
      out = std::move(old_[node.id]);
    } else {
      out.set_name(node.name), out.set_op(node.op), out.set_device(node.device);
    }
    out.clear_input();
    std::set<graph::Edge> controls;
    for (const graph::Edge& input : node.inputs) {
      if (!input.is_control()) {
        out.add_input(input.port ? absl::StrCat(input.node->name, ":", input.port)
                                 : input.node->name);
      } else if (controls.insert(input).second) {
        out.add_input("^" + input.node->name);
      }
    }
    // Every node has its device by now, and the one that this names may be gone.
    out.mutable_attr()->erase("_class");
    for (const auto& [name, value] : node.changes) {
      std::visit([this, &to = (*out.mutable_attr())[name]](const auto& v) { Set(v, to); }, value);
    }
    return out;
  }

  template <typename T>
  void Set(const T& value, tf::AttrValue& to) {
    tf::SetAttrValue(value, &to);
  }
  void Set(const std::string& value, tf::AttrValue& to) { to.set_s(value); }
  void Set(Type type, tf::AttrValue& to) { to.set_type(kTypes[static_cast<int>(type)]); }
  void Set(const std::vector<Node*>& nodes, tf::AttrValue& to) {
    auto& list = *to.mutable_list();
    for (const Node* node : nodes) list.add_s(Definition(*node).SerializeAsString());
  }
  void Set(const std::vector<Type>& types, tf::AttrValue& to) {
    auto& list = *to.mutable_list();
    for (const Type type : types) list.add_type(kTypes[static_cast<int>(type)]);
  }

  tf::GraphDef& definition_;
  tf::protobuf::RepeatedPtrField<tf::NodeDef> old_;
};

// Returns whether it changed the graph.
bool Rewrite(const tf::grappler::GrapplerItem& item, tf::GraphDef& definition) {
  // Grappler runs twice, the second time on its own output.
  const auto is_private = [](const tf::NodeDef& node) {
    return absl::StartsWith(node.op(), kPrivatePrefix);
  };
  graph::Graph graph;
  if (absl::c_any_of(definition.node(), is_private) || !Read(definition, item, graph)) return false;
  for (graph::Rewrite* rewrite : graph::kRewrites) rewrite(graph, graph.Index());
  if (graph.Index().empty()) return false;
  Writer(definition).Write(graph);
  return true;
}

// Grappler also runs when a graph is frozen or converted, and a private op must never reach a
// file. Only a runtime that is about to execute a graph tells Grappler which devices it has.
bool IsAboutToRun(const tf::grappler::GrapplerItem& item) {
  return absl::c_any_of(item.devices(), IsTenon) &&
         item.optimization_options().allow_non_differentiable_rewrites;
}

void Optimize(void*, const TF_Buffer* input, const TF_GrapplerItem* handle, TF_Buffer* output,
              TF_Status* status) {
  static const bool enabled = ChoiceSetting("TENON_FUSION", {"on", "off"}) == "on";
  const auto& item = *reinterpret_cast<const tf::grappler::GrapplerItem*>(handle);
  tf::GraphDef definition;
  const bool changed = enabled && IsAboutToRun(item) &&
                       definition.ParseFromArray(input->data, input->length) &&
                       Rewrite(item, definition);
  const size_t length = changed ? definition.ByteSizeLong() : input->length;
  void* data = std::malloc(std::max<size_t>(length, 1));
  *output = {data, length, [](void* data, size_t) { std::free(data); }};
  if (!data || !(changed ? definition.SerializeToArray(data, length)
                         : !length || std::memcpy(data, input->data, length))) {
    // Grappler then goes on with the graph as it was.
    TF_SetStatus(status, TF_ABORTED, "TENON: cannot return the optimized graph");
  }
}

}  // namespace

void InitOptimizer(TP_OptimizerRegistrationParams* params, TF_Status*) {
  params->struct_size = TP_OPTIMIZER_REGISTRATION_PARAMS_STRUCT_SIZE;
  params->device_type = kDeviceType;
  params->optimizer_configs->struct_size = TP_OPTIMIZER_CONFIGS_STRUCT_SIZE;
  params->optimizer->struct_size = TP_OPTIMIZER_STRUCT_SIZE;
  params->optimizer->optimize_func = Optimize;
}

}  // namespace tenon
