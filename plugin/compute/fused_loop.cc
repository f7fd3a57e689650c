#include "plugin/compute/fused_loop.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "plugin/compute/isa.h"
#include "plugin/compute/prefetcher.h"
#include "plugin/compute/tile_functions.h"

namespace tenon {
namespace {

// The most terms that are added in float32 before their sum is widened.
constexpr int64_t kNarrowTerms = 16;
// A loop with one task keeps its state on the stack, if it fits in this.
constexpr int64_t kStackFloats = 24 << 10;

using Access = FusedLoop::Access;
using Reduction = FusedLoop::Reduction;

int64_t TileStep(const FusedLoop& loop, size_t dimension) {
  const size_t from_end = loop.sizes.size() - dimension;
  return from_end == 1 ? loop.tile_columns : from_end == 2 ? loop.tile_rows : 1;
}

// One task's part of a reduction: its elements [begin, end).
struct Accumulator {
  double* data;
  int64_t begin, end;
  // The latest terms of a sum, which wait in a tile of their own until they are widened.
  double* narrow_sums;
  int64_t narrow_columns, narrow_terms;
};

// A register that lies in its buffer, and so moves by a fixed step from one tile to the next.
struct Stream {
  int64_t index, step;
};

double Neutral(const Reduction& reduction) {
  return reduction.kind == Reduction::kSum ? 0 : -INFINITY;
}

// Where everything lies in the memory of one task, which runs at most `most_tiles` tiles.
struct TaskLayout {
  TaskLayout(const FusedLoop& loop, int64_t most_tiles)
      : tile_size(kMaxLanes + (loop.column_chain.run
                                   ? ColumnLink::kRows * kMaxLanes
                                   : RoundUp(loop.tile_rows * loop.tile_columns, kMaxLanes))),
        most_tiles(most_tiles) {
    Take<char>((loop.tiles + loop.reductions.size()) * tile_size * SizeOf(loop.precision));
    registers =
        Take<const void*>(loop.loads.size() + loop.instructions.size() + loop.reductions.size());
    loaded = Take<const char*>(loop.loads.size());
    copied = Take<int>(loop.loads.size());
    streams = Take<Stream>(loop.loads.size() + loop.stores.size());
    index = Take<int64_t>(loop.sizes.size());
    accumulators = Take<Accumulator>(loop.reductions.size());
    doubles = floats;
    for (const Reduction& reduction : loop.reductions) Take<double>(MostElements(loop, reduction));
    floats = RoundUp(floats, kMaxLanes);
  }

  int64_t MostElements(const FusedLoop& loop, const Reduction& reduction) const {
    if (!reduction.to.strides[0]) return reduction.size;
    const int64_t steps = CeilDiv(most_tiles, loop.tile_count / loop.tile_counts[0]) + 1;
    return std::min(reduction.size, steps * TileStep(loop, 0) * reduction.to.strides[0]);
  }

  template <typename T>
  int64_t Take(int64_t count) {
    return std::exchange(floats, floats + 2 * CeilDiv(count * sizeof(T), sizeof(double)));
  }

  const int64_t tile_size;  // In elements, with room for a vector past the end.
  const int64_t most_tiles;
  int64_t registers, loaded, copied, streams, index, accumulators, doubles, floats = 0;
};

template <typename Real>
class Task {
 public:
  Task(const FusedLoop& loop, const TaskLayout& layout, void* const* buffers, int64_t block,
       float* memory)
      : loop_(loop),
        layout_(layout),
        buffers_(buffers),
        block_(block),
        memory_(memory),
        rank_(loop.sizes.size()),
        inner_step_(TileStep(loop, loop.inner)),
        registers_(reinterpret_cast<const void**>(memory + layout.registers)),
        loaded_(reinterpret_cast<const char**>(memory + layout.loaded)),
        copied_(reinterpret_cast<int*>(memory + layout.copied)),
        streams_(reinterpret_cast<Stream*>(memory + layout.streams)),
        index_(reinterpret_cast<int64_t*>(memory + layout.index)),
        accumulators_(reinterpret_cast<Accumulator*>(memory + layout.accumulators)) {}

