// C is cut into blocks, one to a task. For each slice of the depth, a block's rows of A stay in
// the second-level cache while the panels of B pass by. Sizes are fixed and suit caches of 512 KiB
// and more, so nothing depends on what the system reports about the CPU.

#include "plugin/compute/gemm.h"

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>

#include "plugin/compute/gemm_panels.h"
#include "plugin/compute/gemm_rows.h"
#include "plugin/compute/gemm_tiles.h"
#include "plugin/compute/gemm_words.h"
#include "plugin/compute/isa.h"

namespace tenon {
namespace {

using gemm::kMaxBlockRows, gemm::kSmallOperand, gemm::Panels, gemm::Range, gemm::RowsOfA;

// A block of C need not stay in the cache: a tile fetches its own while it multiplies.
constexpr int64_t kMaxBlockColumns = 2048;
// The multiply-adds that take as long as moving one float.
constexpr int64_t kWorkPerFloat = 16;
// Narrower blocks than this spend too much on loading B.
constexpr int64_t kFewRows = 24;
// Blocks of this height leave time to fetch the next panel from memory.
constexpr int64_t kAmpleRows = 96;

// Where both operands are copied, a slice this deep is halved, so that they fit the cache.
constexpr int64_t kLongSlice = 256;
// Adding up a part of the depth costs as much as ten more steps of it.
constexpr int64_t kLongPart = 1024;

// So many packed weights stay in the second-level cache, and are not worth fetching.
constexpr int64_t kCached = 80 << 10;

// Up to this many rows of A are multiplied by 16-bit panels as they are.
constexpr int64_t kMostRowsForNarrow = 8;
// See StreamsRows. The last two are in floats.
constexpr int64_t kStreamedRows = 16, kLongRow = 512, kUncached = 512 << 10;

// Whether B's rows are as good as packed: close together, or used too little to repay a copy.
bool ReadsInPlace(const Product& p, const Panels& panels) {
  return !p.b.writer && p.b.columns.is_contiguous() && p.b.rows.is_one_run() &&
         p.b.rows.step() > 0 &&
         (p.b.rows.step() <= 2 * panels.width ||
          p.a.rows.size() <= (p.b.rows.step() < kLongRow ? 18 : 12) ||
          panels.depth * p.b.rows.step() <= kSmallOperand);
}

// With few rows of A, the time goes into reading B. If its rows are long, the hardware fetches a
// few of them from end to end far better than a narrow panel of all.
bool StreamsRows(const Product& p) {
  return !p.packed_b && p.a.rows.size() <= 12 && p.b.columns.is_contiguous() &&
         p.b.columns.size() >= kLongRow && p.b.columns.size() * p.b.rows.size() > kUncached;
}

// Where a panel starts and how far apart its rows are, before any copy; null if it is scattered.
std::pair<const float*, int64_t> Locate(const Product& p, const Panels& panels, int64_t panel,
                                        int64_t slice) {
  if (const int shift = p.packed_type != DType::kFloat32; p.packed_b) {
    return {p.packed_b + (panels.PackedOffset(panel, slice) >> shift),
            panels.PaddedColumns(panel) >> shift};
  }
  if (p.b.writer || !p.b.columns.is_contiguous() || !p.b.rows.is_one_run()) return {};
  return {p.b.data + slice * panels.depth * p.b.rows.step() + panel * panels.width,
          p.b.rows.step()};
}

// How many panels of an unpacked B a block copies at once. Narrow panels of long rows use few sets
// of a cache, and so are evicted between being fetched and being copied.
int64_t PanelsAtOnce(const Product& p, const Panels& panels, Range columns) {
  const int64_t group = kWidestPanel / panels.width;
  const bool suits = !p.packed_b && !ReadsInPlace(p, panels) && Locate(p, panels, 0, 0).first &&
                     panels.width == panels.tiles.lanes * panels.tiles.panel_vectors &&
                     columns.end * panels.width <= panels.columns &&
                     (columns.end - columns.begin) % group == 0;
  return suits ? group : 1;
}

// So many panels of a transposed B are fetched together: about a cache line of each of their
// columns during one tile.
constexpr int64_t kFetchedPanels = 4;

// Has the strip fetch the panels of a transposed B that start here.
void FetchTransposed(const Product& p, const Panels& panels, int64_t panel, int64_t slice,
                     Lookahead& lookahead) {
  const int64_t step = p.b.columns.step();
  lookahead.Clear();
  lookahead.Add(p.b.data + panel * panels.width * step + slice * panels.depth,
                kFetchedPanels * panels.width, step, panels.Rows(slice));
}

void MultiplyBlock(const Workers& workers, const Product& p, const Panels& panels, Range rows,
                   Range columns, Range slices) {
  RowsOfA a(workers, p, panels, rows, columns);
  int64_t c_rows[kMaxBlockRows];
  p.c_rows.Offsets(rows.begin, rows.end, c_rows);
  alignas(64) float own_panel[(kMaxDepth + 1) * kWidestPanel];
  const bool tiles_copy_b = p.sum_type == DType::kFloat32 && !a.is_paired() &&
                            panels.tiles.CopyAsTheyGo(rows.end - rows.begin) &&
                            p.a.columns.is_one_run() && Locate(p, panels, 0, 0).first;
  const int64_t group = a.is_paired() || tiles_copy_b ? 1 : PanelsAtOnce(p, panels, columns);
  const bool in_place = ReadsInPlace(p, panels);
  const bool fetches_transposed = !p.packed_b && !p.b.writer && p.b.rows.is_contiguous() &&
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
    // A thread's next task is as a rule the block below, or else the next part of the depth.
    const bool goes_down = is_last && rows.end < p.a.rows.size();
    const int64_t next_slice = goes_down || slice + 1 == panels.slices ? slices.begin : slice + 1;
    if (goes_down || next_slice > slice)
      a.FetchNext(goes_down ? rows.end : is_last ? 0 : rows.begin, next_slice, strip);
    strip.c_rows = c_rows;
    strip.accumulate = p.accumulate || slice > slices.begin;
    for (int64_t panel = columns.begin; panel < columns.end; ++panel) {
      const int64_t column = panel * panels.width;
      strip.columns = panels.Columns(panel);
      if (p.packed_b || (in_place && strip.columns == panels.PaddedColumns(panel))) {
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
      strip.b_type = is_few || p.sum_type == DType::kInt32 ? p.packed_type : DType::kFloat32;
      if (a.is_paired() && p.packed_type == DType::kBFloat16) {
        strip.b_step = panels.PaddedColumns(panel);
        a.words().pair_narrow_rows(strip.b, panels.Rows(slice), strip.b_step, own_panel);
        strip.b = own_panel;
      } else if (strip.b_type != p.packed_type) {
        strip.b_step = panels.PaddedColumns(panel);
        panels.tiles.widen(strip.b, panels.Rows(slice) * strip.b_step, p.packed_type, own_panel);
        strip.b = own_panel;
      }
      if (a.is_paired() && p.packed_type != DType::kBFloat16) {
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
      if (strip.b_type != p.packed_type || a.is_paired())
        strip.next_b_step *= 2;  // As if it were contiguous floats, or for half as many steps.
      if (fetches_transposed && (panel - columns.begin) % kFetchedPanels == 0) {
        const bool goes_on = panel + kFetchedPanels < columns.end;
        FetchTransposed(p, panels,
                        goes_on              ? panel + kFetchedPanels
                        : next_slice > slice ? columns.begin
                                             : columns.end,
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
  if (!p.epilogue.on_finished) return;
  const int64_t left = columns.begin * panels.width;
  const int64_t width = std::min(columns.end * panels.width, panels.columns) - left;
  for (int64_t first = 0, end, height = rows.end - rows.begin; first < height; first = end) {
    const int64_t pitch = first + 1 < height ? c_rows[first + 1] - c_rows[first] : width;
    for (end = first + 1; end < height && c_rows[end] == c_rows[end - 1] + pitch;) ++end;
    const Runs runs =
        pitch == width ? Runs{(end - first) * width} : Runs{width, end - first, pitch};
    (*p.epilogue.on_finished)(p.c + c_rows[first] + left, runs);
  }
}

// How many blocks C has, down and across.
struct Grid {
  // Each further block down packs an unpacked B again, which is worth it only to reach `least`.
  Grid(int64_t m, const Panels& panels, int64_t tasks, int64_t least)
      : down(CeilDiv(m, kMaxBlockRows)),
        across(CeilDiv(panels.count, std::max<int64_t>(1, kMaxBlockColumns / panels.width))) {
    // Cutting across reads A again and cutting down reads B again, so cut the longer side.
    while (down * across < tasks) {
      const bool can_cut_down = m / (down + 1) >= kFewRows && (down > 2 || down * across < least);
      const bool is_tall = m >= panels.columns && m / (down + 1) >= kAmpleRows;
      if (across < panels.count &&
          (!can_cut_down || (!is_tall && 2 * panels.columns / across >= m / down))) {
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

void MultiplySlices(const Workers& workers, const Product& p, const Panels& panels,
                    const Grid& grid, Range slices) {
  // A thread's share of the tasks is contiguous. It should read only its part of the larger
  // operand.
  const int64_t m = p.a.rows.size();
  const bool share_rows = m >= panels.columns;
  if (const int64_t threads = workers.threads(); grid.down == 1 && grid.across >= 8 * threads) {
    // Each block reads all of A, and only a share's last ones need be small to even out the
    // threads.
    constexpr int64_t kEighths[] = {0, 4, 6, 7, 8};
    return workers.ParallelFor(4 * threads, [&](int64_t task) {
      const auto start = [&](int64_t i) {
        return panels.count * (task / 4 * 8 + kEighths[task % 4 + i]) / (8 * threads);
      };
      MultiplyBlock(workers, p, panels, {0, m}, {start(0), start(1)}, slices);
    });
  }
  workers.ParallelFor(grid.down * grid.across, [&](int64_t task) {
    const int64_t i = share_rows ? task / grid.across : task % grid.down;
    const int64_t j = share_rows ? task % grid.across : task / grid.down;
    MultiplyBlock(workers, p, panels, Range::Part(m, i, grid.down),
                  Range::Part(panels.count, j, grid.across), slices);
  });
}

int64_t TasksFor(const Workers& workers, int64_t m, int64_t n, int64_t k) {
  // Few rows cost as much as several, since the time goes into reading B.
  const double work = static_cast<double>(std::max<int64_t>(m, 8)) * RoundUp(n, 16) * k;
  return workers.TasksFor(static_cast<int64_t>(std::min(work / kWorkPerFloat, 0x1p62)));
}

template <typename Real>
void AddParts(const Workers& workers, const Real* parts, int64_t count, int64_t stride,
              int64_t size, Real* sum) {
  workers.ParallelRanges(size, count + 1, [&](int64_t begin, int64_t end) {
    for (int64_t part = 0; part < count; ++part) {
      for (int64_t i = begin; i < end; ++i) sum[i] += parts[part * stride + i];
    }
  });
}

// More parts of the depth would cost too much to add up.
int64_t MostParts(const Matrix& a, const Matrix& b) {
  return b.rows.size() / (2 * std::max(a.rows.size(), b.columns.size()));
}

bool IsPlain(const Product& p) {
  return p.sum_type != DType::kInt32 && !p.accumulate && !p.epilogue.has_terms() &&
         p.c_rows.is_one_run() && (p.c_rows.size() == 1 || p.c_rows.step() == p.b.columns.size());
}

}  // namespace

void SumOfParts(const Workers& workers, int64_t parts, int64_t size, float* sum,
                const std::function<void(int64_t, float*)>& compute, DType sum_type) {
  if (parts == 1) return compute(0, sum);
  const int64_t stride = RoundUp(size, 16);
  const Scratch others = workers.Allocate((parts - 1) * stride);
  if (!others) return;
  workers.ParallelFor(parts, [&](int64_t i) { compute(i, i ? &others[(i - 1) * stride] : sum); });
  if (sum_type == DType::kFloat32)
    return AddParts(workers, &others[0], parts - 1, stride, size, sum);
  AddParts(workers, reinterpret_cast<const double*>(&others[0]), parts - 1, stride / 2, size / 2,
           reinterpret_cast<double*>(sum));
}

bool MaySplitDepth(const Matrix& a, const Matrix& b) { return MostParts(a, b) >= 2; }

void Multiply(const Workers& workers, const Product& product) {
  if (product.epilogue.addend == product.c) {  // The first slice of the depth would overwrite it.
    Product accumulating = product;
    accumulating.accumulate = true;
    accumulating.epilogue.addend = nullptr;
    return Multiply(workers, accumulating);
  }
  const bool streams = StreamsRows(product);
  const Panels panels(product.b, streams ? kStreamedRows : kMaxDepth);
  const int64_t m = product.a.rows.size(), n = panels.columns, k = panels.rows;
  // A model of int8 has many small matmuls, each of whose weights come from memory.
  int64_t tasks =
      TasksFor(workers, product.sum_type == DType::kInt32 ? std::max<int64_t>(m, 32) : m, n, k);
  if (streams) tasks = std::min<int64_t>(tasks, workers.threads());

  const bool is_ready = product.packed_b || ReadsInPlace(product, panels);
  const Grid grid(m, panels, tasks, is_ready ? tasks : 2 * workers.threads());

  // A small result of a long sum, such as a filter's gradient, is shared out by its depth, unless
  // its blocks would keep more threads busy.
  const int64_t threads = workers.threads();
  const int64_t parts = std::min({tasks, MostParts(product.a, product.b), panels.slices});
  // A packed B is cut already, perhaps into slices that the threads cannot share evenly.
  const bool is_uneven = product.packed_b && grid.down * grid.across >= threads &&
                         8 * RoundUp(panels.slices, threads) > 9 * panels.slices;
  if (parts >= std::max<int64_t>(2, std::min(threads, grid.down * grid.across + 1)) && !is_uneven &&
      IsPlain(product)) {
    // Whole rounds of the threads, or the last part would run alone.
    const int64_t most = std::min(parts, std::max(2 * threads, k / kLongPart));
    const int64_t count = most < threads ? most : most - most % threads;
    // Parts of equal depth, unless B is cut already.
    const int64_t depth = CeilDiv(k, RoundUp(panels.slices, count));
    const Panels even(product.b, product.packed_b      ? kMaxDepth
                                 : depth >= kLongSlice ? CeilDiv(depth, 2)
                                                       : depth);
    SumOfParts(
        workers, count, m * n, product.c,
        [&](int64_t part, float* c) {
          Product partial = product;
          partial.c = c;
          partial.epilogue = {};
          MultiplySlices(workers.Serial(), partial, even, Grid(m, even, 1, 1),
                         Range::Part(even.slices, part, count));
        },
        product.sum_type);
    if (product.epilogue.on_finished) (*product.epilogue.on_finished)(product.c, {m * n});
    return;
  }

  if (is_ready || grid.down <= 2 || !product.may_copy_b) {
    return MultiplySlices(workers, product, panels, grid, {0, panels.slices});
  }
  const Scratch packed = Pack(workers, product.b);
  if (!packed) return;
  Product with_packed = product;
  with_packed.packed_b = packed.get();
  MultiplySlices(workers, with_packed, panels, grid, {0, panels.slices});
}

void MultiplyTogether(const Workers& workers, const Product* products, int count) {
  struct Member {
    Product product;
    Panels panels;
    int64_t across;
    Scratch packed;
  };
  std::optional<Member> members[kMostTogether];
  const int64_t m = products[0].a.rows.size();
  int64_t down = 0, across = 0, columns = 0;
  for (int i = 0; i < count; ++i) columns += products[i].b.columns.size();
  const int64_t tasks = TasksFor(workers, m, columns, products[0].b.rows.size());
  for (int i = 0; i < count; ++i) {
    const Product& p = products[i];
    const Panels panels(p.b);
    const int64_t share = CeilDiv(tasks * panels.columns, columns);
    const bool is_ready = p.packed_b || ReadsInPlace(p, panels);
    const Grid grid(m, panels, share, is_ready ? share : CeilDiv(2 * workers.threads(), count));
    down = std::max(down, grid.down);
    across += grid.across;
    Member& member = members[i].emplace(Member{p, panels, grid.across});
    if (is_ready || grid.down <= 2) continue;
    if (!(member.packed = Pack(workers, p.b))) return;
    member.product.packed_b = member.packed.get();
  }
  const bool share_rows = 2 * m >= columns / count;
  workers.ParallelFor(down * across, [&](int64_t task) {
    int64_t j = share_rows ? task % across : task / down;
    const std::optional<Member>* member = members;
    for (; j >= (*member)->across; ++member) j -= (*member)->across;
    const Panels& panels = (*member)->panels;
    MultiplyBlock(workers, (*member)->product, panels,
                  Range::Part(m, share_rows ? task / across : task % down, down),
                  Range::Part(panels.count, j, (*member)->across), {0, panels.slices});
  });
}

void MultiplySeries(const Workers& workers, const Product& first, const Series& series) {
  const Panels panels(first.b);
  const int64_t m = first.a.rows.size();
  const bool b_is_ready =
      first.packed_b || (ReadsInPlace(first, panels) && panels.columns % panels.tiles.lanes == 0);
  if (m > kMaxBlockRows || panels.slices > 1 || !b_is_ready || !first.a.columns.is_one_run() ||
      (!first.a.columns.is_contiguous() && m * panels.rows > kSmallOperand)) {
    const bool are_few = 2 * series.count <= workers.threads();
    const Workers outer = are_few ? workers.Serial() : workers,
                  inner = are_few ? workers : workers.Serial();
    return outer.ParallelFor(series.count, [&](int64_t i) {
      Product p = first;
      p.a.data += i * series.a, p.c += i * series.c;
      (p.packed_b ? p.packed_b : p.b.data) += i * series.b;
      Multiply(inner.WithBFloat16Operands(false), p);
    });
  }
  int64_t a_rows[kMaxBlockRows], c_rows[kMaxBlockRows];
  first.a.rows.Offsets(0, m, a_rows), first.c_rows.Offsets(0, m, c_rows);
  const Strip::Run run{0, panels.rows};
  const int64_t parts = std::min(CeilDiv(workers.threads(), series.count), panels.count);
  workers.ParallelFor(series.count * parts, [&](int64_t task) {
    const int64_t i = task / parts;
    const Range columns = Range::Part(panels.count, task % parts, parts);
    Strip strip{m, first.a.data + i * series.a, a_rows, &run, 1, first.a.columns.step()};
    strip.depth = panels.rows, strip.c_rows = c_rows, strip.accumulate = first.accumulate;
    strip.fetches_c = false;  // It is scratch, which the second-level cache holds.
    for (int64_t panel = columns.begin; panel < columns.end; ++panel) {
      std::tie(strip.b, strip.b_step) = Locate(first, panels, panel, 0);
      strip.b += i * series.b;
      if (first.packed_b && series.count * series.b > kCached) {
        strip.next_b = panel + 1 < panels.count ? strip.b + strip.b_step * panels.rows
                                                : first.packed_b + (i + 1) * series.b;
        strip.next_b_step = strip.b_step;
      }
      strip.columns = panels.Columns(panel);
      strip.c = first.c + i * series.c + panel * panels.width;
      panels.tiles.multiply(strip);
    }
  });
}

void MultiplyBatches(const Workers& workers, const Product& first, const Batches& batches) {
  const int64_t work = first.a.rows.size() * first.b.rows.size() * first.b.columns.size();
  ForEachProduct(workers, batches.c.size(), work,
                 [&](const Workers& inner, int64_t i) { Multiply(inner, batches.At(first, i)); });
}

void ForEachProduct(const Workers& workers, int64_t count, int64_t work,
                    const std::function<void(const Workers&, int64_t)>& multiply) {
  if (count < 2 * workers.threads()) {
    for (int64_t i = 0; i < count; ++i) multiply(workers, i);
    return;
  }
  workers.ParallelRanges(count, work / kWorkPerFloat + 256, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) multiply(workers.Serial(), i);
  });
}

}  // namespace tenon
