// Large blocks, cut from mapped regions and joined again when freed.
//
// malloc returns large blocks to the kernel at once, so every step of a model would fault its
// tensors in again. An arena keeps an empty region only after seeing that it had to map again
// what it had just unmapped, and gives back any memory that has then lain free for a while.

#ifndef TENON_PLUGIN_DEVICE_ARENA_H_
#define TENON_PLUGIN_DEVICE_ARENA_H_

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <map>
#include <mutex>
#include <set>
#include <thread>
#include <utility>

namespace tenon {

class Arena {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr size_t kAlignment = 256;

  explicit Arena(Clock::duration idle_time = std::chrono::seconds(1)) : idle_time_(idle_time) {}
  ~Arena();

  // Returns null if the machine cannot give `bytes`. Thread-safe, as is Free.
  char* Allocate(size_t bytes);
  void Free(char* block);

  size_t mapped_bytes();

  // Call these around fork(), whose child has none of the parent's other threads.
  void BeforeFork() { mutex_.lock(); }
  void AfterFork(bool in_child);

 private:
  struct Block {
    size_t size;
    char* region;
    size_t region_size;
    bool free = false;
    bool resident = false;  // Of a free block: whether it may hold pages.
    Clock::time_point freed_at = {};
  };
  using Blocks = std::map<char*, Block>;

  Blocks::iterator MapRegion(size_t bytes);
  void UnmapRegion(Blocks::iterator block);
  void JoinWithNext(Blocks::iterator block);
  // Gives back what was freed before `time`, and returns whether any free block is still resident.
  bool Release(Clock::time_point time);
  void Reap();

  const Clock::duration idle_time_;
  std::mutex mutex_;
  Blocks blocks_;
  std::set<std::pair<size_t, char*>> free_;  // By size, for the best fit.
  size_t mapped_ = 0;
  size_t worth_keeping_ = 0;  // Empty regions stay while mapped_ is within this.
  Clock::time_point unmapped_at_ = Clock::time_point::min();

  std::thread reaper_;
  std::condition_variable wake_reaper_;
  bool reaping_ = false;
  bool stopping_ = false;
};

}  // namespace tenon

#endif  // TENON_PLUGIN_DEVICE_ARENA_H_
