// The threads and scratch memory that arithmetic may use during one op.

#ifndef TENON_PLUGIN_COMPUTE_RUNTIME_H_
#define TENON_PLUGIN_COMPUTE_RUNTIME_H_

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>

namespace tenon {

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t RoundUp(int64_t a, int64_t b) { return CeilDiv(a, b) * b; }

struct ScratchDeleter {
  void operator()(float* data) const { free(owner, data); }

  void (*free)(void* owner, float* data) = nullptr;
  void* owner = nullptr;
};

// Floats aligned to 64 bytes, or null.
using Scratch = std::unique_ptr<float[], ScratchDeleter>;
inline Scratch NoScratch() { return nullptr; }

// What the program around the arithmetic provides. Thread-safe.
class Host {
 public:
  virtual ~Host() = default;
  // Runs `work` on another thread, sooner or later.
  virtual void Schedule(std::function<void()> work) = 0;
  // The same, but only on a thread that is awake and has nothing else to do. Returns false if the
  // host has none of that kind.
  virtual bool ScheduleIfIdle(const std::function<void()>& work) { return false; }
  // On failure, returns null and fails the op; the caller then only has to return.
  virtual Scratch Allocate(int64_t floats) = 0;
};

class Runtime {
 public:
  // Work that costs less than `least_shared`, as TasksFor counts, stays on the calling thread.
  Runtime(Host& host, int threads, int64_t least_shared = 0)
      : host_(&host), threads_(threads), least_shared_(least_shared) {}

  int threads() const { return threads_; }
  Scratch Allocate(int64_t floats) const { return host_->Allocate(floats); }

  // For work inside a task of ParallelFor.
  Runtime Serial() const { return {*host_, 1}; }

  // Calls `body(task)` for each of [0, tasks) and returns when all are done. The calling thread
  // takes part, so this finishes even if every other thread is busy.
  template <typename Body>
  void ParallelFor(int64_t tasks, const Body& body) const {
    if (tasks <= 1 || threads_ == 1) {
      for (int64_t task = 0; task < tasks; ++task) body(task);
    } else {
      Distribute(tasks, std::cref(body));
    }
  }

  // Calls `body(begin, end)` on ranges that cover [0, count). `cost` is the number of floats that
  // one item reads and writes; little work stays on one thread.
  template <typename Body>
  void ParallelRanges(int64_t count, int64_t cost, const Body& body) const {
    if (count == 0) return;
    const int64_t tasks = std::min(count, TasksFor(count * cost));
    ParallelFor(tasks, [&](int64_t t) { body(count * t / tasks, count * (t + 1) / tasks); });
  }

  // How many tasks are worth making of work that reads and writes this many floats.
  int64_t TasksFor(int64_t cost) const {
    return cost < least_shared_ ? 1 : std::clamp<int64_t>(cost / kFloatsPerTask, 1, most_tasks());
  }

  // Enough tasks that a thread which starts late or runs slowly holds the rest up little.
  int64_t most_tasks() const { return threads_ == 1 ? 1 : 8 * threads_; }

 private:
  // About 10 µs of memory traffic, which is what handing work to another thread costs.
  static constexpr int64_t kFloatsPerTask = 32 << 10;

  void Distribute(int64_t tasks, const std::function<void(int64_t)>& body) const;

  Host* host_;
  int threads_;
  int64_t least_shared_;
};

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_RUNTIME_H_
