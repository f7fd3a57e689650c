#include "plugin/compute/fused_loop_passes.h"

#include <algorithm>
#include <utility>

#include "plugin/compute/prefetcher.h"

namespace tenon {
namespace {

using Instruction = FusedLoop::Instruction;

// With fewer tiles, clearing a tile of sums costs more than it saves.
constexpr int64_t kFewTiles = 4;

// Whether every tile adds to the same sums, one for each column.
bool SumsTiles(const FusedLoop& loop, const FusedLoop::Reduction& reduction) {
  const std::vector<int64_t>& strides = reduction.to.strides;
  return reduction.kind == FusedLoop::Reduction::kSum && strides.back() &&
         std::all_of(strides.begin(), strides.end() - 1, [](int64_t s) { return s == 0; }) &&
         loop.tile_counts.back() == 1 && loop.tile_count >= kFewTiles;
}

bool SuitsChain(const FusedLoop& loop, const Instruction& instruction) {
  return instruction.function ? instruction.function->code >= 0
                              : SumsTiles(loop, loop.reductions[instruction.target]);
}

// Such a result must leave its tile before a later instruction takes that over.
bool IsCopiedOut(const Instruction& instruction) {
  return instruction.function && instruction.target >= 0 && instruction.tile >= 0;
}

class ChainWriter {
 public:
  explicit ChainWriter(FusedLoop& loop)
      : loop_(loop),
        loads_(static_cast<int>(loop.loads.size())),
        uses_(loads_ + loop.instructions.size()) {
    for (const Instruction& instruction : loop.instructions) {
      for (const int argument : instruction.arguments) ++uses_[argument];
    }
  }

  void Write(FusedLoop::Pass& pass) {
    int running = -1;  // The register whose value the chain holds.
    for (int i = pass.first; i < pass.end; ++i) {
      const Instruction& instruction = loop_.instructions[i];
      const std::vector<int>& arguments = instruction.arguments;
      size_t place = std::find(arguments.begin(), arguments.end(), running) - arguments.begin();
      if (place == arguments.size()) {
        place = 0;
        running = arguments[0];
        pass.links.push_back({Link::kLoad, {ArrayOf(running)}});
      }
      if (!instruction.function) {
        loop_.reductions[instruction.target].is_chained = true;
        const int sums = static_cast<int>(uses_.size()) + instruction.target;
        pass.links.push_back({Link::kAddTo, {{sums}}});
        continue;
      }
      Link& link = pass.links.emplace_back(Link{instruction.function->code + int(place)});
      for (size_t j = 0, count = 0; j < arguments.size(); ++j) {
        if (j != place) link.arrays[count++] = ArrayOf(arguments[j]);
      }
      running = loads_ + i;
      if (instruction.target < 0 && i + 1 < pass.end &&
          UsesWhileRunning(i, pass.end) == uses_[running])
        continue;
      pass.links.push_back({Link::kStore, {{running}}});
    }
    int& last = pass.links.back().code;
    last = last == Link::kStore ? Link::kLastStore : Link::kLastAddTo;
  }

  // For a chain that is the whole loop, and so can spread its requests evenly.
  void AddPrefetches(FusedLoop::Pass& pass) const {
    std::vector<std::pair<int, const FusedLoop::Access*>> streams;
    for (int i = 0; i < loads_; ++i) {
      if (loop_.load_tiles[i] < 0) streams.emplace_back(i, &loop_.loads[i].from);
    }
    for (int i = pass.first; i < pass.end; ++i) {
      const Instruction& instruction = loop_.instructions[i];
      if (instruction.function && instruction.tile < 0)
        streams.emplace_back(loads_ + i, &loop_.stores[instruction.target]);
    }
    const bool in_blocks = std::any_of(streams.begin(), streams.end(),
                                       [](auto& stream) { return stream.second->block_step; });
    for (const auto& [index, access] : streams) {
      if (!loop_.IsStream(*access) || access->is_cached ||
          !(in_blocks ? access->block_step : loop_.elements() >= Prefetcher<>::kLeast))
        continue;
      const int code = index < loads_ ? Link::kPrefetch : Link::kPrefetchToWrite;
      pass.links.insert(pass.links.begin(), {code, {{index}}});
    }
  }

 private:
  Link::Array ArrayOf(int index) const {
    return {index, index < loads_ && loop_.Repeats(loop_.loads[index]) ? 0 : -1};
  }

  // How many instructions take the result of this one from the vector registers.
  int UsesWhileRunning(int index, int end) const {
    int count = 0;
    for (int i = index + 1; i < end; ++i) {
      const std::vector<int>& arguments = loop_.instructions[i].arguments;
      if (!std::count(arguments.begin(), arguments.end(), loads_ + index)) break;
      ++count;
      if (loop_.instructions[i].function) break;
    }
    return count;
  }

  FusedLoop& loop_;
  const int loads_;
  std::vector<int> uses_;  // By register.
};

}  // namespace

void FormColumnChain(FusedLoop& loop) {
  const int loads = static_cast<int>(loop.loads.size());
  FusedLoop::Pass all{0, static_cast<int>(loop.instructions.size())};
  ChainWriter writer(loop);
  writer.Write(all);
  writer.AddPrefetches(all);
  const auto array = [&](int index) {
    using Array = ColumnLink::Array;
    const Array rows = Array::Rows(index, static_cast<int>(loop.sizes.back()));
    if (index >= loads + all.end) return Array::OneRow(index);
    if (index >= loads)
      return loop.instructions[index - loads].tile < 0 ? rows : Array::Spare(index);
    if (loop.Repeats(loop.loads[index])) return Array::OneVector(index);
    return loop.loads[index].from.strides.end()[-2] ? rows : Array::OneRow(index);
  };
  for (const auto& [code, arrays] : all.links)
    loop.column_links.push_back({code, {array(arrays[0].index), array(arrays[1].index)}});
}

void FormPasses(FusedLoop& loop) {
  const int count = static_cast<int>(loop.instructions.size());
  ChainWriter writer(loop);
  for (int first = 0, end; first < count; first = end) {
    for (end = first; end < count && SuitsChain(loop, loop.instructions[end]);) {
      if (IsCopiedOut(loop.instructions[end++])) break;
    }
    const bool is_chain = end > first + 1;
    end = std::max(end, first + 1);
    FusedLoop::Pass& pass = loop.passes.emplace_back(FusedLoop::Pass{first, end});
    if (is_chain) writer.Write(pass);
  }
  loop.run_chain =
      loop.precision == DType::kFloat64 ? GetChainFunction<double>() : GetChainFunction();
  loop.chain_prefetches = loop.passes.size() == 1 && !loop.passes[0].links.empty();
  if (loop.chain_prefetches) writer.AddPrefetches(loop.passes[0]);
}

}  // namespace tenon
