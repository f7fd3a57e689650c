// The ops that the graph optimizer puts into running graphs. They never reach a saved file, so
// their form is free to change.

#ifndef TENON_PLUGIN_KERNELS_PRIVATE_OPS_H_
#define TENON_PLUGIN_KERNELS_PRIVATE_OPS_H_

namespace tenon {

// Each has inputs Tin, outputs Tout, and all of the attributes below.
inline constexpr char kFusedOp[] = "_TenonFused";
inline constexpr char kUpdateOp[] = "_TenonUpdate";  // Also writes variables.
inline constexpr char kAttentionOp[] = "_TenonAttention";
inline constexpr char kPushOp[] = "_TenonPush";  // See stack_ops.h.
inline constexpr char kPopOp[] = "_TenonPop";

inline constexpr char kProgramAttribute[] = "program";  // A fusion::Program.
// Serialized NodeDefs for a HostChain: a fused op's head, or all that attention replaced.
inline constexpr char kChainAttribute[] = "chain";
inline constexpr char kScoresAttribute[] = "scores";  // Attention's two equations.
inline constexpr char kValuesAttribute[] = "values";

// Ops whose tuned kernel asks for Context::Result. Fused, each is named with this prefix, so that
// traces and profiles tell them apart.
inline constexpr const char* kHeadOps[] = {"BatchMatMulV2", "Conv2D", "DepthwiseConv2dNative",
                                           "Einsum", "MatMul"};
inline constexpr char kPrivatePrefix[] = "_Tenon";

// On any node: its inputs that are weights which will be read again unchanged, and may be cached.
inline constexpr char kSteadyAttribute[] = "_tenon_steady_inputs";
// Those of them that a loop reads in each iteration.
inline constexpr char kLoopAttribute[] = "_tenon_loop_inputs";

}  // namespace tenon

#endif  // TENON_PLUGIN_KERNELS_PRIVATE_OPS_H_
