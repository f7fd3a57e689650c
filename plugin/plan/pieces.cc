#include "plugin/plan/pieces.h"

#include <utility>

namespace tenon::plan {

using Access = FusedLoop::Access;

FusedLoop* PureLoop(Step& step) {
  FusedStep* fused = std::get_if<FusedStep>(&step.work);
  return fused && fused->updates.empty() ? &fused->loop : nullptr;
}

void Merge(Step& into, const Step& next) {
  into.reads.insert(into.reads.end(), next.reads.begin(), next.reads.end());
  into.writes.insert(into.writes.end(), next.writes.begin(), next.writes.end());
  into.nodes.insert(into.nodes.end(), next.nodes.begin(), next.nodes.end());
}

std::optional<FusedLoop> WithRows(FusedLoop loop, int64_t rows) {
  size_t count = 0;
  int64_t product = 1;
  while (count < loop.sizes.size() && product < rows) product *= loop.sizes[count++];
  const int64_t excess = product / rows;
  if (!count || product % rows || loop.sizes[count - 1] % excess) return std::nullopt;
  bool fits = std::none_of(loop.loads.begin(), loop.loads.end(),
                           [](auto& load) { return load.row_numbers >= 0; });
  ForEachAccess(loop, [&](Access& access) {
    Shape& strides = access.strides;
    for (size_t i = 1; i < count; ++i) fits &= strides[i - 1] == strides[i] * loop.sizes[i];
    strides.erase(strides.begin(), strides.begin() + count - 1);
    strides.insert(strides.begin(), strides[0] * excess);
  });
  loop.sizes.erase(loop.sizes.begin(), loop.sizes.begin() + count);
  loop.sizes.insert(loop.sizes.begin(), {rows, excess});
  return fits ? std::optional(std::move(loop)) : std::nullopt;
}

int64_t RowSize(const FusedLoop& loop, const Access& access) {
  int64_t low = access.offset, high = access.offset;
  for (size_t i = 1; i < loop.sizes.size(); ++i)
    (access.strides[i] < 0 ? low : high) += (loop.sizes[i] - 1) * access.strides[i];
  return low >= 0 && high < access.strides[0] ? access.strides[0] : 0;
}

void CutIntoBlocks(FusedLoop& loop, int64_t height, BufferTable& buffers, int scope,
                   std::vector<int>& writes, std::vector<FusedLoop>& afterwards) {
  const int64_t blocks = CeilDiv(loop.sizes[0], height);
  ForEachAccess(loop, [&](Access& access) { access.block_step = height * access.strides[0]; });
  for (FusedLoop::Reduction& reduction : loop.reductions) {
    if (reduction.to.strides[0]) continue;
    const int parts =
        buffers.Add({Buffer::kWorkspace, reduction.to.type, {blocks, reduction.size}, 0, scope});
    writes.push_back(parts);
    afterwards.push_back(ReduceOverBlocks(reduction, parts, blocks));
    reduction.to = {parts, reduction.to.type, 0, reduction.to.strides, reduction.size};
    reduction.divisor = 1;
  }
}

FusedLoop ReduceOverBlocks(FusedLoop::Reduction reduction, int parts, int64_t blocks) {
  reduction.to.strides = {0, 1};
  FusedLoop loop{reduction.to.type,
                 {blocks, reduction.size},
                 {{{parts, reduction.to.type, 0, {reduction.size, 1}}}},
                 {},
                 {reduction},
                 {{nullptr, {0}, 0}}};
  loop.Compile();
  return loop;
}

FusedLoop WithHeight(FusedLoop loop, int64_t height) {
  const int64_t rows = std::exchange(loop.sizes[0], height);
  for (FusedLoop::Reduction& reduction : loop.reductions) {
    if (reduction.to.strides[0]) reduction.size = reduction.size / rows * height;
  }
  loop.Compile();
  return loop;
}

}  // namespace tenon::plan
