// What it takes to join steps, and to run their loops on a piece of the rows at a time.

#ifndef TENON_PLUGIN_PLAN_PIECES_H_
#define TENON_PLUGIN_PLAN_PIECES_H_

#include <algorithm>
#include <optional>
#include <vector>

#include "plugin/plan/steps.h"

namespace tenon::plan {

// A tensor with fewer elements is still in the cache after a whole pass.
inline constexpr int64_t kLargeTensor = 64 << 10;

inline bool Has(const std::vector<int>& buffers, int buffer) {
  return std::count(buffers.begin(), buffers.end(), buffer);
}

// The step's loop, unless it has none or writes a variable.
FusedLoop* PureLoop(Step& step);

// Adds the buffers and nodes of `next` to those of `into`.
void Merge(Step& into, const Step& next);

template <typename Visit>
void ForEachAccess(FusedLoop& loop, const Visit& visit) {
  for (FusedLoop::Load& load : loop.loads) visit(load.from);
  for (FusedLoop::Access& store : loop.stores) visit(store);
  for (FusedLoop::Reduction& reduction : loop.reductions) visit(reduction.to);
}

// The loop with a first dimension of `rows`, if its leading dimensions can be walked as that.
std::optional<FusedLoop> WithRows(FusedLoop loop, int64_t rows);

// The distance between the access's rows, if row r stays within that much from r times it; or 0.
int64_t RowSize(const FusedLoop& loop, const FusedLoop::Access& access);

// Sets the loop's block steps for blocks of `height` rows. A reduction over the rows gets a part
// for each block, in a new buffer that is added to `writes`, and a loop to run `afterwards`.
void CutIntoBlocks(FusedLoop& loop, int64_t height, BufferTable& buffers, int scope,
                   std::vector<int>& writes, std::vector<FusedLoop>& afterwards);

// Returns the compiled loop that reduces `parts`, which has one array of the result's size for each
// of the blocks.
FusedLoop ReduceOverBlocks(FusedLoop::Reduction reduction, int parts, int64_t blocks);

// Returns the loop for so many rows, compiled.
FusedLoop WithHeight(FusedLoop loop, int64_t height);

}  // namespace tenon::plan

#endif  // TENON_PLUGIN_PLAN_PIECES_H_
