#include "plugin/plan/slices.h"

#include <algorithm>
#include <map>
#include <optional>
#include <unordered_map>
#include <utility>

#include "plugin/plan/labels.h"
#include "plugin/plan/pieces.h"
#include "plugin/plan/sliced_step.h"

namespace tenon::plan {
namespace {

// The weights of all members are packed ahead, and held at once.
constexpr int64_t kMostChainWeights = 2 << 20;
// A chain is short, unless its kernels stream their weights, or have so few that all of them stay
// in the cache.
constexpr size_t kMostMembers = 8, kMostLightMembers = 128;
// What a kernel fetches for later members must leave it half of the second-level cache.
constexpr int64_t kMostUpcomingBytes = 256 << 10;
// How many other steps may stand between two members, and how many loops before the first kernel.
constexpr size_t kMostSkipped = 5, kMostLeading = 3;

bool Meets(const std::vector<int>& some, const std::vector<int>& others) {
  return std::any_of(some.begin(), some.end(), [&](int buffer) { return Has(others, buffer); });
}

// Whether the two must stay in their order.
bool Conflict(const Step& a, const Step& b) {
  return Meets(a.writes, b.reads) || Meets(a.writes, b.writes) || Meets(a.reads, b.writes);
}

int64_t BytesOf(const std::vector<Address>& parts) {
  int64_t bytes = 0;
  for (const Address& part : parts) bytes += part.slice_bytes;
  return bytes;
}

// Collects one chain from some step on.
class Chain {
 public:
  Chain(std::vector<Step>& steps, size_t first, int64_t slices) : steps_(steps), slices_(slices) {
    for (size_t i = first;
         i < steps.size() && members_.size() < (is_light_ ? kMostLightMembers : kMostMembers);
         ++i) {
      if (Add(i)) {
        end_ = i + 1;
      } else if (members_.empty() || i >= end_ + kMostSkipped || !Skip(i)) {
        break;
      }
    }
    while (!before_.empty() && before_.back() >= end_) before_.pop_back();
    while (!after_.empty() && after_.back() >= end_) after_.pop_back();
  }

  bool IsWorthwhile(int threads) const {
    const auto kernel = std::find_if(members_.begin(), members_.end(), [](auto& member) {
      return std::holds_alternative<CallStep>(member.work);
    });
    return kernel != members_.end() &&
           members_.size() > (IsSmall(steps_[kernel->index], threads) ? kMostMembers : 1);
  }

  // Moves the chain and what it skipped to `done`, but for the steps that come after it. Those end
  // where the chain did, and the index of the first is returned.
  size_t Finish(BufferTable& buffers, const std::unordered_map<int, int>& users,
                std::vector<Step>& done) {
    for (const size_t i : before_) done.push_back(std::move(steps_[i]));
    Step step;
    SlicesStep work{slices_};
    FindTemporaries(buffers, users, work);
    std::vector<int> cached;
    for (Candidate& member : members_) {
      Step& whole = steps_[member.index];
      Merge(step, whole);
      SlicesStep::Member& sliced =
          work.members.emplace_back(SlicesStep::Member{std::move(member.work)});
      if (CallStep* call = std::get_if<CallStep>(&sliced.work)) {
        PackAhead(*call, buffers, step, done);
        FinishCall(*call, buffers, step, sliced.afterwards);
      } else {
        FinishLoop(std::get<FusedLoop>(sliced.work), cached, buffers, step, sliced.afterwards);
        PureLoop(whole)->Compile();
      }
      for (const Use& use : member.uses) cached.push_back(use.buffer);
      work.whole.steps.push_back(std::move(whole));
    }
    FindUpcoming(work);
    GroupForTraces(work.whole.steps);
    const auto is_temporary = [&](int buffer) { return Has(temporaries_, buffer); };
    for (std::vector<int>* list : {&step.reads, &step.writes})
      list->erase(std::remove_if(list->begin(), list->end(), is_temporary), list->end());
    work.buffers = step.reads;
    work.buffers.insert(work.buffers.end(), step.writes.begin(), step.writes.end());
    step.work = std::move(work);
    done.push_back(std::move(step));
    size_t next = end_;
    for (auto i = after_.rbegin(); i != after_.rend(); ++i) steps_[--next] = std::move(steps_[*i]);
    return next;
  }

