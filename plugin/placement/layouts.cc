// The placer leaves channels-first convolutions, pools and batch norms on the CPU. In a function,
// those of 32 or 16 bits become channels-last ones between transposes, on the device. A plan takes
// the transposes as views, which cancel from one layer to the next.

#include <map>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "plugin/host/dtypes.h"
#include "plugin/placement/steps.h"
#include "tensorflow/core/framework/node_def_util.h"
#include "tensorflow/core/graph/algorithm.h"
#include "tensorflow/core/graph/node_builder.h"

namespace tenon::placement {
namespace {

// Returns a letter for each of the op's first inputs, and after a colon for its first output: `i`
// for images, `s` for their sizes, and `-` for anything else. Returns null for other ops.
const char* RolesOf(const std::string& op) {
  static const auto* const roles = new std::map<std::string, const char*>{
      {"AvgPool", "i:i"},
      {"AvgPool3D", "i:i"},
      {"AvgPool3DGrad", "si:i"},
      {"AvgPoolGrad", "si:i"},
      {"Conv2D", "i:i"},
      {"Conv2DBackpropFilter", "i-i:-"},
      {"Conv2DBackpropInput", "s-i:i"},
      {"Conv3D", "i:i"},
      {"Conv3DBackpropFilterV2", "i-i:-"},
      {"Conv3DBackpropInputV2", "s-i:i"},
      {"DepthwiseConv2dNative", "i:i"},
      {"DepthwiseConv2dNativeBackpropFilter", "i-i:-"},
      {"DepthwiseConv2dNativeBackpropInput", "s-i:i"},
      {"FusedBatchNorm", "i:i"},
      {"FusedBatchNormGrad", "ii:i"},
      {"FusedBatchNormGradV2", "ii:i"},
      {"FusedBatchNormGradV3", "ii:i"},
      {"FusedBatchNormV2", "i:i"},
      {"FusedBatchNormV3", "i:i"},
      {"MaxPool", "i:i"},
      {"MaxPool3D", "i:i"},
      {"MaxPool3DGrad", "iii:i"},
      {"MaxPoolGrad", "iii:i"},
  };
  const auto found = roles->find(op);
  return found == roles->end() ? nullptr : found->second;
}

// Only oneDNN has kernels for some of these, and only for the CPU's own nodes.
bool IsUsual(const tf::Node& node, size_t rank) {
  std::vector<int> dilations, strides, window;
  tf::TryGetNodeAttr(node.attrs(), "dilations", &dilations);
  tf::TryGetNodeAttr(node.attrs(), "strides", &strides);
  tf::TryGetNodeAttr(node.attrs(), "ksize", &window);
  const auto is_spatial = [&](const std::vector<int>& sizes) {
    return sizes.empty() || (sizes.size() == rank && sizes[0] == 1 && sizes[1] == 1);
  };
  return is_spatial(strides) && is_spatial(window) && is_spatial(dilations) &&
         absl::c_all_of(dilations, [](int dilation) { return dilation == 1; }) &&
         (!absl::StartsWith(node.type_string(), "Depthwise") ||
          (strides.size() == 4 && strides[2] == strides[3]));
}

// The device of one of the node's inputs, unless the program asked for the CPU.
const std::string* DeviceFor(const tf::Node& node) {
  if (!IsFirstCpu(node.assigned_device_name()) || absl::StrContains(node.requested_device(), "CPU"))
    return nullptr;
  for (const tf::Node* input : node.in_nodes()) {
    if (IsTenon(input->assigned_device_name())) return &input->assigned_device_name();
  }
  return nullptr;
}

class Rewriter {
 public:
  Rewriter(tf::Graph& graph, tf::Node& node, std::string layout, std::string device)
      : graph_(graph),
        node_(node),
        first_(std::move(layout)),
        last_("N" + first_.substr(2) + "C"),
        device_(std::move(device)) {}

