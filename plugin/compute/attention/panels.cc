#include "plugin/compute/attention/panels.h"

namespace tenon::attention {

Panels::Panels(const Matrix& b, Range rows, Range columns, float* memory, bool is_used_once)
    : tiles_(GemmTiles::Get()),
      data_(memory),
      rows_(b.rows.size()),
      columns_(b.columns.size()),
      row_step_(0) {
  if (is_used_once && b.columns.is_contiguous() && columns_ % tiles_.lanes == 0 &&
      b.rows.is_one_run() && b.rows.step() > 0) {
    data_ = b.data;
    row_step_ = b.rows.step();
    return;
  }
  const int64_t width = tiles_.lanes * tiles_.panel_vectors;
  for (int64_t column = columns.begin; column < columns.end; column += width) {
    const int64_t count = std::min(width, columns_ - column);
    tiles_.pack(b, rows.begin, rows.size(), column, count,
                memory + column * rows_ + rows.begin * RoundUp(count, tiles_.lanes));
  }
}

void Panels::Multiply(Rows<const float> a, int64_t height, Range depth, Range columns,
                      Rows<float> c, Options options) const {
  const int64_t width = tiles_.lanes * tiles_.panel_vectors;
  const int64_t slice = RoundUp(CeilDiv(depth.size(), CeilDiv(depth.size(), kMaxDepth)), 4);
  for (int64_t first = 0; first < depth.size(); first += slice) {
    const Strip::Run run{first * a.step, std::min(slice, depth.size() - first)};
    Strip strip{height, a.data, a.rows, &run, 1, a.step};
    strip.depth = run.length;
    strip.c_rows = c.rows;
    strip.fetches_c = !options.is_padded;
    strip.lookahead = options.lookahead;
    strip.sums_in_order = true;  // Or skipping masked keys would change them.
    strip.accumulate = options.accumulate || first > 0;
    for (int64_t column = columns.begin; column < columns.end; column += width) {
      strip.b_step =
          row_step_ ? row_step_ : RoundUp(std::min(width, columns_ - column), tiles_.lanes);
      strip.b = data_ + column * (row_step_ ? 1 : rows_) + (depth.begin + first) * strip.b_step;
      strip.columns = std::min(width, columns.end - column);
      if (options.is_padded) strip.columns = RoundUp(strip.columns, tiles_.lanes);
      strip.c = c.data + (column - columns.begin);
      tiles_.multiply(strip);
    }
  }
}

}  // namespace tenon::attention
