#include "plugin/compute/runtime.h"

#include <atomic>
#include <thread>
#include <vector>

namespace tenon {
namespace {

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

  void Work(size_t worker) {
    for (size_t i = 0; i < shares_.size(); ++i) {
      Share& share = shares_[(worker + i) % shares_.size()];
      for (int64_t task; (task = share.next.fetch_add(1, std::memory_order_relaxed)) < share.end;) {
        body_(task);
        unfinished_.fetch_sub(1, std::memory_order_release);
      }
    }
  }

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
  // Dangles once Wait has returned, but a worker that starts then finds no task to call it for.
  const std::function<void(int64_t)>& body_;
};

}  // namespace

void Runtime::Distribute(int64_t tasks, const std::function<void(int64_t)>& body) const {
  const int workers = static_cast<int>(std::min<int64_t>(tasks, threads_));
  const auto job = std::make_shared<Job>(tasks, workers, body);
  for (int worker = 1; worker < workers; ++worker) {
    host_->Schedule([job, worker] { job->Work(worker); });
  }
  job->Work(0);
  job->Wait();
}

}  // namespace tenon
