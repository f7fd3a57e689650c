// C is cut into blocks, one to a task. For each slice of the depth, a block's rows of A stay in
// the second-level cache while the panels of B pass by. Sizes are fixed and suit caches of 512 KiB
// and more, so nothing depends on what the system reports about the CPU.

#include "plugin/compute/gemm.h"

#include <algorithm>
#include <cstdlib>

#include "plugin/compute/gemm_tiles.h"
#include "plugin/compute/isa.h"

namespace tenon {
namespace {

// A multiple of every tile height. With kMaxDepth, a block's share of A is at most 288 KiB.
constexpr int64_t kMaxBlockRows = 192;
// Keeps a block of C in the cache from one slice of the depth to the next.
constexpr int64_t kMaxBlockColumns = 512;
// About 10 µs of multiply-adds.
constexpr int64_t kWorkPerTask = 1 << 19;
// Narrower blocks than this spend too much on loading B.
constexpr int64_t kFewRows = 24;

// How B is cut: into panels of `width` columns, and each into slices of at most `depth` rows.
struct Panels {
  explicit Panels(const Matrix& b) : rows(b.rows.size()), columns(b.columns.size()) {
    const int64_t vectors = CeilDiv(columns, tiles.lanes);
    // A last panel of one vector would run at half the speed of the rest.
    const bool narrower = tiles.panel_vectors == 4 && vectors % 4 == 1;
    width = (narrower ? 3 : tiles.panel_vectors) * tiles.lanes;
    count = CeilDiv(columns, width);
    slices = CeilDiv(rows, kMaxDepth);
    depth = CeilDiv(rows, slices);
    slices = CeilDiv(rows, depth);
  }

  int64_t Columns(int64_t panel) const { return std::min(width, columns - panel * width); }
  int64_t PaddedColumns(int64_t panel) const { return RoundUp(Columns(panel), tiles.lanes); }
  int64_t Rows(int64_t slice) const { return std::min(depth, rows - slice * depth); }
  int64_t PackedOffset(int64_t panel, int64_t slice) const {
    return panel * width * rows + slice * depth * PaddedColumns(panel);
  }
  void Pack(const Matrix& b, int64_t panel, int64_t slice, float* to) const {
    tiles.pack(b, slice * depth, Rows(slice), panel * width, Columns(panel), to);
  }

