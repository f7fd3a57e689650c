// The handler allocates and takes locks, which is unsafe if the crash was inside malloc. A report
// is worth that risk, and an alarm ends the process if the handler then hangs.

#include "plugin/check/signals.h"

#include <execinfo.h>
#include <signal.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <memory>
#include <mutex>

#include "plugin/check/check.h"
#include "plugin/check/run.h"

namespace tenon::check {
namespace {

constexpr unsigned kSecondsToReport = 30;

struct Caught {
  int number;
  const char* name;
  struct sigaction before = {};
  std::atomic<bool> passed_on{false};
};

Caught caught[] = {{SIGSEGV, "SIGSEGV"},
                   {SIGBUS, "SIGBUS"},
                   {SIGILL, "SIGILL"},
                   {SIGFPE, "SIGFPE"},
                   {SIGABRT, "SIGABRT"}};

#if defined(__x86_64__)
uintptr_t Instruction(const mcontext_t& machine) { return machine.gregs[REG_RIP]; }
const char* Verb(const mcontext_t& machine) {
  return machine.gregs[REG_ERR] & 2 ? "write" : "read";
}
#else
uintptr_t Instruction(const mcontext_t& machine) { return machine.pc; }
const char* Verb(const mcontext_t&) { return "access"; }
#endif

std::vector<const void*> Stack(const mcontext_t& machine) {
  void* frames[48];
  void** const end = frames + backtrace(frames, std::size(frames));
  void* const instruction = reinterpret_cast<void*>(Instruction(machine));
  std::vector<const void*> stack{instruction};
  void** frame = std::find(frames, end, instruction);  // Those before it are the handler's.
  // A return address may lie just past its function.
  while (frame != end && ++frame != end) stack.push_back(static_cast<char*>(*frame) - 1);
  return stack;
}

// Returns whether the program can go on.
bool Report(const Caught& signal, const siginfo_t& info, const mcontext_t& machine) {
  const bool has_address = info.si_code > 0 && info.si_code != SI_KERNEL;
  Access access{signal.name, std::nullopt, info.si_addr, Stack(machine)};
  if (signal.number == SIGSEGV && has_address) access.block = TheHeap().Find(info.si_addr);
  if (access.block) {
    access.what = Verb(machine);
  } else if (has_address) {
    char address[40];
    std::snprintf(address, sizeof address, " at address 0x%zx",
                  reinterpret_cast<uintptr_t>(info.si_addr));
    access.what += address;
  }
  Run::ReportAccess(access);
  return access.block && TheHeap().Open(info.si_addr);
}

void Handle(int number, siginfo_t* info, void* context) {
  Caught& signal = *std::find_if(std::begin(caught), std::end(caught),
                                 [&](const Caught& entry) { return entry.number == number; });
  if (!signal.passed_on) {
    const unsigned programs_alarm = alarm(kSecondsToReport);
    const bool go_on = Report(signal, *info, static_cast<ucontext_t*>(context)->uc_mcontext);
    alarm(programs_alarm);
    if (go_on) return;
  }
  // The handler before ours may hand the signal back.
  if (signal.passed_on.exchange(true)) {
    ::signal(number, SIG_DFL);
  } else {
    sigaction(number, &signal.before, nullptr);
  }
  if (info->si_code <= 0) raise(number);  // A faulting instruction repeats by itself.
}

class SignalStack {
 public:
  SignalStack() {
    const stack_t stack = {memory_.get(), 0, kBytes};
    sigaltstack(&stack, &before_);
  }
  ~SignalStack() { sigaltstack(&before_, nullptr); }

 private:
  static constexpr size_t kBytes = 1 << 20;  // The demangler is recursive.
  const std::unique_ptr<char[]> memory_{new char[kBytes]};
  stack_t before_;
};

}  // namespace

void CatchSignals() {
  thread_local SignalStack stack;
  static std::mutex mutex;
  [[maybe_unused]] static const int unwinder_loaded = [] {
    void* frame;
    return backtrace(&frame, 1);
  }();
  std::lock_guard lock(mutex);
  for (Caught& signal : caught) {
    struct sigaction now;
    sigaction(signal.number, nullptr, &now);
    if (now.sa_sigaction == Handle || signal.passed_on) {
      if (signal.number == SIGSEGV) return;  // Handlers are installed as a set.
      continue;
    }
    struct sigaction ours = {};
    ours.sa_sigaction = Handle;
    ours.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(signal.number, &ours, &signal.before);
  }
}

}  // namespace tenon::check
