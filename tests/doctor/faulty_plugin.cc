// MINI's entry points, with the faults that the variable MINI_FAULTS names.

#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "examples/minimal_device/kernel.h"
#include "examples/minimal_device/platform.h"

namespace mini {
namespace {

using Device = const SP_Device*;
using Buffer = SP_DeviceMemoryBase;

SP_PlatformFns sound_functions;
SP_StreamExecutor sound;

bool Has(const char* fault) {
  const char* faults = std::getenv("MINI_FAULTS");
  return faults && std::strstr(faults, fault);
}

void PlantInMemory(SP_StreamExecutor& executor) {
  if (Has("misaligned")) {
    executor.host_memory_allocate = [](Device device, uint64_t size) -> void* {
      return static_cast<char*>(sound.host_memory_allocate(device, size + 16)) + 16;
    };
    executor.host_memory_deallocate = [](Device device, void* data) {
      sound.host_memory_deallocate(device, static_cast<char*>(data) - 16);
    };
  }
  if (Has("unsized")) {
    executor.allocate = [](Device device, uint64_t size, int64_t space, Buffer* buffer) {
      sound.allocate(device, size, space, buffer);
      buffer->size = 0;
    };
  }
  if (Has("no_usage")) {
    executor.device_memory_usage = [](Device, int64_t*, int64_t*) -> TF_Bool { return false; };
  }
  if (Has("short_copy")) {
    executor.memcpy_dtod = [](Device device, SP_Stream stream, Buffer* to, const Buffer* from,
                              uint64_t size, TF_Status* status) {
      sound.memcpy_dtod(device, stream, to, from, size / 4 * 4, status);
    };
  }
  if (Has("crashing_fill")) {
    executor.mem_zero = [](Device, SP_Stream, Buffer* to, uint64_t size, TF_Status*) {
      std::memset(to->opaque, 0, size);
    };
  }
}

void PlantInStreams(SP_StreamExecutor& executor) {
  if (Has("missing")) executor.memset32 = nullptr;
  if (Has("overlong")) std::memset(&executor + 1, 1, sizeof(void*));
  if (Has("early_event")) {
    executor.get_event_status = [](Device, SP_Event) { return SE_EVENT_COMPLETE; };
  }
  if (Has("no_wait")) executor.wait_for_event = [](Device, SP_Stream, SP_Event, TF_Status*) {};
  if (Has("early_callback")) {
    // Every second one runs at once.
    executor.host_callback = [](Device device, SP_Stream stream, SE_StatusCallbackFn callback,
                                void* argument) -> TF_Bool {
      if (static int calls = 0; ++calls % 2) {
        return sound.host_callback(device, stream, callback, argument);
      }
      return Call(callback, argument).ok();
    };
  }
  if (Has("hang")) executor.create_stream = [](Device, SP_Stream*, TF_Status*) { pause(); };
}

// Copies its input, and so leaves the negative values in.
struct WrongRelu {
  static constexpr const char* kOp = "Relu";
  Status Init(TF_OpKernelConstruction*) { return {}; }
  Status Compute(TF_OpKernelContext* context) const {
    Tensor input;
    MINI_RETURN_IF_ERROR(GetInput(context, 0, input));
    return Call(TF_SetOutput, context, 0, input.get());
  }
};

struct WrongElu : WrongRelu {
  static constexpr const char* kOp = "Elu";
};

// Follows a device address on the host.
struct CrashingTanh {
  static constexpr const char* kOp = "Tanh";
  Status Init(TF_OpKernelConstruction*) { return {}; }
  Status Compute(TF_OpKernelContext* context) const {
    Tensor input;
    MINI_RETURN_IF_ERROR(GetInput(context, 0, input));
    *Floats(input) = 0;
    return {};
  }
};

}  // namespace
}  // namespace mini

void SE_InitPlugin(SE_PlatformRegistrationParams* params, TF_Status* status) {
  mini::InitPlatform(params, status);
  if (mini::Has("lowercase")) params->platform->name = "mini";
  mini::sound_functions = *params->platform_fns;
  params->platform_fns->create_stream_executor =
      [](const SP_Platform* platform, SE_CreateStreamExecutorParams* out, TF_Status* status) {
        mini::sound_functions.create_stream_executor(platform, out, status);
        mini::sound = *out->stream_executor;
        mini::PlantInMemory(*out->stream_executor);
        mini::PlantInStreams(*out->stream_executor);
      };
}

void TF_InitKernel() {
  if (mini::HasVariableFunctions()) mini::RegisterVariableKernels();
  mini::RegisterConv2D();
  if (!mini::Has("kernels")) return;
  mini::Register<mini::WrongRelu>("T");
  mini::Register<mini::CrashingTanh>("T");
  mini::Register<mini::WrongElu>("T");
  mini::Register<mini::WrongElu>(/*float_attribute=*/nullptr);
}
