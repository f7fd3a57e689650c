// Joins a product and the sum that takes it into one step, which still rounds twice.

#include <vector>

#include "plugin/compute/fusion/values.h"

namespace tenon::fusion {

void Values::JoinPairs() {
  std::vector<int> uses(list.size());
  for (const Value& value : list) {
    for (const int operand : value.operands) {
      if (operand >= 0) ++uses[operand];
    }
  }
  for (const auto* results : {&outputs, &variables}) {
    for (const Result& result : *results) {
      if (result.value >= 0) ++uses[result.value];
    }
  }
  for (Value& sum : list) {
    if (sum.kind != Value::kFunction || sum.function != "AddV2") continue;
    for (const int side : {0, 1}) {
      Value& product = list[sum.operands[side]];
      // A smaller product is computed once and broadcast.
      if (product.kind != Value::kFunction || product.function != "Mul" ||
          product.shape != sum.shape || uses[sum.operands[side]] != 1) {
        continue;
      }
      sum.operands = {product.operands[0], product.operands[1], sum.operands[1 - side]};
      sum.function = "MulThenAdd";
      break;
    }
  }
}

}  // namespace tenon::fusion
