#include "plugin/runtime/thread_team.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace tenon {
namespace {

using Clock = std::chrono::steady_clock;

// How long a member watches for work before it sleeps.
constexpr std::chrono::microseconds kWatch{1000};
// How often a waiting thread looks before it offers its core to another, which may be the very one
// that it is waiting for.
constexpr int kLooksBeforeYield = 64;
constexpr size_t kStackBytes = 2 << 20;

// TensorFlow flushes subnormal numbers to zero on the threads that run its kernels.
#if defined(__x86_64__)
uint64_t FloatingPointMode() { return _mm_getcsr() & ~0x3fu; }  // Without the flags.
void SetFloatingPointMode(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
void Pause() { _mm_pause(); }
#else
uint64_t FloatingPointMode() { return __builtin_arm_rsr64("fpcr"); }
void SetFloatingPointMode(uint64_t mode) { __builtin_arm_wsr64("fpcr", mode); }
void Pause() { __builtin_arm_yield(); }
#endif

template <typename Done>
bool LookAWhile(const Done& done) {
  for (int i = 0; i < kLooksBeforeYield; ++i, Pause()) {
    if (done()) return true;
  }
  std::this_thread::yield();
  return false;
}

void Futex(std::atomic<uint32_t>& word, int operation, uint32_t value) {
  syscall(SYS_futex, &word, operation, value, nullptr, nullptr, 0);
}

}  // namespace

ThreadTeam& ThreadTeam::OfProcess() {
  // It is never destroyed, since steps may run while the process exits. A forked child has none of
  // its threads, and starts a team of its own.
  static ThreadTeam* team = [] {
    pthread_atfork(nullptr, nullptr, [] { team = new ThreadTeam; });
    return new ThreadTeam;
  }();
  return *team;
}

void ThreadTeam::Grow(int members) {
  std::lock_guard lock(growing_);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  using Start = std::pair<ThreadTeam*, int>;
  const auto serve = [](void* argument) -> void* {
    const Start start = *std::unique_ptr<Start>(static_cast<Start*>(argument));
    pthread_setname_np(pthread_self(), "tenon_team");
    start.first->Serve(start.second);
    return nullptr;
  };
  // If the system refuses a thread, the others take its share.
  for (pthread_t thread; members_ < members; ++members_) {
    auto start = std::make_unique<Start>(this, members_ + 1);
    if (pthread_create(&thread, &attributes, serve, start.get()) == 0) start.release();
  }
  pthread_attr_destroy(&attributes);
}

int ThreadTeam::ClaimJob() {
  for (uint32_t claimed = claimed_.load(); ~claimed;) {
    const int job = __builtin_ctz(~claimed);
    if (claimed_.compare_exchange_weak(claimed, claimed | 1u << job)) return job;
  }
  return -1;
}

void ThreadTeam::Run(int64_t tasks, int threads, const TaskBody& body) {
  threads = std::min(threads, kMostThreads);
  if (members_.load(std::memory_order_relaxed) < threads - 1) Grow(threads - 1);
  const int number = ClaimJob();
  if (number < 0) {
    for (int64_t task = 0; task < tasks; ++task) body(task);
    return;
  }
  Job& job = jobs_[number];
  job.body = &body;
  job.width = static_cast<int>(std::min<int64_t>(tasks, threads));
  job.floating_point_mode = FloatingPointMode();
  if (job.share_capacity < job.width) {
    job.shares = std::make_unique<Share[]>(threads);
    job.share_capacity = threads;
  }
  for (int i = 0; i < job.width; ++i) {
    job.shares[i].next.store(tasks * i / job.width, std::memory_order_relaxed);
    job.shares[i].end = tasks * (i + 1) / job.width;
  }
  open_ += uint64_t{1} << kMostJobs | uint64_t{1} << number;
  // One call wakes as many as are missing.
  const int sleepers = sleepers_,
            others = __builtin_popcount(claimed_.load(std::memory_order_relaxed)) - 1;
  if (const int missing = job.width - 1 - (others ? 0 : members_ - sleepers);
      sleepers && missing > 0) {
    ++alarm_;
    Futex(alarm_, FUTEX_WAKE_PRIVATE, missing);
  }
  Work(number, 0);
  // Only tasks that are running are left, so the wait is shorter than a sleep and a wake-up.
  while (!LookAWhile([&] { return job.members == 0; })) {
  }
  claimed_ &= ~(1u << number);
}

// The first thread to find every share empty closes the job, which spares the rest from looking.
void ThreadTeam::Work(int number, int first_share) {
  Job& job = jobs_[number];
  const uint64_t bit = uint64_t{1} << number;
  for (int i = 0; i < job.width; ++i) {
    if (!(open_ & bit)) return;
    Share& share = job.shares[(first_share + i) % job.width];
    while (share.next.load(std::memory_order_relaxed) < share.end) {
      const int64_t task = share.next.fetch_add(1, std::memory_order_relaxed);
      if (task < share.end) (*job.body)(task);
    }
  }
  open_ &= ~bit;
}

// Returns whether the job had room for another member.
bool ThreadTeam::Help(int number, int member) {
  Job& job = jobs_[number];
  const int rank = ++job.members;
  // From here on the job cannot end, but it may have ended, or become another, just before.
  const bool helps = open_ & 1u << number && rank < job.width;
  if (helps) {
    if (FloatingPointMode() != job.floating_point_mode)
      SetFloatingPointMode(job.floating_point_mode);
    Work(number, member < job.width ? member : rank);
  }
  --job.members;
  return helps;
}

void ThreadTeam::Serve(int member) {
  for (;;) {
    uint32_t rests = rests_.load(std::memory_order_relaxed);
    uint32_t full = 0;  // Jobs that had no room, unless another has been opened since.
    uint64_t opened = 0;
    const auto find_jobs = [&] {
      const uint64_t open = open_;
      if (std::exchange(opened, open >> kMostJobs) != open >> kMostJobs) full = 0;
      return static_cast<uint32_t>(open) & ~full;
    };
    for (auto deadline = Clock::now() + kWatch;
         rests == rests_.load(std::memory_order_relaxed) && Clock::now() < deadline;) {
      uint32_t jobs = 0;
      if (!LookAWhile([&] { return jobs = find_jobs(); })) continue;
      // Members spread over the jobs of several callers.
      for (int skip = member % __builtin_popcount(jobs); skip > 0; --skip) jobs &= jobs - 1;
      const int job = __builtin_ctz(jobs);
      if (Help(job, member)) {
        rests = rests_.load(std::memory_order_relaxed);
        deadline = Clock::now() + kWatch;
      } else {
        full |= 1u << job;
      }
    }
    const uint32_t alarm = alarm_;
    ++sleepers_;
    if (!find_jobs()) Futex(alarm_, FUTEX_WAIT_PRIVATE, alarm);
    --sleepers_;
  }
}

}  // namespace tenon
