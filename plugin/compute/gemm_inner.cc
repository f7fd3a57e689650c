#include "plugin/compute/gemm_inner.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <new>
#include <optional>

#include "plugin/compute/gemm_block.h"
#include "plugin/compute/gemm_inner_columns.h"

namespace tenon::gemm {
namespace {

// With fewer rows, scaling B takes as long as is saved.
constexpr int64_t kLeastRows = 48;
static_assert(kLeastRows >= kLeastInnerRows);
// Shorter runs of A would take too long to copy.
constexpr int64_t kLeastRun = 32;

// Costs in cycles, for 16 steps of the depth.
constexpr double kPerResult = 1 / 3., kPerRow = 6, kPerScaledColumn = 2, kPerColumn = 8;
// The share of a task for which the other threads wait at the end.
constexpr double kTail = 1 / 12.;

// See Overhead. Beyond this, the usual tiles are as fast.
constexpr double kMostOverhead = 1.4;
// So many panels of C make long rows for an activation, and are still in the cache.
constexpr int64_t kReportedPanels = 8;

bool is_enabled = false;

// How many blocks C has. Each scales its rows of A, so few large ones are best.
struct Grid {
  Grid(const Workers& workers, int64_t m, int64_t panels, int64_t depth, bool is_scaled) {
    const int64_t threads = workers.threads(), fewest = CeilDiv(m, kMostInnerRows);
    const int64_t most_tasks = workers.TasksFor(m * panels * 2 * depth);
    double least = INFINITY;
    for (int64_t i = fewest; i == fewest || (m / i >= kLeastRows && i <= most_tasks);
         i = RoundUp(i + 1, std::min(i, threads))) {
      for (int64_t j = 1;; j = std::min(2 * j, panels)) {
        const double rows = CeilDiv(m, i), columns = kInnerColumns * CeilDiv(panels, j);
        const double task = rows * (columns * kPerResult + kPerRow) +
                            columns * (is_scaled ? kPerScaledColumn : kPerColumn);
        if (const double time = task * (CeilDiv(i * j, threads) + kTail); time < least) {
          least = time;
          down = i;
          across = j;
        }
        if (j == panels || i * j >= most_tasks) break;
      }
    }
  }

  int64_t down = 1, across = 1;
};

// One call's products, whose panels are numbered one after another.
class Multiplication {
 public:
  Multiplication(const Workers& workers, const Product* products, int count)
      : workers_(workers), a_(products->a), products_(products), count_(count) {
    for (int i = 0; i < count; ++i)
      starts_[i + 1] = starts_[i] + panels_[i].emplace(products[i]).count;
  }

  void Run() const {
    const int64_t m = a_.rows.size(), panels = starts_[count_];
    const Grid grid(workers_, m, panels, a_.columns.size(), products_->packed_b.scaled);
    // A thread's share of the tasks is contiguous. It should read only its part of the larger
    // operand.
    const bool shares_rows = m >= panels * kInnerColumns;
    workers_.ParallelFor(grid.down * grid.across, [&](int64_t task) {
      const int64_t i = shares_rows ? task / grid.across : task % grid.down;
      const int64_t j = shares_rows ? task % grid.across : task / grid.down;
      MultiplyBlock(Range::Part(m, i, grid.down), Range::Part(panels, j, grid.across));
    });
  }

 private:
  void MultiplyBlock(Range rows, Range all_panels) const {
    const int64_t height = rows.end - rows.begin;
    const Scratch memory = workers_.Allocate(ScaledRows::Floats(height));
    if (!memory) return;
    ScaledRows& scaled = *new (memory.get()) ScaledRows;
    int64_t a_rows[kMostInnerRows], c_rows[kMostTogether][kMostInnerRows];
    a_.rows.Offsets(rows.begin, rows.end, a_rows);
    for (int i = 0; i < count_; ++i) products_[i].c_rows.Offsets(rows.begin, rows.end, c_rows[i]);
    Strip::Run runs[kMaxDepth];
    for (int64_t slice = 0; slice < panels_[0]->slices; ++slice) {
      Strip strip{height, a_.data, a_rows, runs, 0, 1};
      strip.depth = panels_[0]->Rows(slice);
      const int64_t first = slice * panels_[0]->depth;
      a_.columns.ForEachRun(first, first + strip.depth, [&](int64_t offset, int64_t length) {
        runs[strip.run_count++] = {offset, length};
      });
      strip.fetches_a = true;
      strip.lookahead = workers_.lookahead();
      for (int i = 0; i < count_; ++i) {
        const Range own{std::max(all_panels.begin, starts_[i]) - starts_[i],
                        std::min(all_panels.end, starts_[i + 1]) - starts_[i]};
        strip.c_rows = c_rows[i];
        if (own.begin < own.end)
          MultiplySlice(products_[i], *panels_[i], own, slice, scaled, strip);
      }
    }
  }

