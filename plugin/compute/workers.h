// The threads and scratch memory that arithmetic may use during one step.

#ifndef TENON_PLUGIN_COMPUTE_WORKERS_H_
#define TENON_PLUGIN_COMPUTE_WORKERS_H_

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>

#include "plugin/compute/lookahead.h"

namespace tenon {

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t RoundUp(int64_t a, int64_t b) { return CeilDiv(a, b) * b; }

// The floats of an odd number of cache lines, so that such pieces spread over all sets of a cache.
constexpr int64_t OddLines(int64_t floats) { return RoundUp(floats, 16) | 16; }

struct ScratchDeleter {
  void operator()(float* data) const { free(owner, data); }

  void (*free)(void* owner, float* data) = nullptr;
  void* owner = nullptr;
};

// Floats aligned to 64 bytes, or null. The thread that allocated them frees them.
using Scratch = std::unique_ptr<float[], ScratchDeleter>;
inline Scratch NoScratch() { return nullptr; }

using TaskBody = std::function<void(int64_t task)>;

// What the program around the arithmetic provides. Thread-safe.
class Machine {
 public:
  virtual ~Machine() = default;
  // Runs the tasks [0, tasks) on at most `threads` threads, the caller among them, and waits.
  virtual void Distribute(int64_t tasks, int threads, const TaskBody& body) = 0;
  // On failure, returns null and fails the op; the caller then only has to return.
  virtual Scratch Allocate(int64_t floats) = 0;
};

class Workers {
 public:
  Workers(Machine& machine, int threads) : machine_(&machine), threads_(threads) {}

  int threads() const { return threads_; }
  Scratch Allocate(int64_t floats) const { return machine_->Allocate(floats); }

  // For work inside a task of ParallelFor.
  Workers Serial() const {
    Workers serial = *this;
    serial.threads_ = 1;
    return serial;
  }

  // Whether every float that the step multiplies is a bfloat16, so that a GEMM loses nothing by
  // using the CPU's instructions for that type.
  bool has_bfloat16_operands() const { return has_bfloat16_operands_; }
  Workers WithBFloat16Operands(bool has) const {
    Workers workers = *this;
    workers.has_bfloat16_operands_ = has;
    return workers;
  }

  // Null, or what this thread will read or write after the step, for a GEMM to fetch meanwhile.
  Lookahead* lookahead() const { return lookahead_; }
  Workers SerialWith(Lookahead& lookahead) const {
    Workers serial = Serial();
    serial.lookahead_ = &lookahead;
    return serial;
  }

  // Calls `body(task)` for each of [0, tasks) and returns when all are done. The calling thread
  // takes part, so this finishes even if every other thread is busy.
  template <typename Body>
  void ParallelFor(int64_t tasks, const Body& body) const {
    if (tasks <= 1 || threads_ == 1) {
      for (int64_t task = 0; task < tasks; ++task) body(task);
    } else {
      machine_->Distribute(tasks, threads_, std::cref(body));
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
    return std::clamp<int64_t>(cost / kFloatsPerTask, 1, most_tasks());
  }

  // Enough tasks that a thread which starts late or runs slowly holds the rest up little.
  int64_t most_tasks() const { return threads_ == 1 ? 1 : 8 * threads_; }

  // A few microseconds of memory traffic, which is what handing work to another core costs.
  static constexpr int64_t kFloatsPerTask = 32 << 10;

 private:
  Machine* machine_;
  int threads_;
  bool has_bfloat16_operands_ = false;
  Lookahead* lookahead_ = nullptr;
};

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_WORKERS_H_
