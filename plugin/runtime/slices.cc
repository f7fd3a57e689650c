// How Execution runs steps on slices of the batch; see plan/slices.h.

#include <algorithm>
#include <atomic>

#include "plugin/runtime/execution.h"

namespace tenon {

// Takes each slice through the members [first, end). Without `temporaries`, which has room for all
// slices, each thread has room for one. Returns false if a kernel declines or memory runs out.
bool Execution::RunSlices(const plan::SlicesStep& step, size_t first, size_t end, char* temporaries,
                          const Context& context) {
  std::atomic<bool> succeeded{true};
  const int64_t tasks = std::min(step.slices, context.workers.most_tasks());
  const int64_t own_bytes = temporaries ? 0 : step.temporary_bytes;
  context.workers.ParallelFor(tasks, [&](int64_t task) {
    const Scratch memory =
        backend_.Allocate((own_bytes + addresses_.size() * sizeof(void*)) / sizeof(float));
    if (!memory) return void(succeeded = false);
    char* const bytes = reinterpret_cast<char*>(memory.get());
    Lookahead lookahead;
    Context own{context.workers.SerialWith(lookahead), reinterpret_cast<void**>(bytes + own_bytes),
                false};
    for (const int buffer : step.buffers) own.addresses[buffer] = context.addresses[buffer];
    for (own.slice = step.slices * task / tasks;
         own.slice < step.slices * (task + 1) / tasks && succeeded; ++own.slice) {
      for (const auto& [buffer, offset, size] : step.temporaries) {
        own.addresses[buffer] =
            temporaries ? temporaries + offset * step.slices + own.slice * size : bytes + offset;
      }
      for (size_t i = first; i < end && succeeded; ++i) {
        lookahead.Clear();
        for (const plan::Address& part : step.members[i].upcoming)
          lookahead.Add(own.At(part), part.slice_bytes);
        if (const auto* loop = std::get_if<FusedLoop>(&step.members[i].work)) {
          loop->Run(own.workers, own.addresses, own.slice);
        } else if (!Call(std::get<plan::CallStep>(step.members[i].work), own, false)) {
          succeeded = false;
        }
      }
    }
  });
  for (size_t i = first; i < end && succeeded; ++i) {
    for (const FusedLoop& loop : step.members[i].afterwards)
      loop.Run(context.workers, context.addresses);
  }
  return succeeded;
}

bool Execution::Do(const plan::SlicesStep& step, const Context& context) {
  const bool is_watched = backend_.is_watched();
  if (!is_watched && RunSlices(step, 0, step.members.size(), nullptr, context)) return true;
  if (backend_.failed()) return false;

  const Scratch memory = backend_.Allocate(step.slices * step.temporary_bytes / sizeof(float) + 1);
  if (!memory) return false;
  char* const temporaries = reinterpret_cast<char*>(memory.get());
  for (const plan::SlicesStep::Temporary& temporary : step.temporaries)
    context.addresses[temporary.buffer] = temporaries + temporary.offset * step.slices;
  // A trace times each member by itself, with the same arithmetic.
  return RunGroups(step.whole, context, [&](size_t first, size_t end) {
    if (RunSlices(step, first, end, temporaries, context)) return true;
    return !backend_.failed() &&
           std::all_of(step.whole.steps.begin() + first, step.whole.steps.begin() + end,
                       [&](const plan::Step& member) { return RunStep(member, context); });
  });
}

}  // namespace tenon
