#include "plugin/check/summary.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <set>
#include <string_view>

#include "plugin/check/check.h"
#include "plugin/check/heap.h"

namespace tenon::check {
namespace {

constexpr std::string_view kCarriers[] = {"Const",
                                          "Identity",
                                          "NoOp",
                                          "PartitionedCall",
                                          "StatefulPartitionedCall",
                                          "_Arg",
                                          "_DeviceArg",
                                          "_DeviceRetval",
                                          "_EagerConst",
                                          "_HostRecv",
                                          "_HostSend",
                                          "_Recv",
                                          "_Retval",
                                          "_Send"};

struct Totals {
  const pid_t process = getpid();
  const std::string log = std::getenv("TENON_CHECK_LOG") ? std::getenv("TENON_CHECK_LOG") : "";
  std::atomic<int64_t> runs{0}, faults{0};
  std::mutex mutex;
  std::set<std::string> checked, unchecked, users_unchecked;
};

Totals& TheTotals() {
  static auto* totals = new Totals;
  return *totals;
}

// Takes no lock of stdio's, which a crashed thread may hold.
void Write(int file, std::string_view text) {
  for (ssize_t written; !text.empty() && (written = write(file, text.data(), text.size())) > 0;) {
    text.remove_prefix(written);
  }
}

void Log(std::string_view event) {
  const int file = open(TheTotals().log.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  if (file < 0) return;
  Write(file, event);
  close(file);
}

std::string Counted(int64_t count, const char* noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

std::string Listed(const char* heading, const std::set<std::string>& items) {
  std::string text;
  for (const std::string& item : items) text += (text.empty() ? heading : ", ") + item;
  return text.empty() ? text : text + "\n";
}

void Summarize(int status, void*) {
  Totals& totals = TheTotals();
  if (getpid() != totals.process) return;
  std::string text;
  bool passed;
  {
    std::lock_guard lock(totals.mutex);
    text =
        Listed("tenon check: TensorFlow's ops that ran on the CPU, unchecked: ", totals.unchecked);
    if (const size_t blocks = TheHeap().unguarded_blocks()) {
      text += "tenon check: " + Counted(blocks, "tensor") +
              " had marks but no guard pages; raise vm.max_map_count to guard them all\n";
    }
    if (totals.runs || totals.faults) {
      text += "tenon check: " + Counted(totals.faults, "fault") + " in " +
              Counted(totals.runs, "run") + " of " + Counted(totals.checked.size(), "op") + "\n";
    } else if (totals.log.empty()) {
      text += "tenon check: failed: no op ran on the device, so none was checked\n";
    }
    text += Listed("tenon check: failed: these kernels are not TensorFlow's, and ran unchecked: ",
                   totals.users_unchecked);
    passed = totals.runs && !totals.faults && totals.users_unchecked.empty();
  }
  std::fflush(nullptr);
  Write(STDERR_FILENO, text);
  if (status == 0 && totals.log.empty() && !passed) _exit(1);
}

}  // namespace

void CountOp(const std::string& op, bool checked) {
  if (std::count(std::begin(kCarriers), std::end(kCarriers), op)) return;
  Totals& totals = TheTotals();
  if (checked && totals.runs++ == 0) Log("checked\n");
  std::lock_guard lock(totals.mutex);
  (checked ? totals.checked : totals.unchecked).insert(op);
}

void NoteUnchecked(const std::string& op, const std::string& where) {
  Totals& totals = TheTotals();
  std::lock_guard lock(totals.mutex);
  if (totals.users_unchecked.empty()) Log("unchecked\n");
  totals.users_unchecked.insert(op + " " + where);
}

void PrintFault(const std::string& report) {
  if (TheTotals().faults++ == 0) Log("fault\n");
  Write(STDERR_FILENO, report + "\n");
}

void SummarizeAtExit() {
  TheTotals();
  on_exit(Summarize, nullptr);
}

}  // namespace tenon::check