 private:
  struct Usage {
    int64_t bytes;  // As in Use, if all members agree.
    bool is_read = false, is_written = false;
  };

  bool MustFollowSkipped(const Step& step) const {
    return std::any_of(after_.begin(), after_.end(),
                       [&](size_t i) { return Conflict(steps_[i], step); });
  }

  bool Add(size_t index) {
    Step& step = steps_[index];
    // If a kernel declines, all members run again, so none may have overwritten what it reads.
    if (MustFollowSkipped(step) || Meets(step.reads, step.writes)) return false;
    const FusedLoop* loop = PureLoop(step);
    std::optional<Candidate> candidate = loop                ? SliceLoop(index, *loop, slices_)
                                         : SliceableOf(step) ? SliceCall(index, step, slices_)
                                                             : std::nullopt;
    const int64_t weights = weights_ + (candidate && !loop ? SliceableOf(step)->weights : 0);
    if (!candidate || weights > kMostChainWeights) return false;
    const bool is_light = is_light_ && (loop || SliceableOf(step)->streams_weights ||
                                        SliceableOf(step)->weights <= kLightWeights);
    if (!is_light && members_.size() >= kMostMembers) return false;
    bool is_linked = members_.empty() ? !loop || loop->elements() >= kLargeTensor
                                      : step.is_repeat && !MustFollowSkipped(steps_[index + 1]);
    for (const Use& use : candidate->uses) {
      const auto found = usages_.find(use.buffer);
      if (found == usages_.end()) continue;
      const Usage& usage = found->second;
      const bool is_in_step = use.bytes && use.bytes == usage.bytes;
      if ((use.is_write && usage.is_read) || ((use.is_write || usage.is_written) && !is_in_step))
        return false;
      is_linked |= is_in_step;
    }
    if (!is_linked) return false;
    for (const Use& use : candidate->uses) {
      Usage& usage = usages_.emplace(use.buffer, Usage{use.bytes}).first->second;
      if (usage.bytes != use.bytes) usage.bytes = 0;
      (use.is_write ? usage.is_written : usage.is_read) = true;
    }
    members_.push_back(*std::move(candidate));
    is_light_ = is_light;
    weights_ = weights;
    return true;
  }

  // Returns false if nothing may move past the step.
  bool Skip(size_t index) {
    Step& step = steps_[index];
    const CallStep* call = std::get_if<CallStep>(&step.work);
    const bool is_pack = std::holds_alternative<PackStep>(step.work);
    if (!is_pack && !std::holds_alternative<FusedStep>(step.work) && (!call || call->is_check))
      return false;
    const bool is_small = is_pack || (PureLoop(step) && PureLoop(step)->elements() < kLargeTensor);
    const auto conflicts = [&](const Candidate& m) { return Conflict(steps_[m.index], step); };
    const bool may_lead = is_small && !MustFollowSkipped(step) &&
                          std::none_of(members_.begin(), members_.end(), conflicts);
    (may_lead ? before_ : after_).push_back(index);
    return true;
  }

