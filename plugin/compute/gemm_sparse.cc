#include "plugin/compute/gemm_sparse.h"

#include <algorithm>

#include "plugin/compute/gemm_block.h"
#include "plugin/compute/gemm_sparse_tiles.h"
#include "plugin/compute/rearrange.h"

namespace tenon::gemm {
namespace {

// Fewer rows do not repay checking B, and shorter runs do not repay moving the sums.
constexpr int64_t kLeastRows = 16, kShortestRun = 32;
// Blocks of this height make little of reading B again.
constexpr int64_t kAmpleRows = 144;
// Each run that a slice meets can end in a short piece.
constexpr int64_t kMostPieces = kMaxDepth / kLongestPiece + kMaxDepth / kShortestRun + 2;

bool IsTransposed(const Matrix& a) { return a.rows.is_contiguous() && a.columns.is_one_run(); }

bool LayoutsSuit(const Product& p) {
  const Axis &depth = p.a.columns, &columns = p.b.columns;
  const bool b_suits = p.packed_b.panels
                           ? p.packed_b.type == DType::kFloat32
                           : !p.b.writer && columns.step() == 1 &&
                                 (columns.is_one_run() || columns.run_length() % kSparsePanel == 0);
  return b_suits && p.sum_type == DType::kFloat32 && p.a.rows.size() >= kLeastRows &&
         columns.size() >= kLeastSparsePanels * kSparsePanel &&
         depth.run_length() >= kShortestRun && (depth.step() == 1 || IsTransposed(p.a));
}

// The share of non-zeros among 16 neighbours from each of 16 rows, at places that move along them.
float SampledDensity(const Matrix& a) {
  const int64_t run = a.columns.run_length(), runs = a.columns.size() / run;
  int64_t count = 0;
  for (int64_t i = 0; i < 16; ++i) {
    const int64_t place = i * 7 % 16, row = a.rows.size() * (2 * i + 1) / 32;
    const float* const from = a.data + a.rows.Offset(row) + a.columns.Offset(i % runs * run) +
                              (run / 16) * place / 16 * 16;
    count += 16 - std::count(from, from + 16, 0.f);
  }
  return count / 256.f;
}

// The whole panels, in groups of about five for the tiles.
struct Groups {
  explicit Groups(const Panels& b)
      : panels(b.columns / kSparsePanel),
        count(std::max(panels / 5, CeilDiv(panels, kMostSparsePanels))) {}
  Range operator[](int64_t group) const { return Range::Part(panels, group, count); }

  const int64_t panels, count;
};

// How many blocks C has. Cutting down reads B again, and cutting across reads A again.
struct SparseGrid {
  SparseGrid(const Workers& workers, const Product& p, const Panels& panels) {
    const int64_t m = p.a.rows.size(), threads = workers.threads();
    const int64_t tasks = workers.TasksFor(m * panels.columns / 32 * panels.rows);
    down = std::max(CeilDiv(m, kMaxBlockRows), std::min(tasks, m / kAmpleRows));
    across = std::min(Groups(panels).count, CeilDiv(tasks, down));
    // Few tasks must come in whole rounds of the threads, or the last would run alone.
    while (tasks >= threads && down * across < 4 * threads && down * across % threads &&
           m / (down + 1) >= kLeastRows) {
      ++down;
    }
  }
  int64_t down, across;
};

// The estimates are shares of the usual tiles' time, as measured on Zen 3.
bool Gains(const Product& p, const SparseGrid& grid, int64_t threads, int64_t usual_blocks) {
  const bool transposes = p.a.columns.step() != 1;
  const float height = p.a.rows.size() / grid.down, width = p.b.columns.size() / grid.across;
  const float overhead = 0.14f + 2 / height + (transposes ? 10 / width : 0);
  const float work = overhead + 1.3f * SampledDensity(transposes ? p.a.Transposed() : p.a);
  // These blocks are wider than the usual ones, and so may keep fewer threads busy.
  const float busy = std::min(threads, grid.down * grid.across);
  return work * std::max(1.f, std::min(threads, usual_blocks) / busy) < 0.97f;
}

class SparseBlock {
 public:
  SparseBlock(const Workers& workers, const Product& p, const Panels& panels, Range rows)
      : workers_(workers.Serial()), p_(p), panels_(panels), all_(panels), rows_(rows) {
    strip_.rows = rows.end - rows.begin;
    strip_.a_rows = a_rows_, strip_.c_rows = c_rows_, strip_.sums = sums_;
    strip_.is_b_packed = p.packed_b.panels;
    p.c_rows.Offsets(rows.begin, rows.end, c_rows_);
  }

