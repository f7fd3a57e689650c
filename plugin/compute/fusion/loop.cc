#include "plugin/compute/fusion/loop.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "plugin/compute/fusion/prefetcher.h"
#include "plugin/compute/isa.h"

namespace tenon::fusion {
namespace {

// A dozen tiles fit the first-level cache.
constexpr int64_t kTile = 512;
// A row of up to this many floats is not cut, so that what is broadcast down the rows stays put.
constexpr int64_t kWidestRow = 2 * kTile;
// The most terms that are added in float32 before their sum is widened.
constexpr int64_t kNarrowTerms = 16;

// A task keeps its tiles on its stack if they fit in this.
constexpr int64_t kStackFloats = 24 << 10;

// Tiles are whole rows of the last two dimensions, or pieces of one long row.
struct Tiling {
  explicit Tiling(const std::vector<int64_t>& sizes) : counts(sizes) {
    const int64_t width = sizes.back(), height = sizes.end()[-2];
    columns =
        width <= kWidestRow ? width : RoundUp(CeilDiv(width, CeilDiv(width, kTile)), kMaxLanes);
    rows = std::clamp<int64_t>(kTile / width, 1, height);
    counts.back() = CeilDiv(width, columns);
    counts.end()[-2] = CeilDiv(height, rows);
    for (const int64_t count : counts) total *= count;
  }

  int64_t StepOf(size_t dimension) const {
    return dimension + 1 == counts.size() ? columns : dimension + 2 == counts.size() ? rows : 1;
  }

  // The index of the tile's first element.
  std::vector<int64_t> Corner(int64_t tile) const {
    std::vector<int64_t> index(counts.size());
    for (size_t i = counts.size(); i-- > 0; tile /= counts[i])
      index[i] = tile % counts[i] * StepOf(i);
    return index;
  }

  // The corner's index in the outermost dimension.
  int64_t FirstIndex(int64_t tile) const { return tile / (total / counts[0]) * StepOf(0); }
  // The floats that one tile takes, with room for a vector past its end.
  int64_t floats() const { return RoundUp(rows * columns, kMaxLanes) + kMaxLanes; }

  std::vector<int64_t> counts;
  int64_t rows, columns, total = 1;
};

// One task's totals, for the elements [begin, end) of a sum.
struct Totals {
  Totals(const Tiling& tiling, const Loop::Sum& sum, int64_t first_tile, int64_t last_tile)
      : end(sum.size) {
    if (const int64_t stride = sum.to.strides[0]) {
      begin = tiling.FirstIndex(first_tile) * stride;
      end = std::min(end, (tiling.FirstIndex(last_tile) + tiling.StepOf(0)) * stride);
    }
  }

  int64_t begin = 0, end;
  double* data = nullptr;
};

class Task {
 public:
  Task(const Loop& loop, const Tiling& tiling, void* const* buffers, Totals* totals, float* tiles)
      : loop_(loop),
        tiling_(tiling),
        buffers_(buffers),
        totals_(totals),
        tile_size_(tiling.floats()),
        memory_(tiles),
        lanes_(loop.loads.size() + loop.steps.size()),
        loaded_(loop.loads.size(), -1),
        narrow_(loop.sums.size()) {}

  void Run(int64_t begin, int64_t end) {
    index_ = tiling_.Corner(begin);
    for (size_t i = 0; i < loop_.sums.size(); ++i)
      std::fill_n(totals_[i].data, totals_[i].end - totals_[i].begin, 0.0);
    std::vector<size_t> loads(loop_.loads.size());
    std::iota(loads.begin(), loads.end(), 0);
    Prefetcher prefetcher(loop_, buffers_, index_, tiling_.rows * tiling_.columns);
    for (int64_t tile = begin; tile < end; ++tile, Advance()) {
      rows_ = std::min(tiling_.rows, loop_.sizes.end()[-2] - index_.end()[-2]);
      columns_ = std::min(tiling_.columns, loop_.sizes.back() - index_.back());
      prefetcher.BeforeTile(rows_ * columns_);
      for (const size_t i : loads) Load(i);
      if (tile == begin)
        loads.erase(
            std::remove_if(loads.begin(), loads.end(), [this](size_t i) { return IsFixed(i); }),
            loads.end());
      for (size_t i = 0; i < loop_.steps.size(); ++i) {
        const Loop::Step& step = loop_.steps[i];
        prefetcher.BeforeStep();
        step.function ? Apply(step, lanes_[loop_.loads.size() + i]) : Add(step);
      }
    }
    for (size_t i = 0; i < narrow_.size(); ++i) Widen(i);
  }

