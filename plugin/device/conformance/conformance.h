// A test of every StreamExecutor callback, for any plugin. It never touches device memory from
// the host, and holds whether streams queue their work or run it at once.

#ifndef TENON_PLUGIN_DEVICE_CONFORMANCE_CONFORMANCE_H_
#define TENON_PLUGIN_DEVICE_CONFORMANCE_CONFORMANCE_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "doctest/doctest.h"
#include "tensorflow/c/experimental/stream_executor/stream_executor.h"

namespace tenon::conformance {

using InitPlugin = void (*)(SE_PlatformRegistrationParams*, TF_Status*);
using Bytes = std::vector<uint8_t>;

// A test's main(): runs the cases, and any that the caller adds, on device 0 of the plugin.
// `init` is called afresh for each case.
int Run(InitPlugin init, int argc, char** argv);

struct Outcome {
  TF_Code code;
  std::string message;
};

// Calls `callback(arguments..., status)`.
template <typename Callback, typename... Arguments>
Outcome Try(Callback callback, Arguments... arguments) {
  REQUIRE(callback != nullptr);
  const std::unique_ptr<TF_Status, void (*)(TF_Status*)> status(TF_NewStatus(), TF_DeleteStatus);
  callback(arguments..., status.get());
  return {TF_GetCode(status.get()), TF_Message(status.get())};
}

// As Try, and the call must succeed.
template <typename Callback, typename... Arguments>
void Must(Callback callback, Arguments... arguments) {
  const Outcome outcome = Try(callback, arguments...);
  REQUIRE_MESSAGE(outcome.code == TF_OK, outcome.message);
}

// Bytes that differ from their neighbours and with `seed`.
Bytes Pattern(size_t size, int seed);

// A case's fixture: the plugin, set up and torn down as TensorFlow does it. What the New
// functions return is released at the end of the case.
class Plugin {
 public:
  // Long enough that work which fails to wait for Stall overtakes it.
  static constexpr std::chrono::milliseconds kStall{20};

  Plugin();
  ~Plugin();

  SP_Stream NewStream();
  SP_Event NewEvent();
  SP_DeviceMemoryBase* NewBuffer(const Bytes& contents);
  uint8_t* NewHostBuffer(const Bytes& contents);

  Bytes Read(const SP_DeviceMemoryBase* buffer);
  // Queues a host callback.
  void Then(SP_Stream stream, std::function<void(TF_Status*)> callback);
  void Stall(SP_Stream stream);
  // Waits for the stream, and returns its status.
  Outcome Finish(SP_Stream stream);

  SP_Platform platform{SP_PLATFORM_STRUCT_SIZE};
  SP_PlatformFns functions{SP_PLATFORM_FNS_STRUCT_SIZE};
  SP_DeviceFns device_functions{SP_DEVICE_FNS_STRUCT_SIZE};
  SP_TimerFns timer_functions{SP_TIMER_FNS_STRUCT_SIZE};
  SP_StreamExecutor executor{SP_STREAMEXECUTOR_STRUCT_SIZE};
  SP_Device* const device = &device_;

 private:
  SE_PlatformRegistrationParams registration_{SE_PLATFORM_REGISTRATION_PARAMS_STRUCT_SIZE};
  SP_Device device_{SP_DEVICE_STRUCT_SIZE};
  std::vector<std::function<void()>> releases_;
};

}  // namespace tenon::conformance

#endif  // TENON_PLUGIN_DEVICE_CONFORMANCE_CONFORMANCE_H_
