#include "tests/cudnn/simulator/state.h"

#include <condition_variable>
#include <map>
#include <mutex>

namespace simulator {
namespace {

struct Injection {
  int result, skip;
};

struct State {
  std::mutex mutex;
  std::map<void*, int> gpus;
  std::map<int, driver::Stream*> streams;
  std::map<std::string, int64_t> numbers;
  std::map<std::string, Injection> injections;
  bool held = false;
  std::condition_variable released;
};

// Never destroyed: TensorFlow leaves its streams running at exit.
State& state = *new State;

driver::Stream* StreamOf(int gpu) {
  std::lock_guard lock(state.mutex);
  return state.streams.at(gpu);
}

void SetHeld(bool held) {
  std::lock_guard lock(state.mutex);
  state.held = held;
  state.released.notify_all();
}

}  // namespace

void AddComputeStream(driver::Stream* stream, int gpu) {
  std::lock_guard lock(state.mutex);
  state.gpus[stream] = gpu;
  state.streams[gpu] = stream;
}

std::optional<int> GpuOf(void* stream) {
  std::lock_guard lock(state.mutex);
  const auto found = state.gpus.find(stream);
  return found == state.gpus.end() ? std::nullopt : std::optional(found->second);
}

int64_t Get(const std::string& name) {
  std::lock_guard lock(state.mutex);
  return state.numbers[name];
}

void Add(const std::string& name, int64_t amount) {
  std::lock_guard lock(state.mutex);
  state.numbers[name] += amount;
}

int Enter(const std::string& function) {
  std::lock_guard lock(state.mutex);
  ++state.numbers[function];
  const auto found = state.injections.find(function);
  if (found == state.injections.end() || found->second.skip-- > 0) return 0;
  return state.injections.extract(found).mapped().result;
}

}  // namespace simulator

using simulator::state;

int64_t simulator_get(const char* name) { return simulator::Get(name); }

void simulator_set(const char* name, int64_t value) {
  std::lock_guard lock(state.mutex);
  state.numbers[name] = value;
}

void simulator_inject(const char* function, int result, int skip) {
  std::lock_guard lock(state.mutex);
  state.injections[function] = {result, skip};
}

void simulator_hold(int gpu) {
  simulator::SetHeld(true);
  mini::driver::AddHostCallback(simulator::StreamOf(gpu), [] {
    std::unique_lock lock(state.mutex);
    state.released.wait(lock, [] { return !state.held; });
    return mini::Status();
  });
}

void simulator_release() { simulator::SetHeld(false); }

void simulator_fault(int gpu) {
  mini::driver::Fill({simulator::StreamOf(gpu), "another op"}, nullptr, 0, sizeof(float));
}