  void FindTemporaries(BufferTable& buffers, const std::unordered_map<int, int>& users,
                       SlicesStep& work) {
    std::map<int, int> uses_left;  // By temporary.
    for (const auto& [number, usage] : usages_) {
      const auto is_user = [&, number = number](const Candidate& member) {
        return Uses(member, number);
      };
      Buffer& buffer = buffers[number];
      if (buffer.kind != Buffer::kWorkspace || usage.bytes * slices_ != buffer.bytes() ||
          std::count_if(members_.begin(), members_.end(), is_user) != users.at(number))
        continue;
      buffer.kind = Buffer::kMoving;
      temporaries_.push_back(number);
      uses_left[number] = users.at(number);
    }
    // Memory is reused only from the next kernel on, since one that declines runs again with the
    // loops that follow it.
    std::vector<SlicesStep::Temporary> live, free;
    for (const Candidate& member : members_) {
      if (std::holds_alternative<CallStep>(member.work)) {
        const auto dead = std::stable_partition(
            live.begin(), live.end(), [&](auto& each) { return uses_left[each.buffer] > 0; });
        free.insert(free.end(), dead, live.end());
        live.erase(dead, live.end());
      }
      for (auto& [number, left] : uses_left) {
        if (!Uses(member, number) || left-- != users.at(number)) continue;
        const int64_t bytes = usages_.at(number).bytes;
        const auto old = std::find_if(free.rbegin(), free.rend(),
                                      [&](auto& each) { return each.bytes == bytes; });
        live.push_back({number, old != free.rend() ? old->offset : work.temporary_bytes, bytes});
        work.temporaries.push_back(live.back());
        if (old != free.rend()) {
          free.erase(std::next(old).base());
        } else {
          work.temporary_bytes += RoundUp(bytes, Backend::kAlignment);
        }
      }
    }
  }

  // A loop waits for memory and a kernel as a rule does not, so each kernel fetches for the members
  // up to the next one, which may be at work on the following slice. Neighbours even out their
  // shares.
  void FindUpcoming(SlicesStep& work) const {
    const size_t count = members_.size();
    std::vector<std::vector<Use>> fresh(count);  // By member: what it is the first to touch.
    std::vector<int> touched = temporaries_;
    for (size_t i = 0; i < count; ++i) {
      for (const Use& use : members_[i].uses) {
        if (!use.bytes || Has(touched, use.buffer)) continue;
        touched.push_back(use.buffer);
        fresh[i].push_back(use);
      }
    }
    const auto is_call = [&](size_t i) {
      return std::holds_alternative<CallStep>(work.members[i % count].work);
    };
    std::vector<Address>* before = nullptr;
    for (size_t i = 0; i < count; ++i) {
      if (!is_call(i)) continue;
      std::vector<Address>& own = work.members[i].upcoming;
      size_t next = i;
      do {
        for (const Use& use : fresh[++next % count]) {
          if (use.bytes > kMostUpcomingBytes || (is_call(next) && use.is_write)) continue;
          own.push_back({use.buffer, next < count ? 0 : use.bytes, use.bytes});
        }
      } while (!is_call(next));
      // The kernel before takes what is needed first, for as long as it has less to fetch.
      while (before && !own.empty() &&
             BytesOf(*before) + own[0].slice_bytes <
                 std::min(BytesOf(own), kMostUpcomingBytes + 1)) {
        before->push_back(own[0]);
        own.erase(own.begin());
      }
      before = &own;
    }
    for (SlicesStep::Member& member : work.members) {
      while (BytesOf(member.upcoming) > kMostUpcomingBytes) member.upcoming.pop_back();
    }
  }

  bool Uses(const Candidate& member, int buffer) const {
    return Has(steps_[member.index].reads, buffer) || Has(steps_[member.index].writes, buffer);
  }

  // Or each slice would pack the weights again.
  static void PackAhead(CallStep& call, BufferTable& buffers, Step& step, std::vector<Step>& done) {
    if (!call.kernel->packing) return;
    if (call.packed >= 0) {
      const auto pack = std::find_if(done.rbegin(), done.rend(), [&](const Step& earlier) {
        return Has(earlier.writes, call.packed);
      });
      std::get<PackStep>(pack->work).is_required = true;
      return;
    }
    const Address weights = call.inputs[call.kernel->packing->input];
    call.packed = buffers.Add({Buffer::kGiven, DType::kFloat32, {}});
    Step& pack = done.emplace_back(Step{PackStep{call.kernel, weights, call.packed, false, true}});
    pack.reads = {weights.buffer};
    pack.writes = {call.packed};
    pack.nodes = {call.node};
    step.reads.push_back(call.packed);
  }