  const GemmTiles tiles = GemmTiles::Get();
  const int64_t rows, columns;
  int64_t width, count, depth, slices;
};

struct Range {
  // Part `index` of [0, count) in `parts` even parts.
  static Range Part(int64_t count, int64_t index, int64_t parts) {
    return {count * index / parts, count * (index + 1) / parts};
  }
  int64_t begin, end;
};

// Whether B's rows are as good as packed: close together, or used too little to repay a copy.
bool ReadsInPlace(const Product& p, const Panels& panels) {
  return p.b.columns.is_contiguous() && p.b.rows.is_one_run() && p.b.rows.step() > 0 &&
         (p.b.rows.step() <= 2 * panels.width || p.a.rows.size() <= 12);
}

// A transposed A yields a few floats from each of many distant cache lines, which then evict each
// other. That is worth a copy if several panels will read them.
bool PacksRows(const Product& p, Range columns) {
  return p.a.rows.step() == 1 && p.a.columns.step() > 2 * kPackedRows &&
         columns.end - columns.begin > 1;
}

void MultiplyBlock(const Runtime& runtime, const Product& p, const Panels& panels, Range rows,
                   Range columns, Range slices) {
  int64_t a_rows[kMaxBlockRows], c_rows[kMaxBlockRows];
  p.a.rows.Offsets(rows.begin, rows.end, a_rows);
  p.c_rows.Offsets(rows.begin, rows.end, c_rows);
  Strip::Run runs[kMaxDepth];
  alignas(64) float own_panel[kMaxDepth * kMaxPanelVectors * kMaxLanes];
  const bool in_place = ReadsInPlace(p, panels);

  const int64_t height = rows.end - rows.begin;
  int64_t packed_rows[kMaxBlockRows];
  Scratch packed_a = NoScratch();
  if (PacksRows(p, columns) && std::is_sorted(a_rows, a_rows + height, std::less_equal<>())) {
    packed_a = runtime.Allocate(RoundUp(height, kPackedRows) * panels.depth);
    if (!packed_a) return;
    Axis({{CeilDiv(height, kPackedRows), kPackedRows * panels.depth}, {kPackedRows, 1}})
        .Offsets(0, height, packed_rows);
  }

  for (int64_t slice = slices.begin; slice < slices.end; ++slice) {
    Strip strip{height, p.a.data, a_rows, runs, 0, p.a.columns.step()};
    const int64_t first = slice * panels.depth;
    const bool is_last = slice + 1 == slices.end;

    p.a.columns.ForEachRun(first, first + panels.Rows(slice), [&](int64_t offset, int64_t length) {
      runs[strip.run_count++] = {offset, length};
    });
    if (packed_a) {
      panels.tiles.pack_rows(strip, panels.depth, packed_a.get());
      runs[0] = {0, panels.Rows(slice)};
      strip = {height, packed_a.get(), packed_rows, runs, 1, kPackedRows};
    }
    strip.c_rows = c_rows;
    strip.accumulate = p.accumulate || slice > slices.begin;
    for (int64_t panel = columns.begin; panel < columns.end; ++panel) {
      const int64_t column = panel * panels.width;
      strip.columns = panels.Columns(panel);
      strip.b_step = panels.PaddedColumns(panel);
      if (p.packed_b) {
        strip.b = p.packed_b + panels.PackedOffset(panel, slice);
        strip.next_b = panel + 1 < columns.end ? p.packed_b + panels.PackedOffset(panel + 1, slice)
                       : !is_last ? p.packed_b + panels.PackedOffset(columns.begin, slice + 1)
                                  : strip.b;
      } else if (in_place && strip.columns == strip.b_step) {
        strip.b_step = p.b.rows.step();
        strip.b = strip.next_b = p.b.data + first * strip.b_step + column;
      } else {
        panels.Pack(p.b, panel, slice, own_panel);
        strip.b = strip.next_b = own_panel;
      }
      strip.c = p.c + column;
      strip.epilogue = is_last ? p.epilogue.At(column, column) : Epilogue();
      panels.tiles.multiply(strip);
    }
  }
}

// How many blocks C has, down and across.
struct Grid {
  Grid(int64_t m, const Panels& panels, int64_t tasks)
      : down(CeilDiv(m, kMaxBlockRows)),
        across(CeilDiv(panels.count, std::max<int64_t>(1, kMaxBlockColumns / panels.width))) {
    // Cutting across reads A again and cutting down reads B again, so cut the longer side.
    while (down * across < tasks) {
      const bool can_cut_down = m / (down + 1) >= kFewRows, can_cut_across = across < panels.count;
      if (can_cut_across && (!can_cut_down || 2 * panels.columns / across >= m / down)) {
        across = std::min(2 * across, panels.count);
      } else if (can_cut_down) {
        ++down;
      } else {
        break;
      }
    }
  }
  int64_t down, across;
};

void MultiplySlices(const Runtime& runtime, const Product& p, const Panels& panels,
                    const Grid& grid, Range slices) {
  // A thread's share of the tasks is contiguous. It should read only its part of the larger
  // operand.
  const int64_t m = p.a.rows.size();
  const bool share_rows = m >= panels.columns;
  runtime.ParallelFor(grid.down * grid.across, [&](int64_t task) {
    const int64_t i = share_rows ? task / grid.across : task % grid.down;
    const int64_t j = share_rows ? task % grid.across : task / grid.down;
    MultiplyBlock(runtime, p, panels, Range::Part(m, i, grid.down),
                  Range::Part(panels.count, j, grid.across), slices);
  });
}

bool IsPlain(const Product& p) {
  return !p.accumulate && p.epilogue.is_empty() && p.c_rows.is_one_run() &&
         (p.c_rows.size() == 1 || p.c_rows.step() == p.b.columns.size());
}

}  // namespace

int64_t PackedSize(const Matrix& b) {
  return b.rows.size() * RoundUp(b.columns.size(), GemmTiles::Get().lanes);
}

Scratch Pack(const Runtime& runtime, const Matrix& b) {
  Scratch packed = runtime.Allocate(PackedSize(b));
  if (packed) PackInto(runtime, b, packed.get());
  return packed;
}

void PackInto(const Runtime& runtime, const Matrix& b, float* packed) {
  const Panels panels(b);
  const int64_t cost = 2 * panels.depth * panels.width;
  runtime.ParallelRanges(panels.slices * panels.count, cost, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t panel = i % panels.count, slice = i / panels.count;
      panels.Pack(b, panel, slice, &packed[panels.PackedOffset(panel, slice)]);
    }
  });
}

