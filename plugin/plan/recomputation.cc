#include "plugin/plan/recomputation.h"

#include <algorithm>
#include <map>
#include <optional>
#include <unordered_map>
#include <utility>

#include "plugin/plan/pieces.h"
#include "plugin/plan/sliced_step.h"

namespace tenon::plan {
namespace {

// The most arithmetic for each element, in additions.
constexpr int kMostCost = 6;
// A smaller tensor does not repay another loop in each slice.
constexpr int64_t kLeastElements = 256 << 10;
// Once so much else has been written, a tensor has left the caches.
constexpr int64_t kEvictingBytes = 16 << 20;

// The step is a fused loop or a call.
void Rename(Step& step, int from, int to) {
  const auto rename = [&](int& buffer) { buffer = buffer == from ? to : buffer; };
  std::for_each(step.reads.begin(), step.reads.end(), rename);
  std::for_each(step.writes.begin(), step.writes.end(), rename);
  for (auto& [written, read] : step.may_share) {
    rename(written);
    rename(read);
  }
  if (FusedLoop* loop = PureLoop(step))
    return ForEachAccess(*loop, [&](FusedLoop::Access& access) { rename(access.buffer); });
  CallStep& call = std::get<CallStep>(step.work);
  for (Address& input : call.inputs) rename(input.buffer);
  for (Address& term : call.terms) rename(term.buffer);
}

class Recomputer {
 public:
  Recomputer(std::vector<Step>& steps, BufferTable& buffers, int threads)
      : steps_(steps), buffers_(buffers), threads_(threads) {
    int64_t bytes = 0;
    for (size_t i = 0; i < steps.size(); ++i) {
      written_before_.push_back(bytes);
      for (const int buffer : steps[i].reads) uses_[buffer].readers.push_back(i);
      for (const int buffer : steps[i].writes) {
        uses_[buffer].writers.push_back(i);
        bytes += buffers[buffer].bytes();
      }
    }
  }

  // By the step that each goes before.
  std::multimap<size_t, Step> Repeats() {
    std::multimap<size_t, Step> repeats;
    const auto suits_slices = [&](size_t reader) { return SuitsSlices(reader); };
    for (size_t i = 0; i < steps_.size(); ++i) {
      const std::optional<int> source = IsCheap(steps_[i]) ? LastingSource(i) : std::nullopt;
      if (!source) continue;
      Uses& result = uses_[steps_[i].writes[0]];
      const std::vector<size_t> late = AfterLongGap(result.readers);
      if (late.empty() || uses_[*source].readers.back() < late.front() ||
          !std::all_of(result.readers.begin(), result.readers.end(), suits_slices)) {
        continue;
      }
      result.readers.resize(result.readers.size() - late.size());
      repeats.emplace(late.front(), RepeatFor(late, steps_[i]));
    }
    return repeats;
  }

 private:
  struct Uses {
    std::vector<size_t> readers, writers;  // Steps, in order.
  };

  // Whether it is a short loop that writes one large intermediate, which nothing else writes.
  bool IsCheap(Step& step) {
    const FusedLoop* const loop = PureLoop(step);
    if (!loop || step.writes.size() != 1 || !loop->reductions.empty()) return false;
    int cost = 0;
    for (const FusedLoop::Instruction& instruction : loop->instructions)
      cost += instruction.function->cost;
    return cost <= kMostCost && loop->elements() >= kLeastElements &&
           buffers_[step.writes[0]].kind == Buffer::kWorkspace &&
           uses_[step.writes[0]].writers.size() == 1;
  }

  // The loop's one large input, if the loop would give the same result at any later time.
  std::optional<int> LastingSource(size_t index) {
    const int64_t bytes = buffers_[steps_[index].writes[0]].bytes();
    std::optional<int> source;
    for (const int number : steps_[index].reads) {
      const Buffer& buffer = buffers_[number];
      const std::vector<size_t>& writers = uses_[number].writers;
      const bool is_final =
          buffer.kind == Buffer::kWorkspace && !writers.empty() && writers.back() < index;
      if (!is_final && buffer.kind != Buffer::kConstant) return std::nullopt;
      if (8 * buffer.bytes() <= bytes) continue;
      if (source) return std::nullopt;
      source = number;
    }
    return source;
  }

  std::vector<size_t> AfterLongGap(const std::vector<size_t>& readers) const {
    const auto is_long = [&](size_t from, size_t to) {
      return written_before_[to] - written_before_[from] > kEvictingBytes;
    };
    const auto before = std::adjacent_find(readers.begin(), readers.end(), is_long);
    return {before == readers.end() ? before : before + 1, readers.end()};
  }

  bool SuitsSlices(size_t index) const {
    Step& step = steps_[index];
    const int64_t slices = SliceableOf(step) ? ChooseSlices(step, threads_) : 0;
    return PureLoop(step) || (slices && SliceCall(index, step, slices));
  }

  Step RepeatFor(const std::vector<size_t>& readers, Step loop) {
    const int old = loop.writes[0], fresh = buffers_.Add(buffers_[old]);
    Rename(loop, old, fresh);
    for (const size_t reader : readers) Rename(steps_[reader], old, fresh);
    loop.is_repeat = true;
    return loop;
  }

  std::vector<Step>& steps_;
  BufferTable& buffers_;
  const int threads_;
  std::unordered_map<int, Uses> uses_;   // By buffer. Those of repeats have none.
  std::vector<int64_t> written_before_;  // By step, in bytes.
};

}  // namespace

void RecomputeForLateReaders(std::vector<Step>& steps, BufferTable& buffers, int threads) {
  if (std::none_of(steps.begin(), steps.end(), SliceableOf)) return;
  std::multimap<size_t, Step> repeats = Recomputer(steps, buffers, threads).Repeats();
  if (repeats.empty()) return;
  std::vector<Step> all;
  all.reserve(steps.size() + repeats.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    for (auto [repeat, end] = repeats.equal_range(i); repeat != end; ++repeat)
      all.push_back(std::move(repeat->second));
    all.push_back(std::move(steps[i]));
  }
  steps = std::move(all);
}

}  // namespace tenon::plan
