#include "plugin/compute/gemm_block.h"

#include <algorithm>
#include <tuple>

#include "plugin/compute/gemm_rows.h"
#include "plugin/compute/gemm_words.h"

namespace tenon::gemm {
namespace {

// Up to this many rows of A are multiplied by 16-bit panels as they are.
constexpr int64_t kMostRowsForNarrow = 8;

// So many rows of A read a panel often enough to repay any copy of it.
constexpr int64_t kManyRows = 48;

// How many panels of an unpacked B a block copies at once. Narrow panels of long rows use few sets
// of a cache, and so are evicted between being fetched and being copied.
int64_t PanelsAtOnce(const Product& p, const Panels& panels, Range columns) {
  const int64_t group = kWidestPanel / panels.width;
  const bool suits =
      !p.packed_b.panels && !ReadsInPlace(p, panels) && Locate(p, panels, 0, 0).first &&
      panels.width == panels.tiles.lanes * panels.tiles.panel_vectors &&
      columns.end * panels.width <= panels.columns && (columns.end - columns.begin) % group == 0;
  return suits ? group : 1;
}

// So many panels of a transposed B are fetched together: about a cache line of each of their
// columns during one tile.
constexpr int64_t kFetchedPanels = 4;

void FetchTransposed(const Product& p, const Panels& panels, int64_t panel, int64_t slice,
                     Lookahead& lookahead) {
  const int64_t step = p.b.columns.step();
  lookahead.Clear();
  lookahead.Add(p.b.data + panel * panels.width * step + slice * panels.depth,
                kFetchedPanels * panels.width, step, panels.Rows(slice));
}

}  // namespace

bool ReadsInPlace(const Product& p, const Panels& panels) {
  // Beside another, a panel of the widest kind uses only half of a cache's sets.
  const bool repays_copy = panels.width == kWidestPanel && p.a.rows.size() >= kManyRows;
  // So few rows repay no copy. With 512-bit vectors it takes more rows, since many panels there are
  // narrower than the widest, and their tiles cannot copy as they go.
  const int64_t few_rows = p.b.rows.step() >= kLongRow ? 12 : panels.tiles.lanes == 16 ? 32 : 18;
  return !p.b.writer && p.b.columns.is_contiguous() && p.b.rows.is_one_run() &&
         p.b.rows.step() > 0 &&
         (p.b.rows.step() <= (repays_copy ? 1 : 2) * panels.width || p.a.rows.size() <= few_rows ||
          panels.depth * p.b.rows.step() <= kSmallOperand);
}

std::pair<const float*, int64_t> Locate(const Product& p, const Panels& panels, int64_t panel,
                                        int64_t slice) {
  if (const int shift = p.packed_b.type != DType::kFloat32; p.packed_b.panels) {
    return {p.packed_b.panels + (panels.PackedOffset(panel, slice) >> shift),
            panels.PaddedColumns(panel) >> shift};
  }
  if (p.b.writer || !p.b.columns.is_contiguous() || !p.b.rows.is_one_run()) return {};
  return {p.b.data + slice * panels.depth * p.b.rows.step() + panel * panels.width,
          p.b.rows.step()};
}

void MultiplyBlock(const Workers& workers, const Product& p, const Panels& panels, Range rows,
                   Range columns, Range slices) {
  RowsOfA a(workers, p, panels, rows, columns);
  int64_t c_rows[kMaxBlockRows];
  p.c_rows.Offsets(rows.begin, rows.end, c_rows);
  alignas(64) float own_panel[(kMaxDepth + 1) * kWidestPanel];
  const bool tiles_copy_b = p.sum_type == DType::kFloat32 && !a.is_paired() &&
                            panels.tiles.CopyAsTheyGo(rows.end - rows.begin, panels.width) &&
                            p.a.columns.is_one_run() && Locate(p, panels, 0, 0).first;
  const int64_t group = a.is_paired() || tiles_copy_b ? 1 : PanelsAtOnce(p, panels, columns);
  const bool in_place = ReadsInPlace(p, panels);
  const bool fetches_transposed = !p.packed_b.panels && !p.b.writer && p.b.rows.is_contiguous() &&
                                  p.b.columns.is_one_run() &&
                                  panels.rows * panels.columns > kCached;
  Lookahead transposed;
  const auto locate = [&](int64_t panel, int64_t slice) { return Locate(p, panels, panel, slice); };
  const auto multiply = p.sum_type == DType::kFloat64 ? WordTiles::Get().multiply_doubles
                        : p.sum_type == DType::kInt32 ? WordTiles::Get().multiply_integers
                        : a.is_paired()               ? a.words().multiply_pairs
                                                      : panels.tiles.multiply;

  for (int64_t slice = slices.begin; slice < slices.end; ++slice) {
    const bool is_last = slice + 1 == slices.end;
    Strip strip = a.Slice(slice);
    strip.lookahead = workers.lookahead();
    // A thread's next task is as a rule the block below, or else the next part of the depth.
    const bool goes_down = is_last && rows.end < p.a.rows.size();
    const int64_t next_slice = goes_down || slice + 1 == panels.slices ? slices.begin : slice + 1;
    if (goes_down || next_slice > slice)
      a.FetchNext(goes_down ? rows.end : is_last ? 0 : rows.begin, next_slice, strip);
    strip.c_rows = c_rows, strip.c_pitch = p.c_rows.pitch();
    strip.accumulate = p.accumulate || slice > slices.begin;
    for (int64_t panel = columns.begin; panel < columns.end; ++panel) {
      const int64_t column = panel * panels.width;
      strip.columns = panels.Columns(panel);
      if (p.packed_b.panels || (in_place && strip.columns == panels.PaddedColumns(panel))) {
        std::tie(strip.b, strip.b_step) = locate(panel, slice);
      } else if (tiles_copy_b && strip.columns == panels.width) {
        std::tie(strip.b_source.data, strip.b_source.step) = locate(panel, slice);
        strip.b = own_panel, strip.b_step = panels.width;
      } else if (group > 1) {
        const int64_t place = (panel - columns.begin) % group;
        const int64_t pitch = (panels.Rows(slice) + 1) * panels.width;
        if (place == 0) {
          panels.tiles.pack_group(locate(panel, slice).first, panels.Rows(slice), p.b.rows.step(),
                                  group, own_panel, pitch);
        }
        strip.b = own_panel + place * pitch, strip.b_step = panels.width;
      } else {
        panels.Pack(p.b, panel, slice, own_panel);
        strip.b = own_panel, strip.b_step = panels.PaddedColumns(panel);
      }
      const bool is_few =
          strip.rows <= kMostRowsForNarrow && strip.columns == panels.PaddedColumns(panel);
      strip.b_type = is_few || p.sum_type == DType::kInt32 ? p.packed_b.type : DType::kFloat32;
      if (a.is_paired() && p.packed_b.type == DType::kBFloat16) {
        strip.b_step = panels.PaddedColumns(panel);
        a.words().pair_narrow_rows(strip.b, panels.Rows(slice), strip.b_step, own_panel);
        strip.b = own_panel;
      } else if (strip.b_type != p.packed_b.type) {
        strip.b_step = panels.PaddedColumns(panel);
        panels.tiles.widen(strip.b, panels.Rows(slice) * strip.b_step, p.packed_b.type, own_panel);
        strip.b = own_panel;
      }
      if (a.is_paired() && p.packed_b.type != DType::kBFloat16) {
        const int64_t width = panels.PaddedColumns(panel);
        a.words().pair_rows(strip.b, strip.b_step, panels.Rows(slice), width, own_panel);
        strip.b = own_panel;
        strip.b_step = width;
      }
      // After a block's last panel, this thread's next task most likely starts with the following.
      const int64_t next = panel + group;
      std::tie(strip.next_b, strip.next_b_step) =
          next < columns.end   ? locate(next, slice)
          : next_slice > slice ? locate(columns.begin + next - columns.end, next_slice)
                               : locate(next % panels.count, slices.begin);
      if (strip.b_type != p.packed_b.type || a.is_paired())
        strip.next_b_step *= 2;  // As if it were contiguous floats, or for half as many steps.
      if (fetches_transposed && (panel - columns.begin) % kFetchedPanels == 0) {
        const bool goes_on = panel + kFetchedPanels < columns.end;
        const int64_t wrapped = next_slice > slice ? columns.begin : columns.end;
        FetchTransposed(p, panels, goes_on ? panel + kFetchedPanels : wrapped,
                        goes_on ? slice : next_slice, transposed);
        strip.lookahead = &transposed;
      }
      strip.c = p.c + column;
      strip.epilogue = is_last ? p.epilogue.At(column, column) : Epilogue();
      strip.fetches_a = panel == columns.begin && strip.a == p.a.data;
      multiply(strip);
      strip.a_source = strip.b_source = {};
    }
  }
  ReportFinished(
      p, c_rows, rows.end - rows.begin,
      {columns.begin * panels.width, std::min(columns.end * panels.width, panels.columns)});
}

void ReportFinished(const Product& p, const int64_t* c_rows, int64_t height, Range columns) {
  if (!p.epilogue.on_finished) return;
  const int64_t width = columns.end - columns.begin;
  for (int64_t first = 0, end; first < height; first = end) {
    const int64_t pitch = first + 1 < height ? c_rows[first + 1] - c_rows[first] : width;
    for (end = first + 1; end < height && c_rows[end] == c_rows[end - 1] + pitch;) ++end;
    const Runs runs =
        pitch == width ? Runs{(end - first) * width} : Runs{width, end - first, pitch};
    (*p.epilogue.on_finished)(p.c + c_rows[first] + columns.begin, runs);
  }
}

}  // namespace tenon::gemm
