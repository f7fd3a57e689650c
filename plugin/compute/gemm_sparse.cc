#include "plugin/compute/gemm_sparse.h"

#include <algorithm>

#include "plugin/compute/gemm_block.h"
#include "plugin/compute/gemm_panels.h"
#include "plugin/compute/gemm_sparse_tiles.h"

namespace tenon::gemm {
namespace {

// Fewer rows do not repay checking B, and shorter runs do not repay moving the sums.
constexpr int64_t kLeastRows = 16, kShortestRun = 32;
// Blocks of this height make little of reading B again.
constexpr int64_t kAmpleRows = 144;
// Of the sample's 256 elements. At about 170, skipping is as fast as the usual tiles.
constexpr int64_t kMostNonZeros = 160;
// Each run that a slice meets can end in a short piece.
constexpr int64_t kMostPieces = kMaxDepth / kLongestPiece + kMaxDepth / kShortestRun + 2;

// Takes 16 neighbours from each of 16 rows, at places that move along the depth.
bool LooksSparse(const Matrix& a) {
  const int64_t run = a.columns.run_length(), runs = a.columns.size() / run;
  int64_t count = 0;
  for (int64_t i = 0; i < 16; ++i) {
    const int64_t place = i * 7 % 16;
    const float* const from = a.data + a.rows.Offset(a.rows.size() * (2 * i + 1) / 32) +
                              a.columns.Offset(i % runs * run) + (run / 16) * place / 16 * 16;
    count += 16 - std::count(from, from + 16, 0.f);
  }
  return count <= kMostNonZeros;
}

// The whole panels, in groups of about five for the tiles.
struct Groups {
  explicit Groups(const Panels& b)
      : panels(b.columns / kSparsePanel),
        count(std::max(panels / 5, CeilDiv(panels, kMostSparsePanels))) {}
  Range operator[](int64_t group) const { return Range::Part(panels, group, count); }

  const int64_t panels, count;
};

void MultiplySparseBlock(const Workers& workers, const Product& p, const Panels& panels, Range rows,
                         Range groups) {
  const Groups all(panels);
  int64_t a_rows[kMaxBlockRows], c_rows[kMaxBlockRows];
  p.a.rows.Offsets(rows.begin, rows.end, a_rows);
  p.c_rows.Offsets(rows.begin, rows.end, c_rows);
  uint64_t nonzeros[kMostPieces][kMaxBlockRows];
  alignas(64) float sums[kMaxBlockRows * kMostSparsePanels * kSparsePanel];
  const auto multiply = SparseTiles::Get().multiply;
  const auto locate = [&](int64_t group, int64_t slice) {
    return p.packed_b.panels + panels.PackedOffset(all[group].begin, slice);
  };
  SparseStrip strip{rows.end - rows.begin};
  strip.a_rows = a_rows, strip.c_rows = c_rows, strip.sums = sums;
  strip.panel_pitch = panels.PackedOffset(1, 0);
  strip.lookahead = workers.lookahead();

  for (int64_t slice = 0; slice < panels.slices; ++slice) {
    const bool is_last = slice + 1 == panels.slices;
    Strip::Run pieces[kMostPieces];
    int64_t count = 0;
    const int64_t first = slice * panels.depth;
    p.a.columns.ForEachRun(first, first + panels.Rows(slice), [&](int64_t offset, int64_t length) {
      for (int64_t at = 0; at < length; at += kLongestPiece)
        pieces[count++] = {offset + at, std::min(kLongestPiece, length - at)};
    });
    strip.accumulate = p.accumulate || slice > 0;
    for (int64_t group = groups.begin; group < groups.end; ++group) {
      const int64_t column = all[group].begin * kSparsePanel;
      strip.panels = all[group].end - all[group].begin;
      strip.finds_nonzeros = group == groups.begin;
      strip.c = p.c + column;
      strip.epilogue = is_last ? p.epilogue.At(column, column) : Epilogue();
      strip.next_b = locate(group, slice);
      // After a block's last group, this thread's next task most likely starts with the following.
      const float* const following = group + 1 < groups.end ? locate(group + 1, slice)
                                     : is_last              ? locate(groups.end % all.count, 0)
                                                            : locate(groups.begin, slice + 1);
      for (int64_t i = 0; i < count; ++i) {
        strip.is_first = i == 0, strip.is_last = i + 1 == count;
        strip.a = p.a.data + pieces[i].offset, strip.length = pieces[i].length;
        strip.nonzeros = nonzeros[i];
        strip.b = strip.next_b;
        strip.next_b = strip.is_last ? following : strip.b + strip.length * kSparsePanel;
        multiply(strip);
      }
    }
  }
  ReportFinished(p, c_rows, strip.rows,
                 {all[groups.begin].begin * kSparsePanel, all[groups.end - 1].end * kSparsePanel});
  if (groups.end == all.count && all.panels < panels.count)
    MultiplyBlock(workers, p, panels, rows, {all.panels, panels.count}, {0, panels.slices});
}

}  // namespace

bool MultiplySkippingZeros(const Workers& workers, const Product& p) {
  const int64_t m = p.a.rows.size();
  if (!p.packed_b.panels || p.packed_b.type != DType::kFloat32 || p.sum_type != DType::kFloat32 ||
      m < kLeastRows || p.b.columns.size() < kLeastSparsePanels * kSparsePanel ||
      p.a.columns.step() != 1 || p.a.columns.run_length() < kShortestRun ||
      !SparseTiles::Get().multiply || !LooksSparse(p.a)) {
    return false;
  }
  const Panels panels(p.b, p.is_like_narrow ? kShortSlice : kMaxDepth);
  const Groups groups(panels);
  // Cutting down reads B again, and cutting across reads A again.
  const int64_t tasks = workers.TasksFor(m * panels.columns / 32 * panels.rows);
  int64_t down = std::max(CeilDiv(m, kMaxBlockRows), std::min(tasks, m / kAmpleRows));
  const int64_t across = std::min(groups.count, CeilDiv(tasks, down));
  if (const int64_t threads = workers.threads(); tasks >= threads) {
    // Few tasks must come in whole rounds of the threads, or the last would run alone.
    while (down * across < 4 * threads && down * across % threads && m / (down + 1) >= kLeastRows)
      ++down;
  }
  const bool share_rows = m >= panels.columns;
  workers.ParallelFor(down * across, [&](int64_t task) {
    const int64_t i = share_rows ? task / across : task % down;
    const int64_t j = share_rows ? task % across : task / down;
    MultiplySparseBlock(workers, p, panels, Range::Part(m, i, down),
                        Range::Part(groups.count, j, across));
  });
  return true;
}

}  // namespace tenon::gemm
