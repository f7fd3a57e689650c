#include "plugin/plan/memory.h"

#include <algorithm>
#include <unordered_map>

namespace tenon::plan {
namespace {

int64_t Padded(int64_t bytes) { return RoundUp(std::max<int64_t>(bytes, 1), Backend::kAlignment); }

bool MayShare(const Step& step, int written, int read) {
  return std::count(step.may_share.begin(), step.may_share.end(), std::pair(written, read));
}

class Placer {
 public:
  Placer(Block& block, int scope, std::vector<Buffer>& buffers)
      : block_(block), scope_(scope), buffers_(buffers) {
    for (size_t i = 0; i < block.steps.size(); ++i) {
      for (const auto* used : {&block.steps[i].reads, &block.steps[i].writes}) {
        for (const int buffer : *used) lives_[buffer].last = static_cast<int>(i);
      }
    }
  }

  // Until after the last step.
  void Keep(int buffer) { lives_[buffer].last = static_cast<int>(block_.steps.size()); }
  int LastUse(int buffer) { return lives_[buffer].last; }

  void Reserve(int buffer) {
    buffers_[buffer].index = offsets_.Allocate(buffers_[buffer].bytes());
    block_.placed.push_back(buffer);
  }

  void Place() {
    for (int i = 0; i < static_cast<int>(block_.steps.size()); ++i) {
      Step& step = block_.steps[i];
      for (const int buffer : step.writes) {
        if (buffers_[buffer].scope == scope_ && !std::exchange(lives_[buffer].has_begun, true))
          Begin(step, i, buffer);
      }
      if (HostStep* host = std::get_if<HostStep>(&step.work)) MarkLastUses(*host, i);
      if (FusedStep* fused = std::get_if<FusedStep>(&step.work))
        AllowUpdatesInPlace(step, *fused, i);
      for (const auto* used : {&step.reads, &step.writes}) {
        for (const int buffer : *used) {
          if (Ends(buffer, i) && !std::exchange(lives_[buffer].has_ended, true)) End(step, buffer);
        }
      }
    }
    block_.workspace_bytes = offsets_.size();
  }

 private:
  struct Life {
    int last = -1;
    bool has_begun = false, has_ended = false;
    bool has_heir = false;  // Whether another buffer has taken its memory over.
  };

  bool Ends(int buffer, int step) {
    return buffers_[buffer].scope == scope_ && lives_[buffer].last == step;
  }

  static bool IsTensor(const Buffer& buffer) {
    return buffer.kind != Buffer::kWorkspace && buffer.kind != Buffer::kMoving &&
           buffer.kind != Buffer::kConstant;
  }

  void Begin(Step& step, int i, int number) {
    Buffer& buffer = buffers_[number];
    std::vector<int> reusable;
    for (const auto& [written, read] : step.may_share) {
      const Buffer& old = buffers_[read];
      if (written != number || !Ends(read, i) || lives_[read].has_heir ||
          old.bytes() != buffer.bytes())
        continue;
      if (buffer.kind == Buffer::kWorkspace && old.kind == Buffer::kWorkspace &&
          lives_[read].has_begun) {
        lives_[read].has_heir = true;
        buffer.index = old.index;
        return block_.placed.push_back(number);
      }
      if (IsTensor(old) && old.kind != Buffer::kSnapshot) reusable.push_back(read);
    }
    if (buffer.kind == Buffer::kWorkspace) Reserve(number);
    if (buffer.kind == Buffer::kNewTensor)
      step.allocations.push_back({number, std::move(reusable)});
  }

  void End(Step& step, int number) {
    const Buffer& buffer = buffers_[number];
    if (buffer.kind == Buffer::kWorkspace && !lives_[number].has_heir)
      offsets_.Free(buffer.index, buffer.bytes());
    if (IsTensor(buffer)) step.releases.push_back(number);
  }

  void MarkLastUses(HostStep& host, int i) {
    std::set<int> seen;
    for (auto input = host.inputs.rbegin(); input != host.inputs.rend(); ++input)
      input->is_last = Ends(input->buffer, i) && seen.insert(input->buffer).second;
  }

