// PlannedLoop's part that takes matmuls out of a loop. One that the next iteration does not wait
// for can be done for all iterations at once: x[t] W before the loop, and after it a gradient's
// dz[t] W' and its sum of x[t]' dz[t].

#include <algorithm>

#include "plugin/plan/number_types.h"
#include "plugin/plan/planned_loop.h"

namespace tenon::plan {
namespace {

// With this many rows for each thread, and weights that stay in its cache, a matmul is as fast in
// the loop, where its other operand and its result never leave the cache either.
constexpr int64_t kAmpleRows = 24;
constexpr int64_t kCachedWeights = 128 << 10;
// A gradient's sums are also pushed out of the cache by what the loop streams through it. They are
// batched even then, unless that takes a buffer of more elements than this.
constexpr int64_t kAffordableBuffer = 8 << 20;

bool IsPlainMatMul(const Value& value, const View& view) {
  return value.matmul_depth_rank == 1 && value.operands[0].rank() == 2 && view.offset == 0 &&
         view.is_dense() && view.count() == ElementCount(value.shape);
}

}  // namespace

bool PlannedLoop::IsWorthBatching(int64_t rows, const View& weights) const {
  return iterations_ > 1 &&
         (rows < kAmpleRows * lowering_.backend.threads() || weights.count() > kCachedWeights);
}

bool PlannedLoop::IsWorthStoring(const View& rows, const View& weights) const {
  return IsWorthBatching(rows.shape[0], weights) ||
         (iterations_ > 1 && rows.count() <= kAffordableBuffer / iterations_);
}

std::optional<View> PlannedLoop::HoistMatMul(const View& a, const View& b, bool is_steady) {
  if (values_.Of(b).scope == scope_ || values_.Of(a).scope != scope_ || a.rank() != 2 ||
      !IsWorthBatching(a.shape[0], b))
    return std::nullopt;
  const std::optional<View> sequence = SequenceOf(a);
  if (!sequence || !IsReasonable({iterations_, a.shape[0], b.shape[1]})) return std::nullopt;
  const bool is_reversed = sequence->strides[0] < 0;
  const View all = values_.MatMul(is_reversed ? sequence->Reversed() : *sequence, b, 1, is_steady);
  return Item(is_reversed ? all.Reversed() : all);
}

// As Collect, but a transposed matrix is stored as it lies, and the sequence runs up through memory
// if `step` is that of its source.
PlannedLoop::Later<View> PlannedLoop::CollectOperand(const View& matrix, int64_t step) {
  const bool is_transposed = matrix.strides[0] == 1;
  const Later<View> collected = Collect(is_transposed ? matrix.Transposed() : matrix, step);
  return [=] {
    const View sequence = step < 0 ? collected().Reversed() : collected();
    return is_transposed ? sequence.Permute({0, 2, 1}) : sequence;
  };
}

// Returns null unless the item is a matmul by outer weights, with no more than `uses` in the loop.
PlannedLoop::Later<View> PlannedLoop::BatchItems(const View& item, int64_t step, int uses) {
  const Value& value = values_.Of(item);
  if (value.scope != scope_ || !IsPlainMatMul(value, item) || item.shape != value.shape)
    return nullptr;
  const View a = value.operands[0], b = value.operands[1];
  if (values_.Of(b).scope == scope_ || !IsWorthStoring(a, b) || UsesInBody(item.value) > uses)
    return nullptr;
  const Later<View> rows = CollectOperand(a, step);
  return [=, &value] {
    values_.node = value.node;
    const View all = values_.MatMul(rows(), b, 1, value.is_steady);
    return step < 0 ? all.Reversed() : all;
  };
}

// Returns none unless an iteration adds only matmuls and slices to the variable, and nothing else
// uses them.
std::vector<int> PlannedLoop::TermsToBatch(const Carried& carried) const {
  std::vector<int> found;
  for (std::vector<View> terms = {carried.next}; !terms.empty();) {
    const View term = terms.back();
    const Value& value = values_.Of(term);
    terms.pop_back();
    if (term.value == carried.in) continue;
    if (value.scope != scope_ || !(term == View::Dense(term.value, carried.initial.shape)) ||
        UsesInBody(term.value) != 1)
      return {};
    if (value.kind == Value::kMap && value.function->name == "AddV2" &&
        value.domain == term.shape) {
      terms.insert(terms.end(), value.operands.begin(), value.operands.end());
    } else if (RoundingOf(value) != DType::kFloat32) {
      // In mixed precision. The sum is only the more accurate if its terms are not rounded.
      terms.push_back(value.operands[0]);
    } else if (const auto slice = slice_gradients_.find(term.value);
               slice != slice_gradients_.end() && slice->second.shape == term.shape) {
      found.push_back(term.value);
    } else if (IsPlainMatMul(value, term) && value.shape == term.shape &&
               values_.Of(value.operands[0]).scope == scope_ &&
               values_.Of(value.operands[1]).scope == scope_ &&
               IsWorthStoring(value.operands[1], term)) {
      found.push_back(term.value);
    } else {
      return {};
    }
  }
  return found;
}

PlannedLoop::Later<View> PlannedLoop::SumOfMatMuls(const Value& matmul) {
  const View &a = matmul.operands[0], &b = matmul.operands[1];
  // The order of the terms is free, so both operands follow one that exists already.
  int64_t step = 1;
  for (const View& operand : {b, a}) {
    if (const std::optional<View> sequence = SequenceOf(operand))
      step = sequence->strides[0] < 0 ? -1 : 1;
  }
  const Later<View> left = CollectOperand(a, step), right = CollectOperand(b, step);
  return [=] { return values_.MatMul(left().Permute({1, 0, 2}), right(), 2, false); };
}

void PlannedLoop::BatchAccumulators() {
  for (Carried& carried : carried_) {
    if (!carried.is_accumulator) continue;
    for (const int term : TermsToBatch(carried)) {
      const auto slice = slice_gradients_.find(term);
      const Later<View> sum = slice == slice_gradients_.end() ? SumOfMatMuls(values_[term])
                                                              : SumOfSlices(slice->second);
      carried.is_batched = true;
      after_loop_.push_back([=, &carried] {
        values_.node = values_[term].node;
        const View before = carried.final.value_or(carried.given);
        carried.final = values_.IsZero(before) ? sum() : values_.Map("AddV2", {before, sum()});
      });
    }
  }
}

}  // namespace tenon::plan
