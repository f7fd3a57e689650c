// One pass over memory. It goes tile by tile, running each instruction, or chain of short ones, on
// a whole tile before the next, so that intermediate values stay in the first-level cache and
// dispatch costs little. A loop over channels may instead be one column chain (column_chain.h).

#ifndef TENON_PLUGIN_COMPUTE_FUSED_LOOP_H_
#define TENON_PLUGIN_COMPUTE_FUSED_LOOP_H_

#include <cstdint>
#include <vector>

#include "plugin/compute/column_chain.h"
#include "plugin/compute/dtype.h"
#include "plugin/compute/elementwise.h"
#include "plugin/compute/epilogue.h"
#include "plugin/compute/workers.h"

namespace tenon {

// Fill in the public fields, call Compile once, and then Run as often as needed, from any threads.
struct FusedLoop {
  // A buffer, as the loop walks it. Offsets and strides count elements.
  struct Access {
    int buffer;
    DType type;
    int64_t offset;
    std::vector<int64_t> strides;  // One for each of `sizes`; 0 where it is broadcast or reduced.
    int64_t block_step = 0;        // See Run.
    bool is_cached = false;        // Whether the thread has just used it, so it needs no prefetch.
  };

  // With a `row_numbers` buffer of int32, row i of the loop reads that row of `from`. The loop then
  // has two dimensions.
  struct Load {
    Access from;
    int row_numbers = -1;
  };

  struct Reduction {
    enum Kind { kSum, kMax };

    Kind kind;
    Access to;  // Dense, apart from the reduced dimensions.
    int64_t size;
    double divisor;
    bool is_chained = false;  // Set by Compile: whether a chain adds up its tiles.
  };

  // Registers number the tiles in flight: first one for each load, then one for each instruction.
  struct Instruction {
    const Elementwise* function;  // Null for a reduction.
    std::vector<int> arguments;
    int target = -1;  // An index into `stores`, or for a reduction into `reductions`.

    // Set by Compile.
    int tile = -1;  // Where the result goes, unless straight into its buffer.
    ElementFunction code = nullptr;
    int registers[3] = {};
    unsigned repeats = 0;
  };

  // The instructions [first, end), which go over a tile together: one alone, or a chain of links.
  // A chain's arrays are the registers, and after them a tile of sums for each reduction.
  struct Pass {
    int first, end;
    std::vector<Link> links = {};
  };

  // Joins the dimensions that can be walked as one, and chooses the tiles.
  void Compile();

  // Each access is moved by `block` times its block_step. Sums are added in float64, in an order
  // that only the thread count decides. If memory runs out, nothing has been written.
  void Run(const Workers& workers, void* const* buffers, int64_t block = 0) const;

  // Asks the cache for the loop's own description.
  void PrefetchProgram() const;

  // Whether each buffer is walked from end to end or holds one value, nothing is reduced, and the
  // precision is float32.
  bool IsFlat() const;
  // Runs some elements of a flat loop, from number `first` on, on this thread.
  void RunSome(const Workers& workers, void* const* buffers, int64_t first, Runs runs) const;

  int64_t elements() const;
  // Whether the loop walks this buffer from end to end, and converts nothing.
  bool IsStream(const Access& access) const;
  // After Compile: whether each tile of the load is one number.
  bool Repeats(const Load& load) const {
    return !load.from.strides.back() && (!load.from.strides.end()[-2] || tile_rows == 1);
  }

  DType precision = DType::kFloat32;  // Or float64: of its tiles, functions and reductions.
  std::vector<int64_t> sizes;         // None is 0. Compile leaves at least two.
  std::vector<Load> loads;
  std::vector<Access> stores;
  std::vector<Reduction> reductions;
  std::vector<Instruction> instructions;

  // The rest is set by Compile. A tile is whole rows of the last two dimensions, or a piece of one.
  int64_t tile_rows = 0, tile_columns = 0, tile_count = 0;
  std::vector<int64_t> tile_counts;  // In each dimension.
  size_t inner = 0;                  // The last dimension with several tiles.
  std::vector<int> load_tiles;       // By load: its tile, or -1 if it needs none.
  int tiles = 0;                     // In use at once.
  std::vector<Pass> passes;
  ChainFunction run_chain = nullptr;
  bool chain_prefetches = false;
  // If it has `run`, each tile goes through these links and there are no passes.
  ColumnChain column_chain = {};
  std::vector<ColumnLink> column_links;
  int64_t cost = 0;  // Of one element, for Workers::TasksFor.
};

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_FUSED_LOOP_H_