void SumOfParts(const Runtime& runtime, int64_t parts, int64_t size, float* sum,
                const std::function<void(int64_t, float*)>& compute) {
  if (parts == 1) return compute(0, sum);
  const int64_t stride = RoundUp(size, 16);
  const Scratch others = runtime.Allocate((parts - 1) * stride);
  if (!others) return;
  runtime.ParallelFor(parts, [&](int64_t i) { compute(i, i ? &others[(i - 1) * stride] : sum); });
  runtime.ParallelRanges(size, parts, [&](int64_t begin, int64_t end) {
    for (int64_t part = 0; part < parts - 1; ++part) {
      for (int64_t i = begin; i < end; ++i) sum[i] += others[part * stride + i];
    }
  });
}

void Multiply(const Runtime& runtime, const Product& product) {
  const Panels panels(product.b);
  const int64_t m = product.a.rows.size(), n = panels.columns, k = panels.rows;
  // Few rows cost as much as several, since the time goes into reading B.
  const double work = static_cast<double>(std::max<int64_t>(m, 8)) * RoundUp(n, 16) * k;
  const auto tasks =
      static_cast<int64_t>(std::clamp<double>(work / kWorkPerTask, 1, runtime.most_tasks()));

  // A small result of a long sum, such as a filter's gradient, is shared out by its depth.
  if (const int64_t parts = std::min(tasks, k / (4 * std::max(m, n)));
      std::min(parts, panels.slices) >= std::max(2, runtime.threads()) && IsPlain(product)) {
    const int64_t count = std::min(parts, panels.slices);
    return SumOfParts(runtime, count, m * n, product.c, [&](int64_t part, float* c) {
      Product partial = product;
      partial.c = c;
      MultiplySlices(runtime.Serial(), partial, panels, Grid(m, panels, 1),
                     Range::Part(panels.slices, part, count));
    });
  }

  const Grid grid(m, panels, tasks);
  if (product.packed_b || grid.down <= 2 || ReadsInPlace(product, panels)) {
    return MultiplySlices(runtime, product, panels, grid, {0, panels.slices});
  }
  const Scratch packed = Pack(runtime, product.b);
  if (!packed) return;
  Product with_packed = product;
  with_packed.packed_b = packed.get();
  MultiplySlices(runtime, with_packed, panels, grid, {0, panels.slices});
}

void MultiplyBatches(const Runtime& runtime, const Product& first, const Batches& batches) {
  const auto multiply = [&](const Runtime& inner, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) Multiply(inner, batches.At(first, i));
  };
  const int64_t count = batches.c.size();
  if (count < 2 * runtime.threads()) return multiply(runtime, 0, count);
  const int64_t work = first.a.rows.size() * first.b.rows.size() * first.b.columns.size();
  runtime.ParallelRanges(count, work / 16 + 256, [&](int64_t begin, int64_t end) {
    multiply(runtime.Serial(), begin, end);
  });
}

}  // namespace tenon
