// The ops that the graph optimizer puts into running graphs. They never reach a saved file, so
// their form is free to change.

#ifndef TENON_PLUGIN_KERNELS_PRIVATE_OPS_H_
#define TENON_PLUGIN_KERNELS_PRIVATE_OPS_H_

namespace tenon {

// Inputs Tin, outputs Tout, and these attributes. The second op also writes variables.
inline constexpr char kFusedOp[] = "_TenonFused";
inline constexpr char kUpdateOp[] = "_TenonUpdate";
inline constexpr char kProgramAttribute[] = "program";  // A fusion::Program.
inline constexpr char kHeadAttribute[] = "head";        // A NodeDef, serialized, or empty.

// Ops whose tuned kernel asks for Context::Result. Fused, each is named with this prefix, so that
// traces and profiles tell them apart.
inline constexpr const char* kHeadOps[] = {"BatchMatMulV2", "Conv2D", "DepthwiseConv2dNative",
                                           "Einsum", "MatMul"};
inline constexpr char kPrivatePrefix[] = "_Tenon";

// On any node: its inputs that are weights which this graph does not write, and may be cached.
inline constexpr char kSteadyAttribute[] = "_tenon_steady_inputs";

}  // namespace tenon

#endif  // TENON_PLUGIN_KERNELS_PRIVATE_OPS_H_