 private:
  // A sum's latest terms, in a tile of its own.
  struct Narrow {
    double* sums = nullptr;
    int64_t columns = 0, terms = 0;
  };

  float* NarrowTile(size_t sum) const {
    return &memory_[(loop_.tiles + loop_.loads.size() + sum) * tile_size_];
  }

  void Widen(size_t sum) {
    Narrow& narrow = narrow_[sum];
    if (std::exchange(narrow.terms, 0))
      functions_.sum_down(NarrowTile(sum), 1, narrow.columns, narrow.sums);
  }

  // Widening costs several additions, too many to spend on each of a few long rows.
  void AddFewRows(size_t sum, const float* data, double* sums) {
    Narrow& narrow = narrow_[sum];
    if (narrow.sums != sums || narrow.terms + rows_ > kNarrowTerms) Widen(sum);
    if (!narrow.terms) std::fill_n(NarrowTile(sum), columns_, 0.f);
    functions_.add_rows(data, rows_, columns_, NarrowTile(sum));
    narrow = {sums, columns_, narrow.terms + rows_};
  }

  void Advance() {
    for (size_t i = index_.size(); i-- > 0; index_[i] = 0) {
      if ((index_[i] += tiling_.StepOf(i)) < loop_.sizes[i]) return;
    }
  }

  int64_t Offset(const Loop::Access& access) const {
    int64_t offset = 0;
    for (size_t i = 0; i < index_.size(); ++i) offset += index_[i] * access.strides[i];
    return offset;
  }

  // Whether every tile sees the same part of this load.
  bool IsFixed(size_t load) const {
    for (size_t i = 0; i < index_.size(); ++i) {
      if (tiling_.counts[i] > 1 && loop_.loads[load].strides[i]) return false;
    }
    return true;
  }

  void Load(size_t i) {
    const Loop::Access& access = loop_.loads[i];
    const int64_t offset = Offset(access), down = access.strides.end()[-2],
                  across = access.strides.back();
    if (!access.is_bool && across && (tiling_.rows == 1 || down == columns_)) {
      lanes_[i] = {static_cast<const float*>(buffers_[access.buffer]) + offset, false};
      return;
    }
    // What is broadcast down the rows is spread once, for as many rows as any tile has.
    if (std::exchange(loaded_[i], offset) == offset) return;
    const bool repeats = !across && (!down || tiling_.rows == 1);
    const int64_t rows = repeats ? 1 : down ? rows_ : tiling_.rows;
    const int64_t columns = repeats ? kMaxLanes : columns_;
    float* tile = &memory_[(loop_.tiles + i) * tile_size_];
    lanes_[i] = {tile, repeats};
    if (!access.is_bool) {
      return functions_.spread(static_cast<const float*>(buffers_[access.buffer]) + offset, down,
                               across, rows, columns, tile);
    }
    const uint8_t* from = static_cast<const uint8_t*>(buffers_[access.buffer]) + offset;
    for (int64_t r = 0; r < rows; ++r, from += down, tile += columns) {
      across ? std::copy_n(from, columns, tile) : std::fill_n(tile, columns, *from);
    }
  }

  void Apply(const Loop::Step& step, Lane& lane) {
    Lane arguments[3];
    for (size_t i = 0; i < step.lanes.size(); ++i) arguments[i] = lanes_[step.lanes[i]];
    const Loop::Access* store = step.store < 0 ? nullptr : &loop_.stores[step.store];
    float* result = step.tile >= 0 ? &memory_[step.tile * tile_size_]
                                   : static_cast<float*>(buffers_[store->buffer]) + Offset(*store);
    const int64_t count = rows_ * columns_;
    step.function(arguments, count, result);
    lane = {result, false};
    if (store && store->is_bool) {
      uint8_t* __restrict to = static_cast<uint8_t*>(buffers_[store->buffer]) + Offset(*store);
      for (int64_t i = 0; i < count; ++i) to[i] = result[i] != 0;
    }
  }

