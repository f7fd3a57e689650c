#include "plugin/device/machine_memory.h"

#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace tenon {
namespace {

// A machine of 1,024,000 bytes, of which 819,200 are available, with files in a folder of its own.
struct Machine {
  Machine() {
    const char* scratch = std::getenv("TEST_TMPDIR");
    root = std::string(scratch ? scratch : "/tmp") + "/machine.XXXXXX";
    REQUIRE(mkdtemp(root.data()));
    SetFreeSwap(0);
  }
  ~Machine() { std::filesystem::remove_all(root); }

  void Write(const std::string& path, const std::string& text) {
    std::filesystem::create_directories(std::filesystem::path(root + path).parent_path());
    std::ofstream(root + path) << text << "\n";
  }
  void SetFreeSwap(int kibibytes) {
    Write("/proc/meminfo", "MemTotal: 1000 kB\nMemAvailable: 800 kB\nSwapFree: " +
                               std::to_string(kibibytes) + " kB");
  }
  void Mount(const std::string& group, const std::string& mount) {
    Write("/proc/self/cgroup", group);
    Write("/proc/self/mountinfo", "1 0 8:1 / / rw - ext4 /dev/sda rw\n2 1 0:2 " + mount);
  }

  std::string root;
};

TEST_CASE_FIXTURE(Machine, "without control groups, the kernel's figures hold") {
  SetFreeSwap(100);
  CHECK(MachineMemory(root).Total() == 1024000);
  CHECK(MachineMemory(root).Available() == 900 * 1024);
}

TEST_CASE_FIXTURE(Machine, "version 2: the tightest of the nested groups holds, less its caches") {
  Mount("0::/batch/job:7/step", "/ /sys/fs/cgroup rw shared:9 - cgroup2 cgroup2 rw");
  Write("/sys/fs/cgroup/batch/memory.max", "500000");
  Write("/sys/fs/cgroup/batch/memory.current", "490000");
  Write("/sys/fs/cgroup/batch/memory.stat",
        "inactive_file 100\nactive_file 20\nslab_reclaimable 3");
  Write("/sys/fs/cgroup/batch/job:7/memory.max", "300000");
  Write("/sys/fs/cgroup/batch/job:7/memory.current", "100000");
  Write("/sys/fs/cgroup/batch/job:7/step/memory.max", "max");
  Write("/sys/fs/cgroup/batch/other/memory.max", "1");
  CHECK(MachineMemory(root).Total() == 300000);
  CHECK(MachineMemory(root).Available() == 10123);

  SetFreeSwap(100);
  CHECK(MachineMemory(root).Available() == 10123 + 102400);
  Write("/sys/fs/cgroup/batch/job:7/memory.swap.max", "0");
  CHECK(MachineMemory(root).Available() == 10123);
}

TEST_CASE_FIXTURE(Machine, "version 1: a container sees its own group at the mount point") {
  Mount("5:cpu:/elsewhere\n4:memory,pids:/docker/abc/inner",
        "/docker/abc /my\\040groups rw - cgroup cgroup rw,memory,pids");
  Write("/my groups/memory.limit_in_bytes", "9223372036854771712");
  Write("/my groups/inner/memory.limit_in_bytes", "400000");
  Write("/my groups/inner/memory.usage_in_bytes", "300000");
  Write("/my groups/inner/memory.stat", "inactive_file 1\ntotal_inactive_file 50");
  CHECK(MachineMemory(root).Total() == 400000);
  CHECK(MachineMemory(root).Available() == 100050);

  SetFreeSwap(100);
  Write("/my groups/inner/memory.memsw.limit_in_bytes", "410000");
  Write("/my groups/inner/memory.memsw.usage_in_bytes", "300000");
  CHECK(MachineMemory(root).Available() == 110050);
}

TEST_CASE_FIXTURE(Machine, "a group outside the mount leaves the limit at its top") {
  Mount("0::/../moved", "/ /sys/fs/cgroup rw - cgroup2 cgroup2 rw");
  Write("/sys/fs/cgroup/memory.max", "1000");
  Write("/sys/fs/cgroup/memory.current", "2000");
  CHECK(MachineMemory(root).Total() == 1000);
  CHECK(MachineMemory(root).Available() == 0);
}

}  // namespace
}  // namespace tenon