  void RunTiles(int64_t begin, int64_t end) {
    for (int64_t i = rank_, tile = begin; i-- > 0; tile = tile ? tile / loop_.tile_counts[i] : 0)
      index_[i] = tile ? tile % loop_.tile_counts[i] * TileStep(loop_, i) : 0;
    StartReductions(end - 1);
    if (loop_.column_chain.run) return RunColumnChain(end - begin);
    Prefetcher<Real> prefetcher(loop_, buffers_, index_, block_);
    for (int64_t tile = begin; tile < end; ++tile, Advance()) {
      StartTile(tile == begin);
      prefetcher.BeforeTile(rows_ * columns_);
      const int64_t terms = (tile - begin) % kNarrowTerms;
      if (terms == 0) ClearChainedSums();
      RunPasses([&] { prefetcher.BeforePass(); });
      if (is_streamed_) tile += RunChainOnward(std::min(end - tile, kNarrowTerms - terms) - 1);
      if ((tile + 1 - begin) % kNarrowTerms == 0 || tile + 1 == end) WidenChainedSums();
    }
    for (size_t i = 0; i < loop_.reductions.size(); ++i) Widen(i);
  }

  void RunSome(int64_t first, Runs runs) {
    index_[0] = 0;
    rows_ = 1;
    for (int64_t run = 0; run < runs.rows; ++run, first += runs.pitch) {
      const int64_t end = first + runs.columns;
      for (index_[1] = first; index_[1] < end; index_[1] += columns_) {
        columns_ = std::min(loop_.tile_columns, end - index_[1]);
        for (size_t i = 0; i < loop_.loads.size(); ++i) {
          if (run == 0 && index_[1] == first) loaded_[i] = nullptr;
          if (!loaded_[i] || loop_.loads[i].from.strides[1]) Load(i);
        }
        PlaceResults();
        RunPasses([] {});
      }
    }
  }

 private:
  Real* TileMemory(int64_t tile) const {
    return reinterpret_cast<Real*>(memory_) + tile * layout_.tile_size;
  }
  const Real* Register(int index) const { return static_cast<const Real*>(registers_[index]); }

  void StartReductions(int64_t last_tile) {
    double* next = reinterpret_cast<double*>(memory_ + layout_.doubles);
    for (size_t i = 0; i < loop_.reductions.size(); ++i) {
      const Reduction& reduction = loop_.reductions[i];
      Accumulator& accumulator = accumulators_[i];
      accumulator = {next, 0, reduction.size};
      if (const int64_t stride = reduction.to.strides[0]) {
        const int64_t steps = last_tile / (loop_.tile_count / loop_.tile_counts[0]) + 1;
        accumulator.begin = index_[0] * stride;
        accumulator.end = std::min(reduction.size, steps * TileStep(loop_, 0) * stride);
      }
      std::fill_n(next, accumulator.end - accumulator.begin, Neutral(reduction));
      next += layout_.MostElements(loop_, reduction);
    }
  }

  void StartTile(bool is_first) {
    rows_ = std::min(loop_.tile_rows, loop_.sizes[rank_ - 2] - index_[rank_ - 2]);
    columns_ = std::min(loop_.tile_columns, loop_.sizes.back() - index_[rank_ - 1]);
    is_first ? LoadAll() : LoadMoving();
  }

  void RunColumnChain(int64_t tiles) {
    const void** const sums = registers_ + loop_.loads.size() + loop_.instructions.size();
    for (int64_t tile = 0; tile < tiles; ++tile, Advance()) {
      StartTile(tile == 0);
      for (size_t i = 0; i < loop_.reductions.size(); ++i)
        sums[i] = accumulators_[i].data + (Offset(loop_.reductions[i].to) - accumulators_[i].begin);
      loop_.column_chain.run(loop_.column_links.data(), registers_, rows_, columns_);
    }
  }