  void Add(const Loop::Step& step) {
    const Loop::Access& to = loop_.sums[step.store].to;
    const float* data = lanes_[step.lanes[0]].data;
    double* sums = totals_[step.store].data + (Offset(to) - totals_[step.store].begin);
    const int64_t down = to.strides.end()[-2];
    if (to.strides.back() && !down && tiling_.counts.back() == 1 && 2 * rows_ < kNarrowTerms) {
      AddFewRows(step.store, data, sums);
    } else if (to.strides.back()) {
      functions_.sum_down(data, down ? 1 : rows_, down ? rows_ * columns_ : columns_, sums);
    } else {
      functions_.sum_across(data, down ? rows_ : 1, down ? columns_ : rows_ * columns_, sums, down);
    }
  }

  const Loop& loop_;
  const Tiling& tiling_;
  void* const* const buffers_;
  Totals* const totals_;
  const RowFunctions functions_ = RowFunctions::Get();
  const int64_t tile_size_;
  float* const memory_;
  std::vector<Lane> lanes_;
  std::vector<int64_t> loaded_;  // The offset that each load's tile holds.
  std::vector<Narrow> narrow_;
  std::vector<int64_t> index_;
  int64_t rows_ = 0, columns_ = 0;  // Of the present tile.
};

// `totals` holds every task's, `stride` apart.
void Finish(const Runtime& runtime, const Loop::Sum& sum, const Totals* totals, int64_t tasks,
            size_t stride, float* result) {
  runtime.ParallelRanges(CeilDiv(sum.size, kTile), 4 * kTile, [&](int64_t first, int64_t last) {
    for (int64_t begin = first * kTile; begin < last * kTile; begin += kTile) {
      const int64_t end = std::min(begin + kTile, sum.size);
      double all[kTile];
      std::fill_n(all, end - begin, 0.0);
      for (int64_t task = 0; task < tasks; ++task) {
        const Totals& part = totals[task * stride];
        for (int64_t i = std::max(begin, part.begin); i < std::min(end, part.end); ++i) {
          all[i - begin] += part.data[i - part.begin];
        }
      }
      for (int64_t i = begin; i < end; ++i)
        result[i] = static_cast<float>(all[i - begin] / sum.divisor);
    }
  });
}

}  // namespace

void Loop::Run(const Runtime& runtime, void* const* buffers) const {
  int64_t elements = 1, tasks = 0;
  for (const int64_t size : sizes) elements *= size;
  std::vector<Totals> totals;
  Scratch memory = NoScratch();
  if (elements) {
    const Tiling tiling(sizes);
    tasks = std::min(runtime.TasksFor(elements * cost), tiling.total);
    for (const Sum& sum : sums) {
      // Each task has all of such a sum's totals, which must stay small beside its input.
      if (!sum.to.strides[0]) tasks = std::clamp<int64_t>(elements / (8 * sum.size), 1, tasks);
    }
    const auto first_tile = [&](int64_t task) { return tiling.total * task / tasks; };

    // No task allocates, so a loop that writes a variable in place writes all of it or nothing.
    const int64_t tile_floats = (loads.size() + tiles + sums.size()) * tiling.floats();
    const int64_t heap_tile_floats = tile_floats > kStackFloats ? tile_floats : 0;
    const auto floats_of = [](const Totals& t) {
      return RoundUp(2 * (t.end - t.begin), kMaxLanes);
    };
    int64_t floats = tasks * heap_tile_floats;
    totals.reserve(tasks * sums.size());
    for (int64_t i = 0; i < tasks; ++i) {
      for (const Sum& sum : sums)
        floats += floats_of(totals.emplace_back(tiling, sum, first_tile(i), first_tile(i + 1) - 1));
    }
    if (floats && !(memory = runtime.Allocate(floats))) return;
    float* next = memory.get() + tasks * heap_tile_floats;
    for (Totals& each : totals)
      each.data = reinterpret_cast<double*>(std::exchange(next, next + floats_of(each)));

    runtime.ParallelFor(tasks, [&](int64_t i) {
      alignas(64) float stack[kStackFloats];
      float* const own_tiles = heap_tile_floats ? &memory[i * heap_tile_floats] : stack;
      Task(*this, tiling, buffers, totals.data() + i * sums.size(), own_tiles)
          .Run(first_tile(i), first_tile(i + 1));
    });
  }
  for (size_t i = 0; i < sums.size(); ++i) {
    Finish(runtime, sums[i], tasks ? &totals[i] : nullptr, tasks, sums.size(),
           static_cast<float*>(buffers[sums[i].to.buffer]));
  }
}

}  // namespace tenon::fusion
