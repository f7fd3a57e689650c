// Which types the arithmetic rules serve, and how they serve floats of 16 bits.
//
// No rule computes in 16 bits. Its inputs are widened to float32, and its results are narrowed
// again. Widening a value that was just narrowed only rounds the float32, so a chain of such ops
// stays in registers, and still rounds after each op as TensorFlow does.

#ifndef TENON_PLUGIN_PLAN_NUMBER_TYPES_H_
#define TENON_PLUGIN_PLAN_NUMBER_TYPES_H_

#include <string>
#include <vector>

#include "plugin/plan/rules.h"

namespace tenon::plan {

enum class OpFamily { kElementwise, kKernel, kOther };

// `result` is the type of the op's first output.
bool HasTunedTypes(const std::string& op, OpFamily family, const std::vector<DType>& inputs,
                   DType result);

// Whether the op is a matmul, a convolution or a gradient of one.
bool Multiplies(const std::string& op);
// Whether the op copies elements of any float type as they are.
bool OnlyMoves(const std::string& op);

// Applies an arithmetic rule.
bool LowerWidened(Op& op, const Rule& rule);

// From a type of 16 bits to float32, and back. Other views pass unchanged.
View Widen(Values& values, const View& view);
View Narrow(Values& values, const View& view, DType type);

// Whether the view is of float32 that was narrowed, so that widening it costs no pass over memory.
bool IsNarrowed(const Values& values, const View& view);

// The type that the value rounds its float32 operand to, or float32 if it is no such rounding.
DType RoundingOf(const Value& value);

// Of a call: whether the op that it does is one on bfloat16.
inline bool HasBFloat16Operands(const Value& call) {
  return !call.node->output_types.empty() && call.node->output_types[0] == DType::kBFloat16;
}

}  // namespace tenon::plan

#endif  // TENON_PLUGIN_PLAN_NUMBER_TYPES_H_