  absl::Status Rewrite(absl::string_view roles) {
    for (int i = 0; roles[i] != ':'; ++i) {
      if (roles[i] == '-') continue;
      const tf::Edge* edge = nullptr;
      TF_RETURN_IF_ERROR(node_.input_edge(i, &edge));
      const tf::NodeBuilder::NodeOut input(edge->src(), edge->src_output());
      TF_ASSIGN_OR_RETURN(tf::Node* const moved,
                          roles[i] == 'i' ? Transpose(input, first_, last_) : PermuteSizes(input));
      TF_RETURN_IF_ERROR(graph_.UpdateEdge(moved, 0, &node_, i));
    }
    if (roles.back() == 'i') TF_RETURN_IF_ERROR(TransposeResult());
    for (const char* name : {"dilations", "explicit_paddings", "ksize", "strides"}) {
      std::vector<int64_t> numbers;
      if (!tf::TryGetNodeAttr(node_.attrs(), name, &numbers) || numbers.size() < first_.size())
        continue;
      const size_t width = numbers.size() / first_.size();
      std::rotate(numbers.begin() + width, numbers.begin() + 2 * width, numbers.end());
      node_.AddAttr(name, numbers);
    }
    node_.AddAttr("data_format", last_);
    node_.ClearAttr("_output_shapes");
    Place(node_, device_);
    return absl::OkStatus();
  }

 private:
  tf::NodeBuilder Start(const char* op) {
    return tf::NodeBuilder(graph_.NewName(node_.name() + "/layout"), op);
  }

  absl::StatusOr<tf::Node*> Finish(tf::NodeBuilder builder) {
    TF_ASSIGN_OR_RETURN(tf::Node* const node, builder.Finalize(&graph_));
    Place(*node, device_);
    return node;
  }

  absl::StatusOr<tf::Node*> Transpose(tf::NodeBuilder::NodeOut images, const std::string& from,
                                      const std::string& to) {
    tf::Tensor order(tf::DT_INT32, {static_cast<int64_t>(to.size())});
    for (size_t i = 0; i < to.size(); ++i) order.flat<int32_t>()(i) = from.find(to[i]);
    tf::NodeBuilder constant = Start("Const").Attr("dtype", tf::DT_INT32).Attr("value", order);
    // In a loop or a branch that is already lowered, a constant must be in its user's frame.
    if (!anchor_) {
      TF_ASSIGN_OR_RETURN(anchor_, Finish(Start("Identity").Input(images)));
    }
    TF_ASSIGN_OR_RETURN(tf::Node* const permutation, Finish(constant.ControlInput(anchor_)));
    return Finish(Start("Transpose").Input(images).Input(permutation));
  }

  absl::StatusOr<tf::Node*> PermuteSizes(tf::NodeBuilder::NodeOut sizes) {
    return Finish(Start("DataFormatVecPermute")
                      .Input(sizes)
                      .Attr("src_format", first_)
                      .Attr("dst_format", last_));
  }

  absl::Status TransposeResult() {
    std::vector<const tf::Edge*> uses;
    for (const tf::Edge* edge : node_.out_edges()) {
      if (edge->src_output() == 0) uses.push_back(edge);
    }
    TF_ASSIGN_OR_RETURN(tf::Node* const result, Transpose({&node_, 0}, last_, first_));
    for (const tf::Edge* use : uses)
      TF_RETURN_IF_ERROR(graph_.UpdateEdge(result, 0, use->dst(), use->dst_input()));
    return absl::OkStatus();
  }

  tf::Graph& graph_;
  tf::Node& node_;
  const std::string first_, last_, device_;
  tf::Node* anchor_ = nullptr;
};

}  // namespace

// A v1 session may yet feed or fetch any node by its name, so there they stay as they are.
void PutChannelsLast(tf::Graph& graph, const Options& options) {
  const auto is_candidate = [](const tf::Node* node) {
    return absl::StartsWith(tf::GetNodeAttrString(node->attrs(), "data_format"), "NC") &&
           RolesOf(node->type_string()) &&
           (node->output_type(0) == tf::DT_FLOAT || IsShortFloat(DTypeOf(node->output_type(0))));
  };
  if (!options.is_function_graph || absl::c_none_of(graph.op_nodes(), is_candidate)) return;
  std::vector<tf::Node*> order;
  tf::GetReversePostOrder(graph, &order);
  for (tf::Node* node : order) {
    const std::string* const device = is_candidate(node) ? DeviceFor(*node) : nullptr;
    const std::string& layout = tf::GetNodeAttrString(node->attrs(), "data_format");
    if (!device || (layout != "NCHW" && layout != "NCDHW") || !IsUsual(*node, layout.size()))
      continue;
    // Every node that it adds takes the types that this one does, so none can be refused.
    Rewriter(graph, *node, layout, *device).Rewrite(RolesOf(node->type_string())).IgnoreError();
  }
}

}  // namespace tenon::placement