  void Advance() {
    for (size_t i = loop_.inner + 1; i-- > 0; index_[i] = 0) {
      index_[i] += TileStep(loop_, i);
      if (index_[i] < loop_.sizes[i]) return;
    }
  }

  int64_t Offset(const Access& access) const {
    int64_t offset = index_[0] * access.strides[0] + index_[1] * access.strides[1];
#pragma clang loop unroll(disable) vectorize(disable)
    for (size_t i = 2; i < rank_; ++i) offset += index_[i] * access.strides[i];
    return offset;
  }

  char* Address(const Access& access, int64_t offset) const {
    offset += access.offset + block_ * access.block_step;
    return static_cast<char*>(buffers_[access.buffer]) + offset * SizeOf(access.type);
  }

  // Also notes the registers that differ from one tile to the next.
  void LoadAll() {
    const auto add_stream = [&](size_t index, const Access& access) {
      streams_[stream_count_++] = {int64_t(index), access.strides[loop_.inner] * inner_step_};
    };
    for (size_t i = 0; i < loop_.loads.size(); ++i) {
      loaded_[i] = nullptr;
      Load(i);
      bool moves = false;
      for (size_t j = 0; j < rank_; ++j)
        moves |= loop_.tile_counts[j] > 1 && loop_.loads[i].from.strides[j];
      if (moves && loop_.load_tiles[i] < 0) add_stream(i, loop_.loads[i].from);
      if (moves && loop_.load_tiles[i] >= 0) copied_[copied_count_++] = static_cast<int>(i);
    }
    PlaceResults();
    is_streamed_ = loop_.chain_prefetches && !copied_count_;
    for (size_t i = 0; i < loop_.instructions.size(); ++i) {
      const FusedLoop::Instruction& instruction = loop_.instructions[i];
      if (!instruction.code || instruction.target < 0) continue;
      if (instruction.tile < 0)
        add_stream(loop_.loads.size() + i, loop_.stores[instruction.target]);
      is_streamed_ &= instruction.tile < 0;
    }
  }

  void PlaceResults() {
    for (size_t i = 0; i < loop_.instructions.size(); ++i) {
      const FusedLoop::Instruction& instruction = loop_.instructions[i];
      if (instruction.code) registers_[loop_.loads.size() + i] = PlaceOf(instruction);
    }
  }

  void MoveStreams() {
#pragma clang loop unroll(disable) vectorize(disable)
    for (const Stream* stream = streams_; stream != streams_ + stream_count_; ++stream)
      registers_[stream->index] = Register(stream->index) + stream->step;
  }

  // Runs up to `most` further tiles that need nothing but the chain, and returns their number.
  int64_t RunChainOnward(int64_t most) {
    int64_t& index = index_[loop_.inner];
    const int64_t last = loop_.sizes[loop_.inner] - 2 * inner_step_, count = rows_ * columns_;
    const Link* const links = loop_.passes[0].links.data();
    int64_t tiles = 0;
    for (; tiles < most && index <= last; ++tiles, index += inner_step_) {
      MoveStreams();
      loop_.run_chain(links, registers_, count);
    }
    return tiles;
  }

  void LoadMoving() {
    for (int j = 0; j < copied_count_; ++j) Load(copied_[j]);
    if (index_[loop_.inner] > 0) return MoveStreams();  // No other index has moved.
    for (const Stream* stream = streams_; stream != streams_ + stream_count_; ++stream) {
      const int64_t result = stream->index - loop_.loads.size();
      if (result < 0) Load(stream->index);
      if (result >= 0) registers_[stream->index] = PlaceOf(loop_.instructions[result]);
    }
  }

