#include "plugin/compute/runtime.h"

#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>
#include <vector>

namespace tenon {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::microseconds kPatience{300};

// Returns whether `done` came true within `limit`. It yields, because a thread that has just been
// woken often shares a core with the one that it is waiting for.
template <typename Done>
bool Spin(Clock::duration limit, const Done& done) {
  for (const auto end = Clock::now() + limit; !done(); std::this_thread::yield()) {
    if (Clock::now() > end) return false;
  }
  return true;
}

// Each worker starts on its own share of the tasks, so that from one op to the next a core meets
// the data it has just written, and then helps with the others' shares.
class Job {
 public:
  Job(int64_t tasks, int workers, const std::function<void(int64_t)>& body)
      : shares_(workers), unfinished_(tasks), body_(body) {
    for (int i = 0; i < workers; ++i) {
      shares_[i].next = tasks * i / workers;
      shares_[i].end = tasks * (i + 1) / workers;
    }
  }

  // Calls `after_task` after each task.
  template <typename AfterTask>
  void Work(size_t worker, const AfterTask& after_task) {
    for (size_t i = 0; i < shares_.size(); ++i) {
      Share& share = shares_[(worker + i) % shares_.size()];
      for (int64_t task; (task = share.next.fetch_add(1, std::memory_order_relaxed)) < share.end;) {
        body_(task);
        unfinished_.fetch_sub(1, std::memory_order_release);
        after_task();
      }
    }
  }

  void Help(size_t worker) {
    ++helpers_;
    Work(worker, [] {});
  }
  int helpers() const { return helpers_; }

  // Only tasks that are running are left, so the wait is shorter than a sleep and a wake-up.
  void Wait() const {
    while (unfinished_.load(std::memory_order_acquire) > 0) std::this_thread::yield();
  }

 private:
  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };

  std::vector<Share> shares_;
  std::atomic<int64_t> unfinished_;
  std::atomic<int> helpers_{0};
  // Dangles once Wait has returned, but a worker that starts then finds no task to call it for.
  const std::function<void(int64_t)>& body_;
};

// Waking a sleeping thread takes as long as a small op does, so a worker that has finished stays
// here for a moment, in case the next op follows at once.
class Lobby {
 public:
  // Gives the job to a waiting worker, if there is one.
  bool Offer(const std::shared_ptr<Job>& job, int worker) {
    std::unique_lock lock(mutex_, std::defer_lock);
    Lock(lock);
    if (waiting_ <= offers_.size()) return false;
    offers_.emplace_back(job, worker);
    has_offers_ = true;
    return true;
  }

  // Works on what is offered, until nothing has been for a while.
  void Wait() {
    std::unique_lock lock(mutex_);
    for (++waiting_; Watch(lock); ++waiting_) {
      const auto [job, worker] = std::move(offers_.back());
      offers_.pop_back();
      has_offers_ = !offers_.empty();
      --waiting_;
      lock.unlock();
      job->Help(worker);
      Lock(lock);
    }
    --waiting_;
  }

 private:
  static constexpr std::chrono::microseconds kStay{200};

  // The lock is held for nanoseconds, and sleeping on it would cost the wake-up that this avoids.
  static void Lock(std::unique_lock<std::mutex>& lock) {
    if (!Spin(kStay, [&] { return lock.try_lock(); })) lock.lock();
  }

  // Returns whether there is an offer, with the lock held as it was on entry.
  bool Watch(std::unique_lock<std::mutex>& lock) {
    for (bool hopeful = true; hopeful && offers_.empty();) {
      lock.unlock();
      hopeful = Spin(kStay, [this] { return has_offers_.load(); });
      Lock(lock);
    }
    return !offers_.empty();
  }

  std::mutex mutex_;
  std::vector<std::pair<std::shared_ptr<Job>, int>> offers_;
  std::atomic<bool> has_offers_{false};
  size_t waiting_ = 0;
};

}  // namespace

void Runtime::Distribute(int64_t tasks, const std::function<void(int64_t)>& body) const {
  static Lobby& lobby = *new Lobby;
  const int workers = static_cast<int>(std::min<int64_t>(tasks, threads_));
  const auto job = std::make_shared<Job>(tasks, workers, body);
  const auto call_workers = [&](int first) {
    for (int worker = first; worker < workers; ++worker) {
      if (lobby.Offer(job, worker)) continue;
      host_->Schedule([job, worker] {
        job->Help(worker);
        lobby.Wait();
      });
    }
  };
  // Idle threads come first. Others are woken only once the work has proved long enough to repay
  // taking a core from whatever else is running.
  bool waiting = true;
  for (int worker = 1; waiting && worker < workers; ++worker)
    waiting = host_->ScheduleIfIdle([job, worker] { job->Help(worker); });
  if (!waiting) call_workers(1);
  const Clock::time_point deadline = Clock::now() + kPatience;
  job->Work(0, [&] {
    if (!waiting || Clock::now() < deadline) return;
    waiting = false;
    call_workers(1 + job->helpers());
  });
  job->Wait();
}

}  // namespace tenon
