// The counters behind trace() and `tenon profile`. With no trace open, each hook is one load.

#ifndef TENON_PLUGIN_TRACE_TRACE_H_
#define TENON_PLUGIN_TRACE_TRACE_H_

#include <atomic>
#include <chrono>
#include <cstddef>
#include <string>
#include <string_view>

namespace tenon::trace {

// kCpu is for an op that does not run on the device at all.
enum class Route { kHost, kTuned, kXla, kCpu };
enum class Direction { kToDevice, kToHost, kOnDevice };

inline std::atomic<int> open_traces{0};
inline bool Enabled() { return open_traces.load(std::memory_order_relaxed) > 0; }

// One run of one op, counted when it is destroyed.
class Span {
 public:
  Span(std::string_view op, Route route);
  ~Span();
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;

  const char* route() const;

  // While it lives, SetRoute on this thread applies to `span`.
  class Scope {
   public:
    explicit Scope(Span* span);
    ~Scope();

   private:
    Span* const outer_;
  };

 private:
  friend void SetRoute(Route route);

  const std::string op_;
  const std::chrono::steady_clock::time_point start_;
  Route route_;
};

// Says which route the running op takes, if not the host route.
void SetRoute(Route route);

void CountCopy(Direction direction, size_t bytes);

// Returns the totals of all traces so far, as lines of tab-separated fields:
// `op NAME ROUTE COUNT NANOSECONDS` and `copy DIRECTION BYTES`.
std::string Totals();

// If TENON_PROFILE_LOG names a file, opens a trace whose totals are added to it when the process
// exits, and returns true.
bool TraceProcessIfAsked();

}  // namespace tenon::trace

#endif  // TENON_PLUGIN_TRACE_TRACE_H_
