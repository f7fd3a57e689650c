#include "plugin/plan/sliced_step.h"

#include <algorithm>
#include <utility>

#include "plugin/plan/pieces.h"

namespace tenon::plan {
namespace {

// The floats of a slice's widest tensor, so that several fit the second-level cache.
constexpr int64_t kSliceFloats = 24 << 10;
// One image may have more, and still gains from the third-level cache.
constexpr int64_t kMostSliceFloats = 256 << 10;
// Smaller slices spend too much on starting each step.
constexpr int64_t kLeastSliceFloats = 8 << 10;
// A thread's share of a tensor that is no larger stays in the cache anyway.
constexpr int64_t kSmallShare = 96 << 10;
// Each slice reads all weights again, from the second-level cache, or a matmul's from the third.
constexpr int64_t kMostWeights = 128 << 10, kMostStreamedWeights = 1 << 20;
// A slice's part of a sum is at most this fraction of what it sums. A kernel's may be larger, since
// joining it can save storing a whole gradient.
constexpr int64_t kSumRatio = 8, kKernelSumRatio = 4;

int64_t ResultFloats(const kernels::Step& kernel) {
  return ElementCount(kernel.shape) * SizeOf(kernel.type) / sizeof(float);
}

// The floats that one image or row has in the widest of a kernel's inputs and result.
int64_t WidestOf(const Step& step) {
  const kernels::Step& kernel = *std::get<CallStep>(step.work).kernel;
  const kernels::Sliceable& s = *kernel.sliceable;
  return std::max(*std::max_element(s.input_floats.begin(), s.input_floats.end()),
                  s.sums ? 0 : ResultFloats(kernel) / s.count);
}

}  // namespace

const kernels::Sliceable* SliceableOf(const Step& step) {
  const CallStep* call = std::get_if<CallStep>(&step.work);
  return call && !call->is_check && call->others.empty() ? call->kernel->sliceable.get() : nullptr;
}

// Such tensors leave the cache only because many steps lie between their uses. A matmul with many
// weights is the exception: it is shared out by columns, and so moves them between the cores.
bool IsSmall(const Step& step, int threads) {
  const kernels::Sliceable& s = *SliceableOf(step);
  if (s.streams_weights && s.weights > kLightWeights && threads > 1) return false;
  return s.count * WidestOf(step) <= threads * kSmallShare;
}

int64_t ChooseSlices(const Step& step, int threads) {
  const kernels::Sliceable& s = *SliceableOf(step);
  const int64_t widest = WidestOf(step);
  const bool is_small = IsSmall(step, threads);
  if (is_small && (s.weights > kLightWeights || 4 * s.count * widest <= threads * kSmallShare))
    return 0;
  const int64_t least = std::max(s.least, CeilDiv(kLeastSliceFloats, widest));
  const int64_t aim =
      is_small ? least : std::max(least, std::min(kSliceFloats / widest, s.count / (4 * threads)));
  const auto divides = [&](int64_t size) {
    const int64_t slices = s.count / size;
    return s.count % size == 0 && slices >= 2 * threads &&
           (slices % threads == 0 || slices >= 8 * threads);
  };
  for (int64_t size = aim; size >= least; --size) {
    if (divides(size)) return s.count / size;
  }
  for (int64_t size = aim + 1; size <= 2 * aim; ++size) {
    if (divides(size)) return s.count / size;
  }
  return 0;
}

std::optional<Candidate> SliceLoop(size_t index, const FusedLoop& whole, int64_t slices) {
  std::optional<FusedLoop> loop = WithRows(whole, slices);
  if (!loop || whole.elements() / slices > 2 * kMostSliceFloats) return std::nullopt;
  std::vector<Use> uses;
  const auto note = [&](const FusedLoop::Access& access, bool is_write) {
    uses.push_back({access.buffer, RowSize(*loop, access) * SizeOf(access.type), is_write});
  };
  for (const FusedLoop::Load& load : loop->loads) note(load.from, false);
  for (const FusedLoop::Access& store : loop->stores) note(store, true);
  for (const FusedLoop::Reduction& reduction : loop->reductions) {
    if (!reduction.to.strides[0] && kSumRatio * reduction.size * slices > whole.elements())
      return std::nullopt;
    note(reduction.to, true);
  }
  return Candidate{index, *std::move(loop), std::move(uses)};
}

std::optional<Candidate> SliceCall(size_t index, const Step& step, int64_t slices) {
  const kernels::Sliceable& s = *SliceableOf(step);
  const int64_t size = s.count / slices, floats = size * WidestOf(step);
  const int64_t most_weights = s.sums              ? floats / kKernelSumRatio
                               : s.streams_weights ? kMostStreamedWeights
                                                   : kMostWeights;
  if (s.count % slices || size < s.least || floats > kMostSliceFloats || s.weights > most_weights)
    return std::nullopt;
  CallStep call = std::get<CallStep>(step.work);
  const int64_t result_floats = s.sums ? 0 : ResultFloats(*call.kernel) / slices;
  std::vector<Use> uses;
  const auto move = [&](Address& address, int64_t by, bool is_write) {
    if (address.buffer < 0) return;
    address.slice_bytes = by * sizeof(float);
    uses.push_back({address.buffer, address.bytes ? 0 : address.slice_bytes, is_write});
  };
  call.inputs.resize(s.input_floats.size());  // The rest are its terms.
  for (size_t i = 0; i < call.inputs.size(); ++i)
    move(call.inputs[i], size * s.input_floats[i], false);
  for (int term = 0; term < kTermCount; ++term)
    move(call.terms[term], term == kAddend || term == kResidual ? result_floats : 0, false);
  const int64_t columns = call.kernel->epilogue_columns;
  move(call.output, call.pitch ? result_floats / columns * call.pitch : result_floats, true);
  if (call.packed >= 0) uses.push_back({call.packed, 0, false});
  return Candidate{index, std::move(call), std::move(uses)};
}

}  // namespace tenon::plan
