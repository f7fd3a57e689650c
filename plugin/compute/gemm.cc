// C is cut into blocks, one to a task. Sizes are fixed and suit caches of 512 KiB and more, so
// nothing depends on what the system reports about the CPU.

#include "plugin/compute/gemm.h"

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>

#include "plugin/compute/gemm_block.h"
#include "plugin/compute/gemm_inner.h"
#include "plugin/compute/gemm_panels.h"
#include "plugin/compute/gemm_sparse.h"
#include "plugin/compute/gemm_tiles.h"

namespace tenon {
namespace {

using gemm::kCached, gemm::kLongRow, gemm::kMaxBlockRows, gemm::kSmallOperand, gemm::Panels,
    gemm::Range;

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

// See StreamsRows. The second is in floats.
constexpr int64_t kStreamedRows = 16, kUncached = 512 << 10;

// With few rows of A, the time goes into reading B. If its rows are long, the hardware fetches a
// few of them from end to end far better than a narrow panel of all.
bool StreamsRows(const Product& p) {
  return !p.packed_b.panels && p.epilogue.residual != p.c && p.a.rows.size() <= 12 &&
         p.b.columns.is_contiguous() && p.b.columns.size() >= kLongRow &&
         p.b.columns.size() * p.b.rows.size() > kUncached;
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
  if (gemm::MultiplySkippingZeros(workers, p, panels, slices, grid.down * grid.across)) return;
  const int64_t m = p.a.rows.size();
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
  gemm::ForEachBlock(
      workers, p, panels.count, grid.down, grid.across,
      [&](Range rows, Range columns) { MultiplyBlock(workers, p, panels, rows, columns, slices); });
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
  const int64_t m = a.rows.size(), n = b.columns.size(), k = b.rows.size();
  // With one panel, blocks of a transposed A would each be a narrow column, read once from memory.
  const bool is_narrow = m > n && n <= kWidestPanel && a.rows.is_contiguous();
  return k / (2 * (is_narrow && m * n <= kCached ? std::min(m, kWidestPanel) : std::max(m, n)));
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

bool MaySplitDepth(const Matrix& a, const Matrix& b) {
  // Such a shape is not split even if B's values keep it from the inner product.
  return MostParts(a, b) >= 2 && !gemm::InnerProductSuits(a, b);
}

bool SumsInOnePass(const Matrix& b) { return Panels(b).slices == 1; }

void Multiply(const Workers& workers, const Product& product) {
  if (product.epilogue.addend == product.c) {  // The first slice of the depth would overwrite it.
    Product accumulating = product;
    accumulating.accumulate = true;
    accumulating.epilogue.addend = nullptr;
    return Multiply(workers, accumulating);
  }
  if (gemm::MultiplyByInnerProducts(workers, &product, 1)) return;
  const bool streams = StreamsRows(product);
  const Panels panels(product.b, streams                  ? kStreamedRows
                                 : product.is_like_narrow ? gemm::kShortSlice
                                                          : kMaxDepth);
  const int64_t m = product.a.rows.size(), n = panels.columns, k = panels.rows;
  // A model of int8 has many small matmuls, each of whose weights come from memory.
  int64_t tasks =
      TasksFor(workers, product.sum_type == DType::kInt32 ? std::max<int64_t>(m, 32) : m, n, k);
  if (streams) tasks = std::min<int64_t>(tasks, workers.threads());

  const bool is_ready = product.packed_b.panels || ReadsInPlace(product, panels);
  const Grid grid(m, panels, tasks, is_ready ? tasks : 2 * workers.threads());

  // A small result of a long sum, such as a filter's gradient, is shared out by its depth, unless
  // its blocks would keep more threads busy.
  const int64_t threads = workers.threads();
  const bool may_split = product.sum_type == DType::kFloat64 || MaySplitDepth(product.a, product.b);
  const int64_t parts =
      may_split ? std::min({tasks, MostParts(product.a, product.b), panels.slices}) : 1;
  // A packed B is cut already, perhaps into slices that the threads cannot share evenly.
  const bool is_uneven = product.packed_b.panels && grid.down * grid.across >= threads &&
                         8 * RoundUp(panels.slices, threads) > 9 * panels.slices;
  if (parts >= std::max<int64_t>(2, std::min(threads, grid.down * grid.across + 1)) && !is_uneven &&
      IsPlain(product)) {
    // Whole rounds of the threads, or the last part would run alone.
    const int64_t most = std::min(parts, std::max(2 * threads, k / kLongPart));
    const int64_t count = most < threads ? most : most - most % threads;
    // Parts of equal depth, unless B is cut already.
    const int64_t depth = CeilDiv(k, RoundUp(panels.slices, count));
    const Panels even(product.b, product.packed_b.panels ? kMaxDepth
                                 : depth >= kLongSlice   ? CeilDiv(depth, 2)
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
  with_packed.packed_b.panels = packed.get();
  MultiplySlices(workers, with_packed, panels, grid, {0, panels.slices});
}

void MultiplyTogether(const Workers& workers, const Product* products, int count) {
  if (gemm::MultiplyByInnerProducts(workers, products, count)) return;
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
    const bool is_ready = p.packed_b.panels || ReadsInPlace(p, panels);
    const Grid grid(m, panels, share, is_ready ? share : CeilDiv(2 * workers.threads(), count));
    down = std::max(down, grid.down);
    across += grid.across;
    Member& member = members[i].emplace(Member{p, panels, grid.across});
    if (is_ready || grid.down <= 2) continue;
    if (!(member.packed = Pack(workers, p.b))) return;
    member.product.packed_b.panels = member.packed.get();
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
  const bool b_is_ready = first.packed_b.panels ||
                          (ReadsInPlace(first, panels) && panels.columns % panels.tiles.lanes == 0);
  if (first.packed_b.scaled || m > kMaxBlockRows || panels.slices > 1 || !b_is_ready ||
      !first.a.columns.is_one_run() ||
      (!first.a.columns.is_contiguous() && m * panels.rows > kSmallOperand)) {
    const bool are_few = 2 * series.count <= workers.threads();
    const Workers outer = are_few ? workers.Serial() : workers,
                  inner = are_few ? workers : workers.Serial();
    return outer.ParallelFor(series.count, [&](int64_t i) {
      Product p = first;
      p.a.data += i * series.a, p.c += i * series.c;
      if (p.packed_b.scaled) {
        p.packed_b.scaled += i * series.b;
        return gemm::MultiplyByScaled(inner, p);
      }
      (p.packed_b.panels ? p.packed_b.panels : p.b.data) += i * series.b;
      Multiply(inner.WithBFloat16Operands(false), p);
    });
  }
  int64_t a_rows[kMaxBlockRows], c_rows[kMaxBlockRows];
  first.a.rows.Offsets(0, m, a_rows), first.c_rows.Offsets(0, m, c_rows);
  const Strip::Run run{0, panels.rows};
  const int64_t parts = std::min(CeilDiv(workers.threads(), series.count), panels.count);
  workers.ParallelFor(series.count * parts, [&](int64_t task) {
    // A small product takes little longer than these divisions would.
    const int64_t i = parts == 1 ? task : task / parts;
    const Range columns =
        parts == 1 ? Range{0, panels.count} : Range::Part(panels.count, task % parts, parts);
    Strip strip{m, first.a.data + i * series.a, a_rows, &run, 1, first.a.columns.step()};
    strip.depth = panels.rows, strip.c_rows = c_rows, strip.accumulate = first.accumulate;
    strip.a_pitch = first.a.rows.pitch(), strip.c_pitch = first.c_rows.pitch();
    strip.lookahead = workers.lookahead();
    strip.fetches_c = false;  // It is scratch, which the second-level cache holds.
    for (int64_t panel = columns.begin; panel < columns.end; ++panel) {
      std::tie(strip.b, strip.b_step) = Locate(first, panels, panel, 0);
      strip.b += i * series.b;
      if (first.packed_b.panels && series.count * series.b > kCached) {
        strip.next_b = panel + 1 < panels.count ? strip.b + strip.b_step * panels.rows
                                                : first.packed_b.panels + (i + 1) * series.b;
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
