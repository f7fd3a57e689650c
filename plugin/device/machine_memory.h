// How much memory the machine, and the control groups that this process is in, can give.

#ifndef TENON_PLUGIN_DEVICE_MACHINE_MEMORY_H_
#define TENON_PLUGIN_DEVICE_MACHINE_MEMORY_H_

#include <cstdint>
#include <string>
#include <vector>

namespace tenon {

// Reads /proc and the cgroup file systems, of versions 1 and 2, under `root`. The process's own
// group counts, and every group above it that is visible.
class MachineMemory {
 public:
  explicit MachineMemory(const std::string& root);

  // The machine's memory or the tightest limit, without swap.
  int64_t Total() const;
  // Counts usable swap and reclaimable caches as available.
  int64_t Available() const;

 private:
  struct Group {
    std::string folder;
    bool is_version_1;
  };

  std::string meminfo_;
  std::vector<Group> groups_;
};

// For this process. The totals are read once.
int64_t TotalMachineMemory();
int64_t TotalSwap();
int64_t AvailableMachineMemory();
int64_t ResidentMemory();

}  // namespace tenon

#endif  // TENON_PLUGIN_DEVICE_MACHINE_MEMORY_H_