  void Load(size_t i) {
    const Access& access = loop_.loads[i].from;
    if (loop_.loads[i].row_numbers >= 0) return LoadNumberedRows(i);
    const char* const from = Address(access, Offset(access));
    if (loop_.load_tiles[i] < 0) {
      registers_[i] = from;
      return;
    }
    // What is broadcast down the rows is spread once, for as many rows as any tile has.
    if (std::exchange(loaded_[i], from) == from) return;
    const int64_t down = access.strides[rank_ - 2], across = access.strides[rank_ - 1];
    const bool repeats = loop_.Repeats(loop_.loads[i]);
    const int64_t spread =
        std::min<int64_t>(Link::kVectors * kMaxLanes, layout_.tile_size - kMaxLanes);
    const Walk walk = repeats ? Walk{1, spread, 0, 0}
                              : Walk{down ? rows_ : loop_.tile_rows, columns_, down, across};
    Real* const tile = TileMemory(loop_.load_tiles[i]);
    functions_.load[static_cast<int>(access.type)](from, walk, tile);
    registers_[i] = tile;
  }

  void LoadNumberedRows(size_t i) {
    const Access& access = loop_.loads[i].from;
    const auto* numbers =
        static_cast<const int32_t*>(buffers_[loop_.loads[i].row_numbers]) + index_[0];
    Real* const tile = TileMemory(loop_.load_tiles[i]);
    registers_[i] = tile;
    // Most rows of a sparse gradient are the same zeros, which the tile before has left in place.
    const auto* before = reinterpret_cast<const int32_t*>(
        std::exchange(loaded_[i], reinterpret_cast<const char*>(numbers)));
    if (loop_.tile_counts[1] > 1) before = nullptr;
    if (before && std::memcmp(before, numbers, rows_ * sizeof *numbers) == 0) return;
    for (int64_t row = 0; row < rows_; ++row) {
      if (before && before[row] == numbers[row]) continue;
      std::memcpy(tile + row * columns_,
                  Address(access, numbers[row] * access.strides[0] + index_[1]),
                  columns_ * sizeof(Real));
    }
  }

  template <typename Before>
  void RunPasses(const Before& before) {
    const void** const registers = registers_;
    const void** const results = registers + loop_.loads.size();
    const int64_t count = rows_ * columns_;
    for (const FusedLoop::Pass& pass : loop_.passes) {
      before();
      const FusedLoop::Instruction& last = loop_.instructions[pass.end - 1];
      if (!pass.links.empty()) {
        loop_.run_chain(pass.links.data(), registers, count);
      } else if (last.code) {
        const int* from = last.registers;
        last.code(registers[from[0]], registers[from[1]], registers[from[2]], last.repeats, count,
                  const_cast<void*>(results[pass.first]));
      } else {
        Reduce(last);
      }
      if (!last.code || last.target < 0 || last.tile < 0) continue;
      const Access& store = loop_.stores[last.target];
      const Walk walk{rows_, columns_, store.strides[rank_ - 2], store.strides[rank_ - 1]};
      functions_.store[static_cast<int>(store.type)](Register(loop_.loads.size() + pass.end - 1),
                                                     walk, Address(store, Offset(store)));
    }
  }

  Real* PlaceOf(const FusedLoop::Instruction& instruction) const {
    if (instruction.tile >= 0) return TileMemory(instruction.tile);
    const Access& store = loop_.stores[instruction.target];
    return reinterpret_cast<Real*>(Address(store, Offset(store)));
  }

  void ClearChainedSums() {
    for (size_t i = 0; i < loop_.reductions.size(); ++i) {
      if (!loop_.reductions[i].is_chained) continue;
      Real* const sums = TileMemory(loop_.tiles + i);
      std::fill_n(sums, loop_.tile_rows * loop_.tile_columns, 0.f);
      registers_[loop_.loads.size() + loop_.instructions.size() + i] = sums;
    }
  }

  void WidenChainedSums() {
    for (size_t i = 0; i < loop_.reductions.size(); ++i) {
      if (!loop_.reductions[i].is_chained) continue;
      functions_.sum_down(TileMemory(loop_.tiles + i), loop_.tile_rows, loop_.tile_columns,
                          accumulators_[i].data);
    }
  }