  void FinishCall(CallStep& call, BufferTable& buffers, Step& step,
                  std::vector<FusedLoop>& afterwards) const {
    const std::shared_ptr<const kernels::Sliceable> s = call.kernel->sliceable;
    call.kernel = std::make_shared<const kernels::Step>(s->prepare(s->count / slices_));
    const auto pin = [&](Address& address) {
      if (Has(temporaries_, address.buffer)) address.slice_bytes = 0;
    };
    std::for_each(call.inputs.begin(), call.inputs.end(), pin);
    std::for_each(call.terms.begin(), call.terms.end(), pin);
    pin(call.output);
    if (!s->sums) return;
    const int64_t size = ElementCount(call.kernel->shape), bytes = sizeof(float);
    const int parts = buffers.Add({Buffer::kWorkspace, DType::kFloat32, {slices_, size}});
    step.writes.push_back(parts);
    const FusedLoop::Access sum{call.output.buffer, DType::kFloat32, call.output.bytes / bytes};
    afterwards.push_back(
        ReduceOverBlocks({FusedLoop::Reduction::kSum, sum, size, 1}, parts, slices_));
    call.output = {parts, 0, size * bytes};
  }

  void FinishLoop(FusedLoop& loop, const std::vector<int>& cached, BufferTable& buffers, Step& step,
                  std::vector<FusedLoop>& afterwards) const {
    CutIntoBlocks(loop, 1, buffers, 0, step.writes, afterwards);
    ForEachAccess(loop, [&](FusedLoop::Access& access) {
      if (Has(temporaries_, access.buffer)) access.block_step = 0;
      access.is_cached = Has(cached, access.buffer);
    });
    loop = WithHeight(std::move(loop), 1);
  }

  std::vector<Step>& steps_;
  const int64_t slices_;
  std::vector<Candidate> members_;
  std::vector<size_t> before_, after_;  // The steps in between.
  size_t end_ = 0;                      // Past the last member.
  std::map<int, Usage> usages_;         // By buffer.
  std::vector<int> temporaries_;
  bool is_light_ = true;
  int64_t weights_ = 0;
};

// The slices that suit the first kernel from this step on, or 0.
int64_t SlicesFrom(const std::vector<Step>& steps, size_t first, int threads) {
  for (size_t i = first; i < steps.size() && i <= first + kMostLeading; ++i) {
    if (SliceableOf(steps[i])) return ChooseSlices(steps[i], threads);
  }
  return 0;
}

// By buffer, how many steps use it.
std::unordered_map<int, int> CountUsers(const std::vector<Step>& steps) {
  std::unordered_map<int, int> users;
  for (const Step& step : steps) {
    std::vector<int> used = step.reads;
    used.insert(used.end(), step.writes.begin(), step.writes.end());
    std::sort(used.begin(), used.end());
    std::for_each(used.begin(), std::unique(used.begin(), used.end()), [&](int b) { ++users[b]; });
  }
  return users;
}

}  // namespace

void JoinInSlices(std::vector<Step>& steps, BufferTable& buffers, int threads) {
  size_t next = 0;
  while (next < steps.size() && !SlicesFrom(steps, next, threads)) ++next;
  if (next == steps.size()) return;
  const std::unordered_map<int, int> users = CountUsers(steps);
  std::vector<Step> done;
  for (next = 0; next < steps.size();) {
    if (const int64_t slices = SlicesFrom(steps, next, threads)) {
      if (Chain chain(steps, next, slices); chain.IsWorthwhile(threads)) {
        next = chain.Finish(buffers, users, done);
        continue;
      }
    }
    done.push_back(std::move(steps[next++]));
  }
  steps = std::move(done);
}

}  // namespace tenon::plan
