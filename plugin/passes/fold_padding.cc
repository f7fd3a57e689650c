// Pad, then a VALID convolution, becomes a convolution with explicit padding.

#include <algorithm>

#include "plugin/passes/passes.h"

namespace tenon::passes {

using ir::Edge, ir::Node;

static bool IsTuned(DType type) { return type == DType::kFloat32 || IsShortFloat(type); }

void FoldPadding(ir::Graph&, const std::vector<Node*>& order) {
  for (Node* node : order) {
    if (!node->may_be_tuned || (node->op != "Conv2D" && node->op != "DepthwiseConv2dNative") ||
        !IsTuned(node->inputs[0].type()) || node->Get<std::string>("padding") != "VALID" ||
        node->Get<std::string>("data_format") != "NHWC") {
      continue;
    }
    // Only oneDNN has kernels for some strides and dilations, and it takes no explicit padding.
    const auto strides = node->Get<std::vector<int64_t>>("strides");
    const bool is_usual =
        strides.size() == 4 && strides[1] == strides[2] &&
        node->Get<std::vector<int64_t>>("dilations") == std::vector<int64_t>(4, 1);
    if (!is_usual && node->op != "Conv2D") continue;
    Node& pad = *node->inputs[0].node;
    if (pad.op != "Pad" || !CanAbsorb(*node, pad)) continue;
    const Node& amounts = *pad.inputs[1].node;
    if (!amounts.constant || amounts.constant->shape != Shape{4, 2}) continue;
    Shape pads;
    for (int i = 0; i < 8; ++i)
      pads.push_back(IntegerAt(amounts.constant->type, amounts.constant->data, i));
    if (pads[0] || pads[1] || pads[6] || pads[7] || *std::min_element(pads.begin(), pads.end()) < 0)
      continue;
    node->Set("padding", "EXPLICIT");
    node->Set("explicit_paddings", pads);
    node->inputs[0] = pad.inputs[0];
    // In a branch, the constant may be what keeps the node from running.
    if (amounts.has_controls()) node->inputs.push_back({pad.inputs[1].node, Edge::kControl});
    node->Absorb(pad);
    pad.removed = true;
  }
}

}  // namespace tenon::passes
