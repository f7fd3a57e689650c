#include "plugin/device/machine_memory.h"

#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <optional>

namespace tenon {
namespace {

std::vector<std::string> Split(const std::string& text, char separator) {
  std::vector<std::string> parts(1);
  for (const char c : text) c == separator ? void(parts.emplace_back()) : parts.back().push_back(c);
  return parts;
}

std::vector<std::string> ReadLines(const std::string& path) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "re"), std::fclose);
  std::string text;
  char block[4096];
  while (const size_t size = file ? std::fread(block, 1, sizeof block, file.get()) : 0)
    text.append(block, size);
  return Split(text, '\n');
}

// Returns the number after `key` on the first line that has both.
std::optional<int64_t> FindNumber(const std::vector<std::string>& lines, const std::string& key) {
  for (const std::string& line : lines) {
    int64_t number;
    if (!line.compare(0, key.size(), key) &&
        std::sscanf(line.c_str() + key.size(), "%" SCNd64, &number) == 1) {
      return number;
    }
  }
  return std::nullopt;
}

std::optional<int64_t> ReadNumber(const std::string& path) {
  return FindNumber(ReadLines(path), "");
}

bool Lists(const std::string& list, const std::string& item) {
  const std::vector<std::string> items = Split(list, ',');
  return std::count(items.begin(), items.end(), item);
}

// In mountinfo, a space or a backslash is a backslash and three octal digits.
std::string Unescape(std::string path) {
  for (size_t at = 0; (at = path.find('\\', at)) != std::string::npos; ++at) {
    const long code = std::strtol(path.substr(at + 1, 3).c_str(), nullptr, 8);
    path.replace(at, 4, 1, static_cast<char>(code));
  }
  return path;
}

// Returns the process's group in the hierarchy that has the memory controller of that version.
std::optional<std::string> OwnGroup(const std::string& root, bool is_version_1) {
  for (const std::string& line : ReadLines(root + "/proc/self/cgroup")) {
    const std::vector<std::string> fields = Split(line, ':');  // Number, controllers, path.
    if (fields.size() >= 3 && (is_version_1 ? Lists(fields[1], "memory") : fields[0] == "0"))
      return line.substr(fields[0].size() + fields[1].size() + 2);
  }
  return std::nullopt;
}

int64_t PhysicalMemory() { return int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE); }

const MachineMemory& ThisMachine() {
  static const auto& machine = *new MachineMemory("");
  return machine;
}

}  // namespace

MachineMemory::MachineMemory(const std::string& root) : meminfo_(root + "/proc/meminfo") {
  for (const std::string& line : ReadLines(root + "/proc/self/mountinfo")) {
    // The mounted group is field 3 and the mount point field 4. After a dash come the file system's
    // type, its source and its options.
    const std::vector<std::string> fields = Split(line, ' ');
    const auto dash = std::find(fields.begin(), fields.end(), "-");
    if (dash - fields.begin() < 5 || fields.end() - dash < 4) continue;
    const bool is_version_1 = dash[1] == "cgroup" && Lists(dash[3], "memory");
    if (!is_version_1 && dash[1] != "cgroup2") continue;
    std::string path = OwnGroup(root, is_version_1).value_or("");
    const std::string top = fields[3] == "/" ? "" : Unescape(fields[3]);
    // A group outside the mount cannot be read. A container's limit is then still at the top.
    const bool is_inside = (path + "/").rfind(top + "/", 0) == 0 && path.rfind("/..", 0) != 0;
    path = is_inside && path != "/" ? path.substr(top.size()) : "";
    for (;; path.resize(path.rfind('/'))) {
      groups_.push_back({root + Unescape(fields[4]) + path + "/memory.", is_version_1});
      if (path.empty()) break;
    }
  }
}

int64_t MachineMemory::Total() const {
  const std::optional<int64_t> kibibytes = FindNumber(ReadLines(meminfo_), "MemTotal:");
  int64_t total = kibibytes ? *kibibytes * 1024 : PhysicalMemory();
  for (const auto& [folder, is_version_1] : groups_)
    total = std::min(
        total, ReadNumber(folder + (is_version_1 ? "limit_in_bytes" : "max")).value_or(total));
  return total;
}

int64_t MachineMemory::Available() const {
  const std::vector<std::string> machine = ReadLines(meminfo_);
  const std::optional<int64_t> kibibytes = FindNumber(machine, "MemAvailable:");
  int64_t memory = kibibytes ? *kibibytes * 1024 : PhysicalMemory();
  int64_t swap = FindNumber(machine, "SwapFree:").value_or(0) * 1024;
  int64_t together = INT64_MAX;  // Version 1 limits the sum of the two.
  for (const Group& group : groups_) {
    // Lowers `room` to what the group has left under a limit.
    const auto narrow = [&](int64_t& room, const char* limit_name, const char* usage_name,
                            std::initializer_list<const char*> reclaimable) {
      const std::optional<int64_t> limit = ReadNumber(group.folder + limit_name);
      if (!limit || *limit >= int64_t{1} << 62) return;  // How version 1 says "none".
      int64_t left = *limit - ReadNumber(group.folder + usage_name).value_or(0);
      const std::vector<std::string> statistics = ReadLines(group.folder + "stat");
      for (const char* key : reclaimable) left += FindNumber(statistics, key).value_or(0);
      room = std::clamp<int64_t>(left, 0, room);
    };
    if (group.is_version_1) {
      const auto caches = {"total_inactive_file ", "total_active_file "};
      narrow(memory, "limit_in_bytes", "usage_in_bytes", caches);
      narrow(together, "memsw.limit_in_bytes", "memsw.usage_in_bytes", caches);
    } else {
      narrow(memory, "max", "current", {"inactive_file ", "active_file ", "slab_reclaimable "});
      narrow(swap, "swap.max", "swap.current", {});
    }
  }
  return std::min(memory + swap, together);
}

int64_t TotalMachineMemory() {
  static const int64_t total = ThisMachine().Total();
  return total;
}

int64_t TotalSwap() {
  static const int64_t total =
      FindNumber(ReadLines("/proc/meminfo"), "SwapTotal:").value_or(0) * 1024;
  return total;
}

int64_t AvailableMachineMemory() { return ThisMachine().Available(); }

int64_t ResidentMemory() {
  return FindNumber(ReadLines("/proc/self/status"), "VmRSS:").value_or(0) * 1024;
}

}  // namespace tenon