  void Reduce(const FusedLoop::Instruction& instruction) {
    const Reduction& reduction = loop_.reductions[instruction.target];
    const Accumulator& accumulator = accumulators_[instruction.target];
    const Real* data = Register(instruction.registers[0]);
    double* into = accumulator.data + (Offset(reduction.to) - accumulator.begin);
    const int64_t down = reduction.to.strides[rank_ - 2], count = rows_ * columns_;
    const bool is_sum = reduction.kind == Reduction::kSum;
    if (!reduction.to.strides[rank_ - 1]) {
      const auto across = is_sum ? functions_.sum_across : functions_.max_across;
      across(data, down ? rows_ : 1, down ? columns_ : count, into, down);
    } else if (is_sum && !down && loop_.tile_counts.back() == 1 && 2 * rows_ < kNarrowTerms) {
      AddFewRows(instruction.target, data, into);
    } else {
      const auto function = is_sum ? functions_.sum_down : functions_.max_down;
      function(data, down ? 1 : rows_, down ? count : columns_, into);
    }
  }

  // Widening costs several additions, too many to spend on each of a few long rows.
  void AddFewRows(size_t sum, const Real* data, double* sums) {
    Accumulator& accumulator = accumulators_[sum];
    Real* const narrow = TileMemory(loop_.tiles + sum);
    if (accumulator.narrow_sums != sums || accumulator.narrow_terms + rows_ > kNarrowTerms)
      Widen(sum);
    if (!accumulator.narrow_terms) std::fill_n(narrow, columns_, 0.f);
    functions_.add_rows(data, rows_, columns_, narrow);
    accumulator.narrow_sums = sums;
    accumulator.narrow_columns = columns_;
    accumulator.narrow_terms += rows_;
  }

  void Widen(size_t sum) {
    Accumulator& accumulator = accumulators_[sum];
    if (!std::exchange(accumulator.narrow_terms, 0)) return;
    functions_.sum_down(TileMemory(loop_.tiles + sum), 1, accumulator.narrow_columns,
                        accumulator.narrow_sums);
  }

