#include "plugin/trace/trace.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <utility>

namespace tenon::trace {
namespace {

constexpr const char* kRoutes[] = {"host", "tuned", "xla", "cpu"};
constexpr const char* kDirections[] = {"to_device", "to_host", "on_device"};

struct OpTotal {
  int64_t count = 0;
  int64_t nanoseconds = 0;
};

struct Counters {
  std::mutex mutex;
  std::map<std::pair<std::string, Route>, OpTotal> ops;
  std::atomic<size_t> bytes[std::size(kDirections)] = {};
};

// Never destroyed: ops may still run while the process exits.
Counters& TheCounters() {
  static auto* counters = new Counters;
  return *counters;
}

thread_local Span* current = nullptr;

}  // namespace

Span::Span(std::string_view op, Route route)
    : op_(op), start_(std::chrono::steady_clock::now()), route_(route) {}

const char* Span::route() const { return kRoutes[static_cast<int>(route_)]; }

Span::~Span() {
  const std::chrono::nanoseconds time = std::chrono::steady_clock::now() - start_;
  std::lock_guard lock(TheCounters().mutex);
  OpTotal& total = TheCounters().ops[{op_, route_}];
  ++total.count;
  total.nanoseconds += time.count();
}

Span::Scope::Scope(Span* span) : outer_(std::exchange(current, span)) {}
Span::Scope::~Scope() { current = outer_; }

void SetRoute(Route route) {
  if (Enabled() && current) current->route_ = route;
}

void CountCopy(Direction direction, size_t bytes) {
  if (Enabled()) TheCounters().bytes[static_cast<int>(direction)] += bytes;
}

std::string Totals() {
  Counters& counters = TheCounters();
  std::lock_guard lock(counters.mutex);
  std::string text;
  for (const auto& [key, total] : counters.ops) {
    text += "op\t" + key.first + "\t" + kRoutes[static_cast<int>(key.second)] + "\t" +
            std::to_string(total.count) + "\t" + std::to_string(total.nanoseconds) + "\n";
  }
  for (size_t i = 0; i < std::size(kDirections); ++i) {
    text +=
        std::string("copy\t") + kDirections[i] + "\t" + std::to_string(counters.bytes[i]) + "\n";
  }
  return text;
}

bool TraceProcessIfAsked() {
  const char* path = std::getenv("TENON_PROFILE_LOG");
  if (!path || !*path) return false;
  static const auto& log = *new std::string(path);
  static const pid_t process = getpid();
  ++open_traces;
  std::atexit([] {
    if (getpid() != process) return;  // A forked child would repeat its parent's totals.
    // One write, so that the lines of several processes do not interleave.
    const std::string text = Totals();
    const int file = open(log.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
    if (file < 0 || write(file, text.data(), text.size()) != static_cast<ssize_t>(text.size()))
      std::perror(("tenon: cannot write the profile to " + log).c_str());
    if (file >= 0) close(file);
  });
  return true;
}

}  // namespace tenon::trace