  // The strip comes with its A and its rows of C.
  void MultiplySlice(const Product& p, const InnerPanels& panels, Range range, int64_t slice,
                     ScaledRows& scaled, Strip& strip) const {
    const bool is_last = slice + 1 == panels.slices;
    strip.accumulate = p.accumulate || slice > 0;
    const bool looks_ahead = strip.lookahead && panels.scaled_floats() <= kCached;
    ScaledColumns room;
    for (int64_t panel = range.begin; panel < range.end; ++panel) {
      const int64_t column = panel * kInnerColumns;
      strip.columns = panels.Columns(panel);
      strip.c = p.c + column;
      strip.epilogue = is_last ? p.epilogue.At(column, column) : Epilogue();
      tiles_.multiply(strip, scaled, panels.Get(panel, slice, room),
                      looks_ahead && !strip.lookahead->is_empty()
                          ? Upcoming()
                          : panels.After(panel, slice, range));
      strip.fetches_a = false;
      const int64_t done = (panel - range.begin) % kReportedPanels + 1;
      if (is_last && (done == kReportedPanels || panel + 1 == range.end)) {
        ReportFinished(p, strip.c_rows, strip.rows,
                       {column - (done - 1) * kInnerColumns, column + strip.columns});
      }
    }
  }

  const Workers& workers_;
  const Matrix& a_;
  const Product* const products_;
  const int count_;
  const InnerTiles tiles_ = InnerTiles::Get();
  std::optional<InnerPanels> panels_[kMostTogether];
  int64_t starts_[kMostTogether + 1] = {};
};

// The time for each result, over that of the tiles' inner loop. Scaling A counts against few
// columns, and a tile's start and end against a short depth.
double Overhead(int64_t depth, int64_t columns) {
  return (1 + 15. / columns + 20. / depth) * RoundUp(columns, kInnerColumns) / columns;
}

// A matrix times its own transpose should come out symmetric, also if it is taken in slices of
// rows.
bool IsGramMatrix(const Product& p) {
  const Matrix& b = p.b;
  if (!b.data || b.writer || b.rows.step() != 1) return false;
  const float* const last =
      b.data + b.rows.Offset(b.rows.size() - 1) + b.columns.Offset(b.columns.size() - 1);
  return !std::less<>()(p.a.data, b.data) && !std::less<>()(last, p.a.data);
}

}  // namespace

void EnableInnerProduct(bool enabled) { is_enabled = enabled; }

bool InnerProductSuits(const Matrix& a, const Matrix& b) {
  const int64_t m = a.rows.size(), k = b.rows.size(), n = b.columns.size();
  // A far longer sum is better shared out by its depth.
  return is_enabled && m >= kLeastRows && a.columns.step() == 1 &&
         a.columns.run_length() >= kLeastRun && k <= 16 * std::max(m, n) &&
         Overhead(k, n) <= kMostOverhead && InnerTiles::Get().multiply;
}

bool MultiplyByInnerProducts(const Workers& workers, const Product* products, int count) {
  const Matrix& a = products->a;
  const Product* const end = products + count;
  const auto is_barred = [&](const Product& p) {
    return p.sum_type != DType::kFloat32 || IsGramMatrix(p);
  };
  if (workers.has_bfloat16_operands() || std::any_of(products, end, is_barred) ||
      std::none_of(products, end, [&](const Product& p) { return InnerProductSuits(a, p.b); }) ||
      !std::all_of(products, end, [](const Product& p) { return InnerPanels(p).ValuesSuit(); }))
    return false;
  // Each of many blocks of rows would scale all of B again.
  Product ready[kMostTogether];
  Scratch scaled[kMostTogether];
  for (int i = 0; i < count; ++i) {
    const Product& p = ready[i] = products[i];
    if (p.packed_b.scaled || !p.may_copy_b || a.rows.size() <= 2 * kMostInnerRows) continue;
    const InnerPanels panels(p);
    scaled[i] = workers.Allocate(panels.scaled_floats());
    if (!scaled[i]) return true;
    panels.ScaleAll(workers, scaled[i].get());
    ready[i].packed_b.scaled = scaled[i].get();
  }
  Multiplication(workers, ready, count).Run();
  return true;
}

void MultiplyByScaled(const Workers& workers, const Product& product) {
  Multiplication(workers, &product, 1).Run();
}

}  // namespace tenon::gemm
