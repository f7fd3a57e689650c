#include "plugin/trace/timeline.h"

#include <utility>

namespace tenon::trace {

Timeline& Timeline::OfProcess() {
  static auto* timeline = new Timeline;
  return *timeline;
}

void Timeline::Start() {
  std::lock_guard lock(mutex_);
  recording_ = {};
  running_ = true;
  ++profiles_;
}

Recording Timeline::Stop() {
  std::lock_guard lock(mutex_);
  running_ = false;
  return std::exchange(recording_, {});
}

int Timeline::profile() const {
  std::lock_guard lock(mutex_);
  return running_ ? profiles_ : 0;
}

void Timeline::Add(int profile, Description description, int thread, int64_t start, int64_t end) {
  std::lock_guard lock(mutex_);
  if (!running_ || profile != profiles_) return;
  if (recording_.events.size() == most_events_) {
    ++recording_.dropped;
    return;
  }
  auto& known = recording_.descriptions;
  const int number = known.try_emplace(std::move(description), known.size() + 1).first->second;
  recording_.events.push_back({number, thread, start, end});
}

}  // namespace tenon::trace