  void AllowUpdatesInPlace(const Step& step, FusedStep& fused, int i) {
    for (Update& update : fused.updates) {
      update.is_read_later = !Ends(update.next, i);
      update.may_overwrite = update.current < 0 || MayShare(step, update.next, update.current);
      for (const auto& [written, read] : step.may_share) {
        if (written == update.next && Ends(read, i) && IsTensor(buffers_[read]))
          update.earlier_values.push_back(read);
      }
    }
  }

  Block& block_;
  const int scope_;
  std::vector<Buffer>& buffers_;
  std::unordered_map<int, Life> lives_;
  OffsetAllocator offsets_;
};

}  // namespace

void OffsetAllocator::AddGap(int64_t offset, int64_t bytes) {
  gaps_[offset] = bytes;
  by_size_.emplace(bytes, offset);
}

void OffsetAllocator::RemoveGap(std::map<int64_t, int64_t>::iterator gap) {
  by_size_.erase({gap->second, gap->first});
  gaps_.erase(gap);
}

bool OffsetAllocator::TakeIfFree(int64_t offset, int64_t bytes) {
  auto gap = gaps_.upper_bound(offset);
  if (gap == gaps_.begin()) return false;
  --gap;
  const int64_t begin = gap->first, end = begin + gap->second;
  if (end < offset + bytes) return false;
  RemoveGap(gap);
  if (begin < offset) AddGap(begin, offset - begin);
  if (offset + bytes < end) AddGap(offset + bytes, end - offset - bytes);
  return true;
}

int64_t OffsetAllocator::Allocate(int64_t bytes) {
  bytes = Padded(bytes);
  for (auto places = freed_.find(bytes); places != freed_.end() && !places->second.empty();) {
    const int64_t offset = places->second.back();
    places->second.pop_back();
    if (TakeIfFree(offset, bytes)) return offset;
  }
  if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
    const auto [room, offset] = *fit;
    RemoveGap(gaps_.find(offset));
    if (room > bytes) AddGap(offset + bytes, room - bytes);
    return offset;
  }
  int64_t offset = size_;
  if (!gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_) {
    offset = gaps_.rbegin()->first;
    RemoveGap(std::prev(gaps_.end()));
  }
  size_ = offset + bytes;
  return offset;
}

void OffsetAllocator::Free(int64_t offset, int64_t bytes) {
  int64_t end = offset + Padded(bytes);
  if (bytes >= kSharedOut) freed_[Padded(bytes)].push_back(offset);
  if (const auto next = gaps_.find(end); next != gaps_.end()) {
    end += next->second;
    RemoveGap(next);
  }
  if (auto before = gaps_.lower_bound(offset);
      before != gaps_.begin() && (--before)->first + before->second == offset) {
    offset = before->first;
    RemoveGap(before);
  }
  AddGap(offset, end - offset);
}

void PlaceBuffers(Plan& plan) {
  Placer placer(plan.block, 0, plan.buffers);
  for (const auto& [slot, use] : plan.exports) {
    if (use) placer.Keep(use->buffer);
  }
  placer.Place();
}

void PlaceLoopBody(LoopStep::Body& body, int scope, std::vector<Buffer>& buffers) {
  Placer placer(body.block, scope, buffers);
  const std::vector<Step>& steps = body.block.steps;
  for (LoopStep::Variable& variable : body.variables) {
    const auto writer = std::find_if(steps.begin(), steps.end(), [&](const Step& step) {
      return std::count(step.writes.begin(), step.writes.end(), variable.out);
    });
    const int written = static_cast<int>(writer - steps.begin()),
              last_read = placer.LastUse(variable.in);
    if (last_read < written ||
        (last_read == written && MayShare(*writer, variable.out, variable.in)))
      continue;
    variable.spare = static_cast<int>(buffers.size());
    buffers.push_back({Buffer::kWorkspace, DType::kUint8, {variable.bytes}, 0, scope});
    placer.Reserve(variable.spare);
  }
  placer.Place();
}

}  // namespace tenon::plan
