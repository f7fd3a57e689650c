#include "plugin/compute/gemm_inner_columns.h"

#include <cmath>
#include <tuple>

namespace tenon::gemm {
namespace {

constexpr int64_t kLine = 16;
// So many panels of a B that is not packed are fetched together, since memory is slow to serve a
// line or two of each row.
constexpr int64_t kFetchedPanels = 4;

// The rows of the corner that ValuesSuit looks at.
constexpr int64_t kProbedRows = 96;

// Slices are even, and a whole number both of steps and of cache lines.
int64_t DepthOf(int64_t rows) {
  return RoundUp(CeilDiv(rows, CeilDiv(rows, kMaxDepth)), 3 * kLine);
}

}  // namespace

InnerPanels::InnerPanels(const Product& p)
    : count(CeilDiv(p.b.columns.size(), kInnerColumns)),
      depth(DepthOf(p.b.rows.size())),
      slices(CeilDiv(p.b.rows.size(), depth)),
      p_(p),
      usual_(p.b) {}

std::pair<const float*, int64_t> InnerPanels::LocatePacked(int64_t column, int64_t slice) const {
  const int shift = p_.packed_b.type != DType::kFloat32;
  const int64_t panel = column / usual_.width, width = usual_.PaddedColumns(panel);
  const int64_t offset =
      usual_.PackedOffset(panel, 0) + slice * depth * width + column % usual_.width;
  return {p_.packed_b.panels + (offset >> shift), width >> shift};
}

void InnerPanels::Scale(int64_t panel, int64_t slice, int64_t rows, ScaledColumns& to) const {
  static constexpr float kZeros[kLine] = {};
  const Matrix& b = p_.b;
  const int64_t row = slice * depth, column = panel * kInnerColumns, columns = Columns(panel);
  ColumnSource from{{kZeros, kZeros}, {0, 0}, p_.packed_b.type};
  if (p_.packed_b.panels) {
    for (int64_t v = 0; v * kLine < columns; ++v)
      std::tie(from.data[v], from.step[v]) = LocatePacked(column + v * kLine, slice);
    return tiles_.scale_columns(from, rows, to);
  }
  alignas(64) float copy[kMaxDepth * kInnerColumns];
  const float* data = copy;
  int64_t step = RoundUp(columns, kLine);
  if (b.writer) {
    (*b.writer)(row, rows, column, columns, copy);
  } else if (b.columns.is_contiguous() && b.rows.is_one_run() && columns == step) {
    step = b.rows.step();
    data = b.data + row * step + column;
  } else {
    usual_.tiles.pack(b, row, rows, column, columns, copy);
  }
  for (int64_t v = 0; v * kLine < columns; ++v) {
    from.data[v] = data + v * kLine;
    from.step[v] = step;
  }
  tiles_.scale_columns(from, rows, to);
}

bool InnerPanels::ValuesSuit() const {
  if (p_.packed_b.scaled) return true;
  ScaledColumns corner;
  Scale(0, 0, std::min(kProbedRows, Rows(0)), corner);
  return !std::isnan(corner.least_terms);
}

void InnerPanels::ScaleAll(const Workers& workers, float* scaled) const {
  workers.ParallelRanges(
      slices * count, 4 * depth * kInnerColumns, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          const int64_t panel = i % count, slice = i / count;
          Scale(panel, slice, Rows(slice),
                *reinterpret_cast<ScaledColumns*>(scaled + ScaledOffset(panel, slice)));
        }
      });
}

const ScaledColumns& InnerPanels::Get(int64_t panel, int64_t slice, ScaledColumns& room) const {
  if (p_.packed_b.scaled)
    return *reinterpret_cast<const ScaledColumns*>(p_.packed_b.scaled + ScaledOffset(panel, slice));
  Scale(panel, slice, Rows(slice), room);
  return room;
}

Upcoming InnerPanels::After(int64_t panel, int64_t slice, Range panels) const {
  const Matrix& b = p_.b;
  if (b.writer && !p_.packed_b.panels && !p_.packed_b.scaled) return {};
  const bool is_transposed = b.rows.is_contiguous() && b.columns.is_one_run();
  const int64_t group = p_.packed_b.scaled   ? 1
                        : p_.packed_b.panels ? usual_.width / kInnerColumns
                        : is_transposed      ? 1
                                             : kFetchedPanels;
  // This group's panels each fetch a part of the next group. After a task's last, the thread most
  // likely goes on with the panels that follow.
  const int64_t part = (panel - panels.begin) % group, first = panel - part;
  const int64_t parts = std::min(group, panels.end - first);
  int64_t next = first + parts;
  if (next == panels.end) {
    slice = (slice + 1) % slices;
    // The next matrix of a series lies behind this one.
    if (!slice && next == count && panels.begin == 0 && p_.packed_b.scaled)
      return {p_.packed_b.scaled + scaled_floats(), ScaledColumns::Floats(Rows(0)) / kLine};
    next = slice ? panels.begin : next % count;
  }
  if (p_.packed_b.scaled)
    return {p_.packed_b.scaled + ScaledOffset(next, slice),
            ScaledColumns::Floats(Rows(slice)) / kLine};
  const auto [begin, end] = Range::Part(Rows(slice), part, parts);
  if (p_.packed_b.panels) {
    const int64_t last = next * kInnerColumns + Columns(next) - 1;
    const auto [data, step] = LocatePacked(last - last % usual_.width, slice);
    return {data + begin * step, CeilDiv((end - begin) * step, kLine)};
  }
  if (is_transposed) {
    return {b.data + next * kInnerColumns * b.columns.step() + slice * depth,
            CeilDiv(Rows(slice), kLine), Columns(next), 4 * b.columns.step()};
  }
  if (!b.columns.is_contiguous() || !b.rows.is_one_run()) return {};
  const int64_t wanted = std::min(group, (next < panels.end ? panels.end : count) - next);
  return {b.data + (slice * depth + begin) * b.rows.step() + next * kInnerColumns,
          wanted * kInnerColumns / kLine, end - begin, 4 * b.rows.step()};
}

}  // namespace tenon::gemm
