// The kernels that ran during one profile, in the order in which they ended. Thread-safe.

#ifndef TENON_PLUGIN_TRACE_TIMELINE_H_
#define TENON_PLUGIN_TRACE_TIMELINE_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <tuple>
#include <vector>

namespace tenon::trace {

// `tenon profile` sets this. TensorFlow's profiler has the CPU's ops already.
inline std::atomic<bool> timeline_includes_cpu{false};

// What is the same in every step of a model, and so is stored once.
struct Description {
  auto Key() const {
    return std::tie(device, node, op, route, inputs, outputs, fused, multiply_adds, threads);
  }
  bool operator<(const Description& other) const { return Key() < other.Key(); }

  int device = 0;
  std::string node, op, route, inputs, outputs, fused;
  std::string multiply_adds = {}, threads = {};  // Of a region's step.
};

struct Recording {
  // An op that may end on another thread than it began on has this for its thread.
  static constexpr int kNoThread = -1;

  struct Event {
    int description;
    int thread;
    int64_t start, end;  // Nanoseconds since 1970, as TensorFlow's own events have.
  };

  std::map<Description, int> descriptions;  // Each with its number, counted from 1.
  std::vector<Event> events;
  int64_t dropped = 0;
};

class Timeline {
 public:
  // The default keeps a profile well within the 2 GiB that a protocol buffer can hold.
  explicit Timeline(size_t most_events = 2'000'000) : most_events_(most_events) {}

  // The one that TensorFlow's profiler drives. It lives as long as the process.
  static Timeline& OfProcess();

  // Forgets what was recorded before.
  void Start();
  Recording Stop();

  // The number of the profile that is being taken, or 0.
  int profile() const;
  // Drops the event unless `profile`, read when the op began, is still being taken.
  void Add(int profile, Description description, int thread, int64_t start, int64_t end);

 private:
  const size_t most_events_;
  mutable std::mutex mutex_;
  int profiles_ = 0;
  bool running_ = false;
  Recording recording_;
};

}  // namespace tenon::trace

#endif  // TENON_PLUGIN_TRACE_TIMELINE_H_
