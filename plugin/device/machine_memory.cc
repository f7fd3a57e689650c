#include "plugin/device/machine_memory.h"

#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <memory>
#include <optional>

namespace tenon {
namespace {

// Returns the number after `key` on the first line of the file that has both.
std::optional<int64_t> ReadNumber(const char* path, const char* key = "") {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path, "re"), std::fclose);
  const size_t length = std::strlen(key);
  char line[256];
  while (file && std::fgets(line, sizeof line, file.get())) {
    int64_t number;
    if (!std::strncmp(line, key, length) && std::sscanf(line + length, "%" SCNd64, &number) == 1) {
      return number;
    }
  }
  return std::nullopt;
}

struct ControlGroup {
  const char *limit, *usage, *statistics, *inactive_cache, *active_cache;
};

// Versions 2 and 1, as a container sees its own group.
constexpr ControlGroup kControlGroups[] = {
    {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory.current", "/sys/fs/cgroup/memory.stat",
     "inactive_file ", "active_file "},
    {"/sys/fs/cgroup/memory/memory.limit_in_bytes", "/sys/fs/cgroup/memory/memory.usage_in_bytes",
     "/sys/fs/cgroup/memory/memory.stat", "total_inactive_file ", "total_active_file "},
};

}  // namespace

int64_t TotalMachineMemory() { return int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE); }

int64_t TotalSwap() { return ReadNumber("/proc/meminfo", "SwapTotal:").value_or(0) * 1024; }

int64_t AvailableMachineMemory() {
  const std::optional<int64_t> kibibytes = ReadNumber("/proc/meminfo", "MemAvailable:");
  const int64_t swap = ReadNumber("/proc/meminfo", "SwapFree:").value_or(0) * 1024;
  int64_t available = kibibytes ? *kibibytes * 1024 : TotalMachineMemory();
  for (const ControlGroup& group : kControlGroups) {
    const std::optional<int64_t> limit = ReadNumber(group.limit);
    if (!limit || *limit >= TotalMachineMemory()) continue;
    const int64_t cache = ReadNumber(group.statistics, group.inactive_cache).value_or(0) +
                          ReadNumber(group.statistics, group.active_cache).value_or(0);
    available = std::min(available, *limit - ReadNumber(group.usage).value_or(0) + cache);
  }
  return available + swap;
}

}  // namespace tenon
