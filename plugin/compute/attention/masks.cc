#include "plugin/compute/attention/masks.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <map>
#include <string_view>
#include <utility>

#include "plugin/compute/finite.h"
#include "plugin/compute/tile_functions.h"

namespace tenon::attention {
namespace {

// Masks add -10,000 or less.
constexpr double kGap = 8000;
// The exponential of minus this is 0 in float32.
constexpr double kUnderflow = 200;
// A few factors of this size do not overflow.
constexpr double kModest = 1e7;

bool IsOneOf(const Op& op, std::initializer_list<std::string_view> names) {
  return op.kind == Op::kFunction && std::count(names.begin(), names.end(), op.function->name);
}

// By how much the last op can change if no dot changes by more than 1.
double Gain(const std::vector<Op>& ops) {
  std::vector<double> gains;
  for (const Op& op : ops) {
    const auto gain = [&](int i) { return gains[op.arguments[i]]; };
    const auto is_literal = [&](int i) { return ops[op.arguments[i]].kind == Op::kLiteral; };
    const auto size = [&](int i) { return std::abs(ops[op.arguments[i]].literal); };
    double sum = 0;
    for (const int argument : op.arguments) sum += gains[argument];
    if (op.kind == Op::kDot) {
      sum = 1;
    } else if (IsOneOf(op, {"Mul"}) && (is_literal(0) || is_literal(1))) {
      sum *= size(is_literal(1));
    } else if (IsOneOf(op, {"RealDiv"}) && is_literal(1)) {
      sum /= size(1);
    } else if (op.kind == Op::kUniform ||
               (sum != 0 && !IsOneOf(op, {"AddV2", "Move", "Neg", "Sub", "Tanh"}) &&
                !(IsOneOf(op, {"SelectV2"}) && gain(0) == 0))) {
      sum = INFINITY;
    }
    gains.push_back(sum);
  }
  return gains.back();
}

// What is known of an op at a key of weight 0. Each implies those before it.
enum Knowledge { kNothing, kFinite, kZero };

Knowledge KnowledgeOf(const Op& op, const std::vector<Op>& ops,
                      const std::vector<Knowledge>& known) {
  const auto of = [&](int i) { return known[op.arguments[i]]; };
  if (op.kind == Op::kLiteral)
    return op.literal == 0 ? kZero : std::abs(op.literal) < kModest ? kFinite : kNothing;
  if (op.kind == Op::kSoftmax) return kZero;
  if (op.kind == Op::kLoad) return op.type == DType::kBool ? kFinite : kNothing;
  if (op.kind != Op::kFunction ||
      IsOneOf(op, {"Equal", "Greater", "GreaterEqual", "Less", "LessEqual", "LogicalAnd",
                   "LogicalNot", "LogicalOr", "NotEqual"})) {
    return kFinite;
  }
  if (IsOneOf(op, {"Move", "Neg", "Tanh"})) return of(0);
  if (IsOneOf(op, {"AddV2", "Sub"})) return std::min(of(0), of(1));
  if (IsOneOf(op, {"SelectV2"})) return std::min(of(1), of(2));
  if (IsOneOf(op, {"Mul"}) && of(0) && of(1)) return std::max(of(0), of(1));
  if (IsOneOf(op, {"TanhGrad"}) && of(0)) return of(1);
  const bool divides_by_number = IsOneOf(op, {"RealDiv"}) &&
                                 ops[op.arguments[1]].kind == Op::kLiteral &&
                                 std::abs(ops[op.arguments[1]].literal) > 1 / kModest;
  return divides_by_number ? of(0) : kNothing;
}

bool IgnoresKeysOfNoWeight(const Problem& problem) {
  std::vector<Knowledge> known;
  for (const Op& op : problem.ops) {
    if (op.kind == Op::kRowSum && known[op.arguments[0]] != kZero) return false;
    known.push_back(KnowledgeOf(op, problem.ops, known));
  }
  return std::all_of(problem.outputs.begin(), problem.outputs.end(),
                     [&](const Output& output) { return known[output.source] == kZero; });
}

bool DiffersByQuery(const std::vector<Op>& ops) {
  return std::any_of(ops.begin(), ops.end(), [](const Op& op) {
    return op.kind == Op::kLoad && !op.first.queries.is_constant();
  });
}

// Widens the range by the keys that count in this row.
void Widen(Range& range, const float* row, int64_t keys) {
  double largest = -INFINITY;
  TileFunctions::Get().max_across(row, 1, keys, &largest, 0);
  // Scores as low as a mask's are rounded coarsely, so the gap grows with them.
  const float least = std::isfinite(largest) ? largest - kGap - std::abs(largest) / 2 : -INFINITY;
  int64_t begin = 0, end = keys;
  while (begin < range.begin && row[begin] < least) ++begin;
  while (end > range.end && row[end - 1] < least) --end;
  range = {begin, end};
}

}  // namespace

std::optional<Masks> Masks::Of(const Problem& problem, int64_t block_height) {
  const auto is_softmax = [](const Op& op) { return op.kind == Op::kSoftmax; };
  std::vector<Op> ops(problem.ops.begin(),
                      std::find_if(problem.ops.begin(), problem.ops.end(), is_softmax));
  const double gain = Gain(ops);
  const auto is_mask = [](const Op& op) { return op.kind == Op::kLoad && op.first.key_step; };
  if (!std::isfinite(gain) || std::none_of(ops.begin(), ops.end(), is_mask) ||
      !IgnoresKeysOfNoWeight(problem)) {
    return std::nullopt;
  }
  for (Op& op : ops) {
    if (op.kind == Op::kDot) op = {Op::kLiteral};
  }
  return Masks(problem, std::move(ops), block_height, gain);
}

Masks::Masks(const Problem& problem, std::vector<Op> ops, int64_t block_height, double gain)
    : result_(static_cast<int>(ops.size()) - 1),
      queries_(DiffersByQuery(ops) ? problem.queries : 1),
      keys_(problem.keys),
      height_(std::min(block_height, queries_)),
      blocks_(CeilDiv(queries_, height_)),
      gain_(gain),
      scores_(ops, {result_}, height_, keys_) {
  std::map<std::vector<int64_t>, int64_t> masks;  // By the offsets of their loads.
  std::vector<int64_t> offsets;
  for (int64_t batch = 0; batch < problem.batches; ++batch) {
    offsets.clear();
    for (const Op& op : ops) {
      if (op.kind == Op::kLoad) offsets.push_back(op.first.batches.Offset(batch));
    }
    const auto [mask, is_new] = masks.try_emplace(offsets, masks.size());
    if (is_new) examples_.push_back(batch);
    mask_of_batch_.push_back(mask->second);
  }
}

bool Masks::FindRanges(const Workers& workers, const void* const* inputs, Range* ranges) const {
  std::atomic<bool> succeeded{true};
  workers.ParallelRanges(range_count(), 4 * height_ * keys_, [&](int64_t begin, int64_t end) {
    const Scratch memory = workers.Allocate(scores_.floats());
    if (!memory) succeeded = false;
    for (int64_t i = begin; i < end && memory; ++i) {
      const int64_t top = i % blocks_ * height_;
      const Block block{examples_[i / blocks_],
                        {top, std::min(top + height_, queries_)},
                        {0, keys_},
                        Scores::Pitch(keys_, false)};
      scores_.Run(inputs, block, memory.get());
      ranges[i] = {keys_, 0};
      for (int64_t row = 0; row < block.queries.size(); ++row)
        Widen(ranges[i], scores_.MatrixOf(result_, memory.get()) + row * block.pitch, keys_);
    }
  });
  return succeeded;
}

bool Masks::Holds(const Problem& problem, const void* const* inputs, int64_t batch) const {
  if (problem.trusts_masked_keys) return true;
  for (int i = 0; i < static_cast<int>(problem.ops.size()); ++i) {
    const Op& op = problem.ops[i];
    if (op.kind != Op::kDot) continue;
    const double bound = op.first.features.size() *
                         double{LargestMagnitude(op.first.ByQuery(inputs, batch))} *
                         LargestMagnitude(op.second.ByKey(inputs, batch, keys_));
    if (!(bound < kModest) || (i <= result_ && 2 * gain_ * bound > kGap - kUnderflow)) return false;
  }
  return std::all_of(problem.outputs.begin(), problem.outputs.end(), [&](const Output& output) {
    return output.kind == Output::kWhole ||
           std::isfinite(LargestMagnitude(output.kind == Output::kSumOverKeys
                                              ? output.factor.ByKey(inputs, batch, keys_)
                                              : output.factor.ByQuery(inputs, batch)));
  });
}

}  // namespace tenon::attention
