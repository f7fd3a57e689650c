// Moves the first ops after a product or a convolution into its epilogue.

#include <algorithm>
#include <utility>

#include "plugin/compute/fusion/values.h"

namespace tenon::fusion {
namespace {

enum Term { kBias, kCenter, kScale, kShift, kResidual, kClamp, kEnd };

// Returns the one function or view that uses `value`, if nothing else does, and otherwise -1.
int SoleUser(const Values& values, int value) {
  int uses = 0, user = -1;
  for (const auto* results : {&values.outputs, &values.variables}) {
    for (const Result& result : *results) uses += result.value == value;
  }
  for (int i = 0; i < static_cast<int>(values.list.size()); ++i) {
    for (const int operand : values.list[i].operands) {
      if (operand == value) ++uses, user = i;
    }
  }
  return uses == 1 && user >= 0 && values.list[user].kind != Value::kSum ? user : -1;
}

}  // namespace

void Values::FoldIntoHead(int64_t columns) {
  Value head{Value::kHead, list[0].shape, {-1, -1, -1, -1, -1}};
  const Shape& shape = head.shape;
  const auto add = [&](const char* function, std::vector<int> operands) {
    list.push_back({Value::kFunction, list[operands[0]].shape, std::move(operands), function});
    return static_cast<int>(list.size()) - 1;
  };

  // The head takes the place of each value that it absorbs, in the order of Epilogue's terms.
  int current = 0;
  for (int next = kBias, index; next < kEnd && (index = SoleUser(*this, current)) >= 0;
       current = index) {
    const Value user = list[index];
    if ((user.kind == Value::kFunction && user.shape != shape) || user.is_bool) break;
    const int other = user.operands[0] == current ? user.operands.back() : user.operands[0];
    const Shape others = list[other].shape;
    const bool per_column = Count(others) == columns && !list[other].is_bool &&
                            std::equal(others.rbegin(), others.rend(), shape.rbegin());
    const bool subtracts = user.function == "Sub" && user.operands[0] == current;
    if (user.kind == Value::kView) {
      head.shape = user.shape;
    } else if (user.function == "Relu" || user.function == "Relu6") {
      head.function = user.function;
      next = kEnd;
    } else if (user.function == "Mul" && per_column && next <= kScale) {
      head.operands[kScale] = other;
      next = kShift;
    } else if ((user.function == "AddV2" || subtracts) && per_column && next <= kShift) {
      // Two terms are never added to each other first, which would round differently.
      const int term = next == kScale ? kShift : next;
      head.operands[term] = subtracts ? add("Neg", {other}) : other;
      next = term + 1;
    } else if (user.function == "AddV2" && others == shape && !list[other].is_bool &&
               next <= kResidual) {
      head.operands[kResidual] = other;
      next = kClamp;
    } else {
      break;
    }
    list[current] = {Value::kConstant};  // Unused from here on.
  }
  list[current] = std::move(head);
}

}  // namespace tenon::fusion
