#include "plugin/plan/chains.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "plugin/plan/labels.h"
#include "plugin/plan/pieces.h"
#include "plugin/plan/recomputation.h"
#include "plugin/plan/slices.h"

namespace tenon::plan {
namespace {

using Access = FusedLoop::Access;

// The elements of a block of rows. A few such blocks fit the second-level cache with room to spare.
constexpr int64_t kBlockElements = 12 << 10;

bool AddActivation(Step& step, Step& next) {
  CallStep* call = std::get_if<CallStep>(&step.work);
  if (!call || !call->kernel->reports_finished || call->activation || call->pitch ||
      !PureLoop(next) || !Has(next.reads, call->output.buffer))
    return false;
  FusedLoop loop = *PureLoop(next);
  if (loop.elements() < kLargeTensor || loop.elements() != ElementCount(call->kernel->shape))
    return false;
  loop.Compile();
  const auto is_in_step = [&](const FusedLoop::Load& load) {
    return load.from.buffer != call->output.buffer ||
           (load.from.offset * 4 == call->output.bytes && load.from.strides[1] == 1);
  };
  if (!loop.IsFlat() || !std::all_of(loop.loads.begin(), loop.loads.end(), is_in_step))
    return false;
  // Other pieces of the call's inputs are still being read.
  if (!step.may_share.empty() && Has(next.reads, step.may_share[0].second)) step.may_share.clear();
  for (const auto& [written, read] : next.may_share) {
    if (!Has(step.reads, read)) step.may_share.emplace_back(written, read);
  }
  call->activation = std::move(loop);
  Merge(step, next);
  step.name = FusedName(*call->node);
  return true;
}

// The rows that one of the loop's reductions keeps apart, or 0.
int64_t RowsOfReduction(const FusedLoop& loop) {
  int64_t most = 0;
  for (const FusedLoop::Reduction& reduction : loop.reductions) {
    int64_t rows = 1;
    for (size_t i = 0; i < loop.sizes.size() && reduction.to.strides[i]; ++i) rows *= loop.sizes[i];
    most = std::max(most, rows);
  }
  return most > 1 ? most : 0;
}

// A chain of loops over the same rows, in which each row of one needs only that row of the others.
class RowChain {
 public:
  explicit RowChain(int64_t rows) : rows_(rows) {}

  bool Add(const FusedLoop& original) {
    std::optional<FusedLoop> loop = WithRows(original, rows_);
    if (!loop) return false;
    bool is_linked = loops_.empty();
    for (const FusedLoop::Load& load : loop->loads) {
      const auto found = row_sizes_.find(load.from.buffer);
      if (found == row_sizes_.end()) continue;
      if (!found->second || RowSize(*loop, load.from) != found->second) return false;
      is_linked = true;
    }
    if (!is_linked) return false;
    const auto note = [&](const Access& access) {
      const auto [entry, is_new] = row_sizes_.emplace(access.buffer, RowSize(*loop, access));
      if (entry->second != RowSize(*loop, access)) entry->second = 0;
    };
    for (const Access& store : loop->stores) note(store);
    for (const FusedLoop::Reduction& reduction : loop->reductions) note(reduction.to);
    loops_.push_back(*std::move(loop));
    return true;
  }

  int large_loops() const {
    return std::count_if(loops_.begin(), loops_.end(),
                         [](auto& loop) { return loop.elements() >= kLargeTensor; });
  }

  // Whether every access to the buffer takes it row by row.
  bool IsRowByRow(int buffer, int64_t elements) {
    bool all = true;
    for (FusedLoop& loop : loops_)
      ForEachAccess(loop, [&](Access& a) {
        all &= a.buffer != buffer || RowSize(loop, a) * rows_ == elements;
      });
    return all;
  }

  RowBlocksStep Cut(Step& step, BufferTable& buffers, int scope, int threads) {
    int64_t widest = 1;
    for (const FusedLoop& loop : loops_) widest = std::max(widest, loop.elements() / rows_);
    const int64_t height = std::clamp<int64_t>(kBlockElements / widest, 1, rows_ / (2 * threads));
    RowBlocksStep work{CeilDiv(rows_, height)};
    for (FusedLoop& loop : loops_) {
      CutIntoBlocks(loop, height, buffers, scope, step.writes, work.afterwards);
      work.last_loops.push_back(WithHeight(loop, rows_ - (work.blocks - 1) * height));
      work.loops.push_back(WithHeight(std::move(loop), height));
    }
    return work;
  }

 private:
  const int64_t rows_;
  std::vector<FusedLoop> loops_;
  std::map<int, int64_t> row_sizes_;  // By each buffer that is written; 0 if not row by row.
};

// Joins the steps from `first` on, if they are such a chain, and returns how many they are.
size_t AddRowChain(std::vector<Step>& steps, size_t first, BufferTable& buffers, int scope,
                   int threads) {
  const FusedLoop* loop = PureLoop(steps[first]);
  const int64_t rows = loop && loop->elements() >= kLargeTensor ? RowsOfReduction(*loop) : 0;
  if (rows < 2 * threads) return 1;
  RowChain chain(rows);
  size_t end = first;
  while (end < steps.size() && PureLoop(steps[end]) && chain.Add(*PureLoop(steps[end]))) ++end;
  if (chain.large_loops() < 2) return 1;
  Step& step = steps[first];
  step.may_share.clear();
  for (const auto& [written, read] : steps[end - 1].may_share) {
    if (chain.IsRowByRow(read, ElementCount(buffers[read].shape)))
      step.may_share.emplace_back(written, read);
  }
  for (size_t i = first + 1; i < end; ++i) Merge(step, steps[i]);
  step.work = chain.Cut(step, buffers, scope, threads);
  return end - first;
}

}  // namespace

void ChainSteps(std::vector<Step>& steps, BufferTable& buffers, int scope, int threads) {
  if (scope == 0 && !buffers.keeps_apart()) {
    RecomputeForLateReaders(steps, buffers, threads);
    JoinInSlices(steps, buffers, threads);
  }
  std::vector<Step> chained;
  chained.reserve(steps.size());
  for (size_t i = 0, count; i < steps.size(); i += count) {
    count = AddRowChain(steps, i, buffers, scope, threads);
    if (!chained.empty() && AddActivation(chained.back(), steps[i])) continue;
    if (FusedStep* fused = std::get_if<FusedStep>(&steps[i].work)) fused->loop.Compile();
    chained.push_back(std::move(steps[i]));
  }
  steps = std::move(chained);
  GroupForTraces(steps);
}

}  // namespace tenon::plan
