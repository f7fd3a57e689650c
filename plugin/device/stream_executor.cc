// A stream runs its work at once, on the calling thread. TensorFlow's executor already runs ops
// side by side, and its kernels for any device touch device memory from the host, so a queue
// would have to be drained before each of them. Every event is therefore complete, every wait is
// over, and an error belongs to the op that is running.

#include "plugin/device/stream_executor.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <memory>
#include <mutex>
#include <string>

#include "plugin/device/machine_memory.h"
#include "plugin/device/memory.h"

struct SP_Stream_st {
  std::mutex mutex;
  TF_Code code = TF_OK;  // The first failure of a host callback, which stays.
  std::string message;
};

struct SP_Event_st {};

struct SP_Timer_st {
  std::chrono::steady_clock::time_point start, stop;
};

namespace tenon {
namespace {

using trace::Direction;
using Device = const SP_Device*;
using Buffer = SP_DeviceMemoryBase;

// TensorFlow's BFC allocator aborts on anything less.
constexpr size_t kAlignment = 256;

Memory& MemoryOf(Device device) { return *static_cast<Memory*>(device->device_handle); }

// Staging buffers do not count as the device's.
Memory& HostMemory() {
  static auto* memory = new Memory(std::nullopt);
  return *memory;
}

bool Fits(const Buffer* buffer, uint64_t size, TF_Status* status) {
  if (size <= buffer->size) return true;
  const std::string message = "TENON: " + std::to_string(size) + " bytes do not fit a buffer of " +
                              std::to_string(buffer->size);
  TF_SetStatus(status, TF_OUT_OF_RANGE, message.c_str());
  return false;
}

void AddMemory(SP_StreamExecutor& executor) {
  executor.allocate = [](Device device, uint64_t size, int64_t, Buffer* buffer) {
    void* data = MemoryOf(device).Allocate(size, kAlignment);
    *buffer = {SP_DEVICE_MEMORY_BASE_STRUCT_SIZE, nullptr, data, data ? size : 0, 0};
  };
  executor.deallocate = [](Device device, Buffer* buffer) {
    MemoryOf(device).Free(buffer->opaque);
    buffer->opaque = nullptr;
    buffer->size = 0;
  };
  executor.host_memory_allocate = [](Device, uint64_t size) {
    return HostMemory().Allocate(size, kAlignment);
  };
  executor.host_memory_deallocate = [](Device, void* data) { HostMemory().Free(data); };
  executor.unified_memory_allocate = [](Device device, uint64_t size) {
    return MemoryOf(device).Allocate(size, kAlignment);
  };
  executor.unified_memory_deallocate = [](Device device, void* data) {
    MemoryOf(device).Free(data);
  };
  executor.get_allocator_stats = [](Device device, SP_AllocatorStats* out) -> TF_Bool {
    const Memory::Stats stats = MemoryOf(device).stats();
    *out = {SP_ALLOCATORSTATS_STRUCT_SIZE, stats.allocations, stats.in_use, stats.peak,
            stats.largest};
    out->has_bytes_limit = true;
    out->bytes_limit = MemoryOf(device).capacity();
    return true;
  };
  executor.device_memory_usage = [](Device device, int64_t* free, int64_t* total) -> TF_Bool {
    *total = MemoryOf(device).capacity();
    *free = std::min(*total - MemoryOf(device).stats().in_use, AvailableMachineMemory());
    return true;
  };
}

void ToHost(Device, void* to, const Buffer* from, uint64_t size, TF_Status* status) {
  if (Fits(from, size, status)) Copy(Direction::kToHost, to, from->opaque, size);
}

void ToDevice(Device, Buffer* to, const void* from, uint64_t size, TF_Status* status) {
  if (Fits(to, size, status)) Copy(Direction::kToDevice, to->opaque, from, size);
}

void OnDevice(Device, Buffer* to, const Buffer* from, uint64_t size, TF_Status* status) {
  if (Fits(to, size, status) && Fits(from, size, status)) {
    Copy(Direction::kOnDevice, to->opaque, from->opaque, size);
  }
}

template <auto kCopy, typename... Arguments>
void OnStream(Device device, SP_Stream, Arguments... arguments) {
  kCopy(device, arguments...);
}

template <typename Word>
void Fill(Device, SP_Stream, Buffer* buffer, Word pattern, uint64_t size, TF_Status* status) {
  if (size % sizeof(Word)) {
    TF_SetStatus(status, TF_INVALID_ARGUMENT, "TENON: memset32 needs a multiple of 4 bytes");
  } else if (Fits(buffer, size, status)) {
    std::fill_n(static_cast<Word*>(buffer->opaque), size / sizeof(Word), pattern);
  }
}

void AddCopies(SP_StreamExecutor& executor) {
  executor.sync_memcpy_dtoh = ToHost;
  executor.sync_memcpy_htod = ToDevice;
  executor.sync_memcpy_dtod = OnDevice;
  executor.memcpy_dtoh = OnStream<ToHost>;
  executor.memcpy_htod = OnStream<ToDevice>;
  executor.memcpy_dtod = OnStream<OnDevice>;
  executor.memset = Fill<uint8_t>;
  executor.memset32 = Fill<uint32_t>;
  executor.mem_zero = [](Device device, SP_Stream stream, Buffer* buffer, uint64_t size,
                         TF_Status* status) {
    Fill<uint8_t>(device, stream, buffer, 0, size, status);
  };
}

template <typename Object>
void Create(Device, Object** object, TF_Status*) {
  *object = new Object;
}

template <typename Object>
void Destroy(Device, Object* object) {
  delete object;
}

template <typename... Arguments>
void Nothing(Arguments...) {}

void GetStreamStatus(Device, SP_Stream stream, TF_Status* status) {
  std::lock_guard lock(stream->mutex);
  TF_SetStatus(status, stream->code, stream->message.c_str());
}

TF_Bool HostCallback(Device, SP_Stream stream, SE_StatusCallbackFn callback, void* argument) {
  const std::unique_ptr<TF_Status, void (*)(TF_Status*)> status(TF_NewStatus(), TF_DeleteStatus);
  callback(argument, status.get());
  std::lock_guard lock(stream->mutex);
  if (stream->code == TF_OK) {
    stream->code = TF_GetCode(status.get());
    stream->message = TF_Message(status.get());
  }
  return true;
}

void AddStreams(SP_StreamExecutor& executor) {
  executor.create_stream = Create;
  executor.destroy_stream = Destroy;
  executor.create_stream_dependency = Nothing;
  executor.get_stream_status = executor.block_host_until_done = GetStreamStatus;
  executor.synchronize_all_activity = Nothing;
  executor.host_callback = HostCallback;

  executor.create_event = Create;
  executor.destroy_event = Destroy;
  executor.get_event_status = [](Device, SP_Event) { return SE_EVENT_COMPLETE; };
  executor.record_event = executor.wait_for_event = Nothing;
  executor.block_host_for_event = Nothing;

  executor.create_timer = Create;
  executor.destroy_timer = Destroy;
  executor.start_timer = [](Device, SP_Stream, SP_Timer timer, TF_Status*) {
    timer->start = timer->stop = std::chrono::steady_clock::now();
  };
  executor.stop_timer = [](Device, SP_Stream, SP_Timer timer, TF_Status*) {
    timer->stop = std::chrono::steady_clock::now();
  };
}

void CreateStreamExecutor(const SP_Platform*, SE_CreateStreamExecutorParams* params, TF_Status*) {
  SP_StreamExecutor& executor = *params->stream_executor;
  // TensorFlow says how large its struct is, and older releases end before this callback.
  if (executor.struct_size >= TF_OFFSET_OF_END(SP_StreamExecutor, create_stream_with_options)) {
    // With no queues, priorities have nothing to order.
    executor.create_stream_with_options = [](Device device, const SP_StreamOptions*,
                                             SP_Stream* stream,
                                             TF_Status* status) { Create(device, stream, status); };
  }
  AddMemory(executor);
  AddCopies(executor);
  AddStreams(executor);
}

void CreateDevice(const SP_Platform*, SE_CreateDeviceParams* params, TF_Status* status) {
  if (params->ordinal < 0 || params->ordinal >= DeviceCount()) {
    const std::string message = "TENON: there is no device " + std::to_string(params->ordinal);
    return TF_SetStatus(status, TF_INVALID_ARGUMENT, message.c_str());
  }
  *params->device = {
      SP_DEVICE_STRUCT_SIZE, nullptr, params->ordinal, &Memory::OfDevice(params->ordinal),
      "CPU vector units",    "Tenon", "0000:00:00.0"};
}

}  // namespace

void InitPlatform(SE_PlatformRegistrationParams* params, TF_Status*) {
  SP_Platform& platform = *params->platform;
  platform.struct_size = SP_PLATFORM_STRUCT_SIZE;
  platform.name = platform.type = kDeviceType;
  platform.supports_unified_memory = true;
  // BFC keeps what was freed, and stalls for 10 s before it reports that memory is out.
  platform.use_bfc_allocator = false;

  SP_PlatformFns& functions = *params->platform_fns;
  functions.struct_size = SP_PLATFORM_FNS_STRUCT_SIZE;
  functions.get_device_count = [](const SP_Platform*, int* count, TF_Status*) {
    *count = DeviceCount();
  };
  functions.create_device = CreateDevice;
  functions.destroy_device = Nothing;
  // The NUMA node, bandwidth and GFLOP/s are optional, and are the CPU's.
  functions.create_device_fns = [](const SP_Platform*, SE_CreateDeviceFnsParams* out, TF_Status*) {
    out->device_fns->struct_size = SP_DEVICE_FNS_STRUCT_SIZE;
  };
  functions.destroy_device_fns = Nothing;
  functions.create_stream_executor = CreateStreamExecutor;
  functions.destroy_stream_executor = Nothing;
  functions.create_timer_fns = [](const SP_Platform*, SP_TimerFns* out, TF_Status*) {
    out->struct_size = SP_TIMER_FNS_STRUCT_SIZE;
    out->nanoseconds = [](SP_Timer timer) -> uint64_t {
      return std::chrono::nanoseconds(timer->stop - timer->start).count();
    };
  };
  functions.destroy_timer_fns = Nothing;
  params->destroy_platform = Nothing;
  params->destroy_platform_fns = Nothing;
}

}  // namespace tenon
