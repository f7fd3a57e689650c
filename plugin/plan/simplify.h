// What is done to a plan's values before they are put in order.

#ifndef TENON_PLUGIN_PLAN_SIMPLIFY_H_
#define TENON_PLUGIN_PLAN_SIMPLIFY_H_

#include <vector>

#include "plugin/plan/values.h"

namespace tenon::plan {

// By id: whether a sink needs the value.
std::vector<bool> FindLiveValues(const Values& values);

Users FindUsers(const Values& values, const std::vector<bool>& is_live);

inline bool IsAllOf(const View& view, const Value& value) {
  return view.offset == 0 && view.is_dense() && view.count() == ElementCount(value.shape);
}

// matmuls.cc. A sum over a batch of matmuls, as in a weight's gradient, becomes one deeper matmul.
void FoldSumsIntoMatmuls(Values& values, std::vector<bool>& is_live);

// attention.cc. The matmuls around a softmax become steps that do not store its scores.
void FuseAttention(Values& values, std::vector<bool>& is_live);

// stored_weights.cc. A matmul of floats that were converted from narrower types reads those.
void UseStoredWeights(Values& values, std::vector<bool>& is_live);
// Whether the value is a matmul of floats that both were int8.
bool IsIntegerProduct(const Values& values, const Value& value);

// Moves the first element-wise ops after a matmul or convolution into its epilogue.
void FoldEpilogues(Values& values, std::vector<bool>& is_live);

// homes.cc. Where a value is computed only to be copied whole, to a concatenation or a loop's
// buffer, it is computed there instead.
void ForwardHomes(Values& values, std::vector<bool>& is_live);

// convolutions.cc. Convolutions whose large results only the next one reads become one step.
void ChainConvolutions(Values& values, std::vector<bool>& is_live, int threads);

// matmuls.cc. Matmuls of one input with several weights, such as Q, K and V, become one step.
void JoinSiblingMatmuls(Values& values, const std::vector<bool>& is_live);

}  // namespace tenon::plan

#endif  // TENON_PLUGIN_PLAN_SIMPLIFY_H_
