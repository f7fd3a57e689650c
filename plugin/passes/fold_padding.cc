// Pad, then a VALID convolution, becomes a convolution with explicit padding. So does the gradient
// of its filter.

#include <algorithm>
#include <iterator>
#include <optional>

#include "plugin/ir/ops.h"
#include "plugin/passes/passes.h"

namespace tenon::passes {
namespace {

using ir::Edge, ir::Node;

bool IsTuned(DType type) { return type == DType::kFloat32 || IsShortFloat(type); }

// The amounts, if the node pads only the rows and columns of images.
std::optional<Shape> SpatialPadding(const Node& pad) {
  if (pad.op != "Pad" || !pad.may_be_tuned || pad.has_controls() || !IsTuned(pad.inputs[0].type()))
    return std::nullopt;
  const TensorPtr& amounts = pad.inputs[1].node->constant;
  if (!amounts || amounts->shape != Shape{4, 2}) return std::nullopt;
  Shape pads;
  for (int i = 0; i < 8; ++i) pads.push_back(IntegerAt(amounts->type, amounts->data, i));
  if (pads[0] || pads[1] || pads[6] || pads[7] || *std::min_element(pads.begin(), pads.end()) < 0)
    return std::nullopt;
  return pads;
}

// A plan pads nothing for a user that needs only the shape, or only to come later.
bool NeedsElements(const Node& node, const Node& pad) {
  const auto reads = [&](const Edge& input) { return input.node == &pad && !input.is_control(); };
  return !ir::IsOneOf(node, {"Shape", "ShapeN"}) &&
         std::any_of(node.inputs.begin(), node.inputs.end(), reads);
}

bool CanPadItself(const Node& node, const Node& pad) {
  const auto is_pad = [&](const Edge& input) { return input.node == &pad; };
  if (!ir::IsOneOf(node, {"Conv2D", "Conv2DBackpropFilter", "DepthwiseConv2dNative",
                          "DepthwiseConv2dNativeBackpropFilter"}) ||
      !node.may_be_tuned || node.condition != pad.condition ||
      std::any_of(node.inputs.begin() + 1, node.inputs.end(), is_pad) ||
      node.Get<std::string>("padding") != "VALID" ||
      node.Get<std::string>("data_format") != "NHWC") {
    return false;
  }
  // Only oneDNN has kernels for some strides and dilations, and it takes no explicit padding.
  const Shape strides = node.Get<Shape>("strides");
  return node.op == "Conv2D" || (strides.size() == 4 && strides[1] == strides[2] &&
                                 node.Get<Shape>("dilations") == Shape(4, 1));
}

}  // namespace

void FoldPadding(ir::Graph&, const std::vector<Node*>& order) {
  for (Node* pad : order) {
    const std::optional<Shape> pads = SpatialPadding(*pad);
    if (!pads) continue;
    std::vector<Node*> users;
    std::copy_if(pad->users.begin(), pad->users.end(), std::back_inserter(users),
                 [&](const Node* user) { return NeedsElements(*user, *pad); });
    const auto can_pad = [&](const Node* user) { return CanPadItself(*user, *pad); };
    if (users.empty() || !std::all_of(users.begin(), users.end(), can_pad)) continue;
    for (Node* user : users) {
      user->Set("padding", "EXPLICIT");
      user->Set("explicit_paddings", *pads);
      user->inputs[0] = pad->inputs[0];
      // In a branch, the constant may be what keeps the node from running.
      if (Node* amounts = pad->inputs[1].node; amounts->has_controls())
        user->inputs.push_back({amounts, Edge::kControl});
      user->Absorb(*pad);
    }
    pad->removed = users.size() == pad->users.size();
  }
}

}  // namespace tenon::passes