  const FusedLoop& loop_;
  const TaskLayout& layout_;
  void* const* const buffers_;
  const int64_t block_;
  float* const memory_;
  const size_t rank_;
  const int64_t inner_step_;
  const TileFunctionsOf<Real>& functions_ = TileFunctionsOf<Real>::Get();
  const void** const registers_;
  const char** const loaded_;  // By load: where what its tile holds, or its row numbers, came from.
  int* const copied_;          // The loads that are copied into a tile, and differ between tiles.
  Stream* const streams_;
  int copied_count_ = 0, stream_count_ = 0;
  bool is_streamed_ = false;  // Whether the loop is one chain, in which only streams move.
  int64_t* const index_;      // Of the present tile's first element.
  Accumulator* const accumulators_;
  int64_t rows_ = 0, columns_ = 0;  // Of the present tile.
};

// Combines the tasks' accumulators, which lie `stride` floats apart.
template <typename Real>
void FinishReduction(const Workers& workers, const Reduction& reduction, const Accumulator* first,
                     int64_t tasks, int64_t stride, Real* result) {
  if (tasks == 1 && reduction.divisor == 1) {
    std::copy_n(first->data, reduction.size, result);
    return;
  }
  constexpr int64_t kChunk = 512;
  const auto finish = [&](int64_t begin, int64_t end) {
    double all[kChunk];
    std::fill_n(all, end - begin, Neutral(reduction));
    for (int64_t task = 0; task < tasks; ++task) {
      const auto& part = *reinterpret_cast<const Accumulator*>(
          reinterpret_cast<const float*>(first) + task * stride);
      const int64_t from = std::max(begin, part.begin), count = std::min(end, part.end) - from;
      if (count <= 0) continue;
      double* __restrict to = all + (from - begin);
      const double* values = part.data + (from - part.begin);
      if (reduction.kind == Reduction::kSum) {
        for (int64_t i = 0; i < count; ++i) to[i] += values[i];
      } else {
        for (int64_t i = 0; i < count; ++i)
          to[i] = values[i] > to[i] || std::isnan(values[i]) ? values[i] : to[i];
      }
    }
    if (reduction.divisor != 1) {
      for (int64_t i = 0; i < end - begin; ++i) all[i] /= reduction.divisor;
    }
    std::copy_n(all, end - begin, result + begin);
  };
  workers.ParallelRanges(CeilDiv(reduction.size, kChunk), 4 * kChunk, [&](int64_t a, int64_t b) {
    for (int64_t at = a * kChunk; at < b * kChunk; at += kChunk)
      finish(at, std::min(at + kChunk, reduction.size));
  });
}

template <typename Real>
void RunLoop(const FusedLoop& loop, const Workers& workers, void* const* buffers, int64_t block) {
  const std::vector<Reduction>& reductions = loop.reductions;
  const int64_t tile_count = loop.tile_count;
  const int64_t count = loop.elements();
  int64_t tasks = std::min(workers.TasksFor(count * loop.cost), tile_count);
  for (const Reduction& reduction : reductions) {
    // Each task has all of such a reduction's accumulators, which must stay small beside its input.
    if (tasks > 1 && !reduction.to.strides[0])
      tasks = std::clamp<int64_t>(count / (8 * reduction.size), 1, tasks);
  }
  const TaskLayout layout(loop, tasks == 1 ? tile_count : CeilDiv(tile_count, tasks));

  // No task allocates, so a loop that writes a variable in place writes all of it or nothing.
  alignas(64) float stack[kStackFloats];
  const bool is_small = layout.floats <= kStackFloats;
  const bool on_stacks = is_small && (tasks == 1 || reductions.empty());
  const Scratch heap = on_stacks ? NoScratch() : workers.Allocate(tasks * layout.floats);
  if (!on_stacks && !heap) return;
  float* const memory = on_stacks ? stack : heap.get();
  if (tasks == 1) {
    Task<Real>(loop, layout, buffers, block, memory).RunTiles(0, tile_count);
  } else {
    workers.ParallelFor(tasks, [&](int64_t i) {
      alignas(64) float own[kStackFloats];
      Task<Real>(loop, layout, buffers, block, on_stacks ? own : memory + i * layout.floats)
          .RunTiles(tile_count * i / tasks, tile_count * (i + 1) / tasks);
    });
  }
  for (size_t i = 0; i < reductions.size(); ++i) {
    const Access& to = reductions[i].to;
    FinishReduction(workers, reductions[i],
                    reinterpret_cast<const Accumulator*>(memory + layout.accumulators) + i, tasks,
                    layout.floats,
                    static_cast<Real*>(buffers[to.buffer]) + to.offset + block * to.block_step);
  }
}

}  // namespace

void FusedLoop::Run(const Workers& workers, void* const* buffers, int64_t block) const {
  (precision == DType::kFloat64 ? RunLoop<double> : RunLoop<float>)(*this, workers, buffers, block);
}

void FusedLoop::PrefetchProgram() const {
  for (const Load& load : loads) __builtin_prefetch(load.from.strides.data());
  for (const Access& store : stores) __builtin_prefetch(store.strides.data());
  for (const Instruction& instruction : instructions) __builtin_prefetch(&instruction);
  for (const Pass& pass : passes) __builtin_prefetch(pass.links.data());
}

void FusedLoop::RunSome(const Workers& workers, void* const* buffers, int64_t first,
                        Runs runs) const {
  const TaskLayout layout(*this, tile_count);
  alignas(64) float stack[kStackFloats];
  const Scratch heap =
      layout.floats <= kStackFloats ? NoScratch() : workers.Allocate(layout.floats);
  if (layout.floats > kStackFloats && !heap) return;
  Task<float>(*this, layout, buffers, 0, heap ? heap.get() : stack).RunSome(first, runs);
}

}  // namespace tenon