  void Multiply(Range groups, Range slices) {
    const bool transposes = p_.a.columns.step() != 1;
    const int64_t pitch = OddLines(panels_.depth);
    const Scratch copy = transposes ? workers_.Allocate(strip_.rows * pitch) : NoScratch();
    if (transposes && !copy) return;
    if (transposes) Axis(strip_.rows, pitch).Offsets(0, strip_.rows, a_rows_);
    if (!transposes) p_.a.rows.Offsets(rows_.begin, rows_.end, a_rows_);

    for (int64_t slice = slices.begin; slice < slices.end; ++slice) {
      const int64_t first = slice * panels_.depth, depth = panels_.Rows(slice);
      const bool is_last = slice + 1 == slices.end;
      count_ = 0;
      strip_.lookahead = workers_.lookahead();
      if (transposes) {
        const int64_t step = p_.a.columns.step();
        CopyMatrix(
            workers_,
            {p_.a.data + rows_.begin + first * step, Axis(strip_.rows, 1), Axis(depth, step)},
            copy.get(), Axis(strip_.rows, pitch));
        AddPieces(copy.get(), depth);
        FetchNextOfA(slice, slices);
      } else {
        p_.a.columns.ForEachRun(first, first + depth, [&](int64_t offset, int64_t length) {
          AddPieces(p_.a.data + offset, length);
        });
      }
      strip_.accumulate = p_.accumulate || slice > slices.begin;
      for (int64_t group = groups.begin; group < groups.end; ++group) {
        const int64_t column = all_[group].begin * kSparsePanel;
        strip_.finds_nonzeros = group == groups.begin;
        strip_.c = p_.c + column;
        strip_.epilogue = is_last ? p_.epilogue.At(column, column) : Epilogue();
        // After a block's last group, the thread's next task most likely starts with the following.
        const Place following = group + 1 < groups.end ? Place{group + 1, first}
                                : is_last
                                    ? Place{groups.end % all_.count, slices.begin * panels_.depth}
                                    : Place{groups.begin, first + depth};
        MultiplyGroup({group, first}, following);
      }
    }
    ReportFinished(
        p_, c_rows_, strip_.rows,
        {all_[groups.begin].begin * kSparsePanel, all_[groups.end - 1].end * kSparsePanel});
  }

 private:
  // In B.
  struct Place {
    int64_t group, row;
  };
  struct PieceOfA {
    const float* data;
    int64_t length;
  };

  // Has the tiles fetch what the thread will most likely transpose next, as MultiplyBlock does.
  void FetchNextOfA(int64_t slice, Range slices) {
    const bool is_last = slice + 1 == slices.end;
    const bool goes_down = is_last && rows_.end < p_.a.rows.size();
    const int64_t next = goes_down ? slices.begin : slice + 1, step = p_.a.columns.step();
    if (next == panels_.slices) return;
    const int64_t row = goes_down ? rows_.end : is_last ? 0 : rows_.begin;
    next_of_a_.Clear();
    next_of_a_.Add(p_.a.data + row + next * panels_.depth * step, panels_.Rows(next), step,
                   strip_.rows);
    strip_.lookahead = &next_of_a_;
  }

  void AddPieces(const float* run, int64_t length) {
    for (int64_t at = 0; at < length; at += kLongestPiece)
      pieces_[count_++] = {run + at, std::min(kLongestPiece, length - at)};
  }

  void Locate(Place place, int64_t length, PieceOfB& piece) const {
    const Range group = all_[place.group];
    const float* const packed = p_.packed_b.panels;
    piece.data = packed ? packed : p_.b.data;
    piece.length = std::min(length, panels_.rows - place.row);
    piece.panels = group.end - group.begin;
    (packed ? packed_rows_ : p_.b.rows)
        .Offsets(place.row, place.row + piece.length, piece.row_offsets);
    for (int64_t i = group.begin; i < group.end; ++i) {
      piece.panel_offsets[i - group.begin] =
          packed ? panels_.PackedOffset(i, 0) : p_.b.columns.Offset(i * kSparsePanel);
    }
  }

  void MultiplyGroup(Place place, Place following) {
    PieceOfB of_b[2];
    Locate(place, pieces_[0].length, of_b[0]);
    for (int64_t i = 0; i < count_; ++i) {
      strip_.is_first = i == 0, strip_.is_last = i + 1 == count_;
      place.row += pieces_[i].length;
      Locate(strip_.is_last ? following : place,
             strip_.is_last ? kLongestPiece : pieces_[i + 1].length, of_b[(i + 1) % 2]);
      strip_.a = pieces_[i].data, strip_.nonzeros = nonzeros_[i];
      strip_.b = &of_b[i % 2], strip_.next_b = &of_b[(i + 1) % 2];
      tiles_.multiply(strip_);
    }
  }

  const Workers workers_;
  const Product& p_;
  const Panels& panels_;
  const Groups all_;
  const Range rows_;
  const Axis packed_rows_{panels_.rows, kSparsePanel};
  const SparseTiles tiles_ = SparseTiles::Get();
  SparseStrip strip_{};
  Lookahead next_of_a_;
  int64_t count_ = 0;  // Of the slice's pieces.
  PieceOfA pieces_[kMostPieces];
  int64_t a_rows_[kMaxBlockRows], c_rows_[kMaxBlockRows];
  uint64_t nonzeros_[kMostPieces][kMaxBlockRows];
  alignas(64) float sums_[kMaxBlockRows * kMostSparsePanels * kSparsePanel];
};

}  // namespace

bool CanSkipZeros() { return SparseTiles::Get().multiply; }

bool MultiplySkippingZeros(const Workers& workers, const Product& p, const Panels& panels,
                           Range slices, int64_t usual_blocks) {
  if (!LayoutsSuit(p) || !CanSkipZeros()) return false;
  const SparseGrid grid(workers, p, panels);
  if (!Gains(p, grid, workers.threads(), usual_blocks)) return false;
  const Groups all(panels);
  ForEachBlock(workers, p, all.count, grid.down, grid.across, [&](Range rows, Range groups) {
    SparseBlock(workers, p, panels, rows).Multiply(groups, slices);
    if (groups.end == all.count && all.panels < panels.count)
      MultiplyBlock(workers, p, panels, rows, {all.panels, panels.count}, slices);
  });
  return true;
}

}  // namespace tenon::gemm
