// The ops and attributes that are Tenon's own, and what it knows of TensorFlow's by name. None of
// its own reaches a saved file, so their form is free to change.

#ifndef TENON_PLUGIN_IR_OPS_H_
#define TENON_PLUGIN_IR_OPS_H_

#include <algorithm>
#include <initializer_list>
#include <string_view>

#include "plugin/ir/graph.h"

namespace tenon::ir {

inline constexpr char kPrivatePrefix[] = "_Tenon";

// TensorFlow's executor sees only these two.
inline constexpr char kRegionOp[] = "_TenonRegion";
inline constexpr char kStatefulRegionOp[] = "_TenonStatefulRegion";

// Nodes inside a region.
inline constexpr char kArgumentOp[] = "_TenonArgument";  // These two have an "index".
inline constexpr char kResultOp[] = "_TenonResult";
inline constexpr char kLoopOp[] = "_TenonLoop";

// The names of steps in a trace. A matmul or convolution with more work fused into it has its own
// name after kPrivatePrefix.
inline constexpr char kArgMaxStep[] = "_TenonPoolArgMax";
inline constexpr char kAttentionStep[] = "_TenonAttention";
inline constexpr char kConvolutionsStep[] = "_TenonConvolutions";
inline constexpr char kFusedStep[] = "_TenonFused";
inline constexpr char kUpdateStep[] = "_TenonUpdate";  // Also writes variables.

// A node's inputs that are weights which the next run will read unchanged.
inline constexpr char kSteadyAttribute[] = "_tenon_steady_inputs";
// Its inputs that are weights which the next iteration of a loop will read unchanged.
inline constexpr char kLoopAttribute[] = "_tenon_loop_inputs";
// On an addition to a list's item. Adding to a zero may then be left out.
inline constexpr char kAccumulatesAttribute[] = "_tenon_accumulates";

inline bool IsOneOf(std::string_view op, std::initializer_list<std::string_view> ops) {
  return std::find(ops.begin(), ops.end(), op) != ops.end();
}
inline bool IsOneOf(const Node& node, std::initializer_list<std::string_view> ops) {
  return IsOneOf(node.op, ops);
}

// Whether the op only carries values or control.
inline bool IsPlumbing(const Node& node) {
  return IsOneOf(node, {"Const", "Enter", "Exit", "Identity", "IdentityN", "LoopCond", "Merge",
                        "NextIteration", "NoOp", "PlaceholderWithDefault", "PreventGradient",
                        "StopGradient", "Switch", "_SwitchN"});
}

inline bool MultipliesByWeights(const Node& node) {
  return IsOneOf(node, {"BatchMatMulV2", "BatchMatMulV3", "Conv2D", "Conv3D",
                        "DepthwiseConv2dNative", "Einsum", "MatMul"});
}

// Whether the op leaves alone any variable whose handle it is given.
inline bool OnlyReadsOrPasses(const Node& node) {
  return IsOneOf(node, {"Enter", "Exit", "Identity", "IdentityN", "Merge", "NextIteration",
                        "ReadVariableOp", "ResourceGather", "ResourceGatherNd", "Switch",
                        "VarIsInitializedOp", "VariableShape"});
}

}  // namespace tenon::ir

#endif  // TENON_PLUGIN_IR_OPS_H_
