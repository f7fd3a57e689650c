// The threads that share out a step's tasks. There is one team for the process.
//
// A member watches for work for a moment after its last task, since waking a sleeping thread takes
// as long as a small step does, and then sleeps. Several callers may use the team at once, which
// Highway's pool does not allow; each works on its own tasks too, and so never waits for a member
// that has not started.

#ifndef TENON_PLUGIN_RUNTIME_THREAD_TEAM_H_
#define TENON_PLUGIN_RUNTIME_THREAD_TEAM_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>

#include "plugin/compute/workers.h"

namespace tenon {

class ThreadTeam {
 public:
  static ThreadTeam& OfProcess();

  // As Machine::Distribute. Members are started when they are first needed. Tasks run with the
  // caller's floating-point mode.
  void Run(int64_t tasks, int threads, const TaskBody& body);

  // Sends members to sleep now, to leave their cores to another pool of threads.
  void Rest() { rests_.fetch_add(1, std::memory_order_relaxed); }

  static constexpr int kMostThreads = 512;

 private:
  // Each thread starts on its own share of the tasks, so that from one step to the next a core
  // meets the data that it has just written, and then helps with the others' shares.
  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };

  struct alignas(64) Job {
    std::atomic<int> members{0};  // That may be looking at the rest.
    alignas(64) const TaskBody* body;
    int width;
    uint64_t floating_point_mode;
    std::unique_ptr<Share[]> shares;
    int share_capacity = 0;
  };

  static constexpr int kMostJobs = 32;

  ThreadTeam() = default;
  void Grow(int members);
  int ClaimJob();
  void Serve(int member);
  bool Help(int job, int member);
  void Work(int job, int first_share);

  Job jobs_[kMostJobs];
  // A bit for each job, and above them a count of the jobs so far. Members only read it while they
  // wait, so it stays in their caches.
  alignas(64) std::atomic<uint64_t> open_{0};
  std::atomic<uint32_t> rests_{0};
  alignas(64) std::atomic<uint32_t> claimed_{0};
  std::atomic<int> sleepers_{0}, members_{0};
  std::atomic<uint32_t> alarm_{0};  // What sleepers wait on.
  std::mutex growing_;
};

}  // namespace tenon

#endif  // TENON_PLUGIN_RUNTIME_THREAD_TEAM_H_
