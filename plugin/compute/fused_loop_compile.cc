// FusedLoop::Compile: everything about a loop that can be decided before it runs.

#include <algorithm>
#include <utility>

#include "plugin/compute/fused_loop.h"
#include "plugin/compute/fused_loop_passes.h"
#include "plugin/compute/isa.h"

namespace tenon {
namespace {

// Ten tiles fit the first-level cache.
constexpr int64_t kTileBytes = 3072;
// Of the widest vectors whose chains a tile is fitted to.
constexpr int64_t kVectorBytes = 64;
// What moving an element to or from memory costs, in additions.
constexpr int kMemoryCost = 4;

// Copying so many elements takes as long as moving on to the next tile.
constexpr int64_t kTileOverhead = 256;

// A column chain copies nothing, so its tile only has to be a fair share of the work.
constexpr int64_t kColumnTileFloats = 4096;
// A column chain takes only shorter rows. Those a page apart share one set of the first-level
// cache, and longer ones make too large a tile.
constexpr int64_t kPageFloats = 1024;

std::vector<std::vector<int64_t>*> AllStrides(FusedLoop& loop) {
  std::vector<std::vector<int64_t>*> all;
  for (FusedLoop::Load& load : loop.loads) all.push_back(&load.from.strides);
  for (FusedLoop::Access& store : loop.stores) all.push_back(&store.strides);
  for (FusedLoop::Reduction& reduction : loop.reductions) all.push_back(&reduction.to.strides);
  return all;
}

void JoinDimensions(FusedLoop& loop) {
  if (std::any_of(loop.loads.begin(), loop.loads.end(),
                  [](const FusedLoop::Load& load) { return load.row_numbers >= 0; })) {
    return;
  }
  const std::vector<std::vector<int64_t>*> all = AllStrides(loop);
  for (size_t i = loop.sizes.size(); i-- > 1;) {
    const bool is_one = loop.sizes[i] == 1;
    const auto joins = [&](auto* strides) {
      return (*strides)[i - 1] == (*strides)[i] * loop.sizes[i];
    };
    if (!is_one && loop.sizes[i - 1] != 1 && !std::all_of(all.begin(), all.end(), joins)) continue;
    loop.sizes[i - 1] *= loop.sizes[i];
    loop.sizes.erase(loop.sizes.begin() + i);
    for (auto* strides : all) strides->erase(strides->begin() + i - !is_one);
  }
  while (loop.sizes.size() < 2) {
    loop.sizes.insert(loop.sizes.begin(), 1);
    for (auto* strides : all) strides->insert(strides->begin(), 0);
  }
}

// Where pixels are repeated or summed in pairs, a tile takes one of each pair along a whole row.
// With reductions the first dimension stays, since tasks share them out by it.
void LengthenTiles(FusedLoop& loop) {
  const auto sizes = loop.sizes.end();
  const std::vector<std::vector<int64_t>*> all = AllStrides(loop);
  if (loop.sizes.size() < (loop.reductions.empty() ? 3 : 4) || sizes[-3] < 4 * sizes[-2] ||
      sizes[-2] * sizes[-1] * static_cast<int64_t>(all.size()) > kTileOverhead) {
    return;
  }
  for (const FusedLoop::Reduction& reduction : loop.reductions) {
    if (reduction.to.strides.end()[-2]) return;  // Its rows would no longer be adjacent.
  }
  std::swap(sizes[-3], sizes[-2]);
  for (auto* strides : all) std::swap(strides->end()[-3], strides->end()[-2]);
}

// Whether a tile of several rows would have to be copied, as one gate of an LSTM's four would.
bool HasGapsBetweenRows(const FusedLoop& loop) {
  const auto has_gaps = [&](const FusedLoop::Access& access) {
    const int64_t down = access.strides.end()[-2];
    return access.type == loop.precision && access.strides.back() == 1 && down > loop.sizes.back();
  };
  return std::any_of(loop.stores.begin(), loop.stores.end(), has_gaps) ||
         std::any_of(loop.loads.begin(), loop.loads.end(),
                     [&](const FusedLoop::Load& load) { return has_gaps(load.from); });
}

// Whether all of the loop can be one column chain, and has something to gain from that.
bool SuitsColumnChain(const FusedLoop& loop, const ColumnChain& chain) {
  const int64_t width = loop.sizes.back(), height = loop.sizes.end()[-2];
  if (!chain.run || loop.precision != DType::kFloat32 || width % chain.lanes ||
      width >= kPageFloats || height < ColumnLink::kRows) {
    return false;
  }
  const auto walks = [](const FusedLoop::Access& access, int64_t down, int64_t across) {
    return access.type == DType::kFloat32 && access.strides.end()[-2] == down &&
           access.strides.back() == across;
  };
  bool gains = !loop.reductions.empty();
  for (const auto& [from, row_numbers] : loop.loads) {
    if (row_numbers >= 0 || !(walks(from, width, 1) || walks(from, 0, 1) || walks(from, 0, 0)))
      return false;
    gains |= walks(from, 0, 1);
  }
  for (const FusedLoop::Instruction& instruction : loop.instructions) {
    if (instruction.function && instruction.function->cost > ColumnChain::kMostCost) return false;
  }
  for (const FusedLoop::Reduction& reduction : loop.reductions) {
    if (reduction.kind != FusedLoop::Reduction::kSum || !walks(reduction.to, 0, 1)) return false;
  }
  return gains && std::all_of(loop.stores.begin(), loop.stores.end(),
                              [&](const FusedLoop::Access& to) { return walks(to, width, 1); });
}

void ChooseColumnTiles(FusedLoop& loop) {
  const int64_t width = loop.sizes.back();
  loop.tile_columns = width;
  loop.tile_rows =
      std::min(loop.sizes.end()[-2], RoundUp(CeilDiv(kColumnTileFloats, width), ColumnLink::kRows));
}

void ChooseTileShape(FusedLoop& loop) {
  const int64_t width = loop.sizes.back(), height = loop.sizes.end()[-2];
  const int64_t most = kTileBytes / SizeOf(loop.precision);
  // A chain is fastest on whole groups of vectors.
  const int64_t group = Link::kVectors * kVectorBytes / SizeOf(loop.precision);
  // A row of up to two tiles is not cut, so that what is broadcast down the rows stays put.
  const int64_t pieces = width <= 2 * most ? 1 : CeilDiv(width, most);
  loop.tile_columns = pieces == 1 ? width : RoundUp(CeilDiv(width, pieces), group);
  loop.tile_rows = std::clamp<int64_t>(most / width, 1, height);
  if (6 * width >= most && HasGapsBetweenRows(loop)) loop.tile_rows = 1;
  for (int64_t rows = loop.tile_rows; rows < height && 2 * rows >= loop.tile_rows; --rows) {
    if (rows * width % group) continue;
    loop.tile_rows = rows;
    break;
  }
}

void CountTiles(FusedLoop& loop) {
  loop.tile_counts = loop.sizes;
  loop.tile_counts.back() = CeilDiv(loop.sizes.back(), loop.tile_columns);
  loop.tile_counts.end()[-2] = CeilDiv(loop.sizes.end()[-2], loop.tile_rows);
  loop.tile_count = 1;
  for (const int64_t count : loop.tile_counts) loop.tile_count *= count;
  for (size_t i = 0; i < loop.sizes.size(); ++i) {
    if (loop.tile_counts[i] > 1) loop.inner = i;
  }
}

// Whether the buffer holds each tile just as an instruction reads or writes it. A column chain also
// reads a broadcast row where it lies.
bool HoldsTiles(const FusedLoop& loop, const FusedLoop::Access& access) {
  return access.type == loop.precision && access.strides.back() == 1 &&
         (loop.column_chain.run || loop.tile_rows == 1 ||
          access.strides.end()[-2] == loop.tile_columns);
}

// Gives each result a tile, reusing those whose value has had its last use.
void AssignTiles(FusedLoop& loop) {
  for (const FusedLoop::Load& load : loop.loads)
    loop.load_tiles.push_back(load.row_numbers < 0 && HoldsTiles(loop, load.from) ? -1
                                                                                  : loop.tiles++);
  const int first = static_cast<int>(loop.loads.size());
  const int count = static_cast<int>(loop.instructions.size());
  std::vector<int> last_use(first + count, -1), free;
  for (int i = 0; i < count; ++i) {
    for (const int argument : loop.instructions[i].arguments) last_use[argument] = i;
  }
  for (int i = 0; i < count; ++i) {
    FusedLoop::Instruction& instruction = loop.instructions[i];
    for (const int argument : instruction.arguments) {
      if (argument < first || last_use[argument] != i) continue;
      last_use[argument] = count;  // An argument that is named twice is freed once.
      if (const int tile = loop.instructions[argument - first].tile; tile >= 0)
        free.push_back(tile);
    }
    if (!instruction.function ||
        (instruction.target >= 0 && HoldsTiles(loop, loop.stores[instruction.target]))) {
      continue;
    }
    if (free.empty()) free.push_back(loop.tiles++);
    instruction.tile = free.back();
    if (last_use[first + i] >= 0) free.pop_back();
  }
}

void Resolve(FusedLoop& loop) {
  for (FusedLoop::Instruction& instruction : loop.instructions) {
    if (instruction.function) instruction.code = instruction.function->function;
    for (size_t i = 0; i < instruction.arguments.size(); ++i) {
      const size_t argument = instruction.arguments[i];
      instruction.registers[i] = static_cast<int>(argument);
      if (argument < loop.loads.size() && loop.Repeats(loop.loads[argument]))
        instruction.repeats |= 1 << i;
    }
  }
}

int64_t CostOfElement(const FusedLoop& loop) {
  int64_t arithmetic = 0, traffic = 1 + loop.stores.size();
  for (const FusedLoop::Instruction& instruction : loop.instructions)
    arithmetic += instruction.function ? instruction.function->cost : 2;
  for (const FusedLoop::Load& load : loop.loads)
    traffic +=
        load.from.strides.back() && (loop.sizes.end()[-2] == 1 || load.from.strides.end()[-2]);
  return (traffic + arithmetic / kMemoryCost) * SizeOf(loop.precision) / sizeof(float);
}

}  // namespace

void FusedLoop::Compile() {
  JoinDimensions(*this);
  LengthenTiles(*this);
  if (const ColumnChain chain = ColumnChain::Get(); SuitsColumnChain(*this, chain)) {
    column_chain = chain;
    ChooseColumnTiles(*this);
  } else {
    ChooseTileShape(*this);
  }
  CountTiles(*this);
  AssignTiles(*this);
  Resolve(*this);
  column_chain.run ? FormColumnChain(*this) : FormPasses(*this);
  cost = CostOfElement(*this);
}

int64_t FusedLoop::elements() const {
  int64_t count = 1;
  for (const int64_t size : sizes) count *= size;
  return count;
}

bool FusedLoop::IsStream(const Access& access) const {
  int64_t stride = 1;
  for (size_t i = sizes.size(); i-- > 0; stride *= sizes[i]) {
    if (sizes[i] > 1 && access.strides[i] != stride) return false;
  }
  return access.type == precision;
}

bool FusedLoop::IsFlat() const {
  const auto is_flat = [](const Load& load) { return load.row_numbers < 0; };
  return precision == DType::kFloat32 && sizes.size() == 2 && sizes[0] == 1 && reductions.empty() &&
         std::all_of(loads.begin(), loads.end(), is_flat);
}

}  // namespace tenon
