#include "examples/minimal_device/platform.h"

#include <cstdint>
#include <cstdlib>

struct SP_Event_st {
  mini::driver::Event last;  // Null until it is recorded. TensorFlow reuses its events.
};

struct SP_Timer_st {
  mini::driver::Event start, stop;
};

namespace mini {
namespace {

using driver::Direction;
using Device = const SP_Device*;
using Buffer = SP_DeviceMemoryBase;

template <typename... Arguments>
void Nothing(Arguments...) {}

template <typename Object>
void Create(Device, Object** object, TF_Status*) {
  *object = new Object;
}

template <typename Object>
void Destroy(Device, Object* object) {
  delete object;
}

void AddMemory(SP_StreamExecutor& executor) {
  executor.allocate = [](Device, uint64_t size, int64_t, Buffer* buffer) {
    void* address = driver::Allocate(size);
    *buffer = {SP_DEVICE_MEMORY_BASE_STRUCT_SIZE, nullptr, address, address ? size : 0};
  };
  executor.deallocate = [](Device, Buffer* buffer) { driver::Free(buffer->opaque); };
  executor.host_memory_allocate = [](Device, uint64_t size) -> void* {
    constexpr uint64_t kMost = uint64_t{1} << 38;
    void* data;  // TensorFlow's allocator for host memory aborts on a lesser alignment.
    return size <= kMost && posix_memalign(&data, 256, size) == 0 ? data : nullptr;
  };
  executor.host_memory_deallocate = [](Device, void* data) { std::free(data); };
  executor.get_allocator_stats = [](Device, SP_AllocatorStats* stats) -> TF_Bool {
    const driver::MemoryUsage usage = driver::GetMemoryUsage();
    *stats = {SP_ALLOCATORSTATS_STRUCT_SIZE, usage.allocations, usage.in_use, usage.peak,
              usage.largest};
    return true;
  };
  executor.device_memory_usage = [](Device, int64_t* free, int64_t* total) -> TF_Bool {
    const driver::MemoryUsage usage = driver::GetMemoryUsage();
    *total = usage.capacity;
    *free = usage.capacity - usage.in_use;
    return true;
  };
}

void BlockUntilDone(Device, SP_Stream stream, TF_Status* status) {
  driver::Synchronize(driver::Record(stream->queue)).CopyTo(status);
}

void AddCopies(SP_StreamExecutor& executor) {
  executor.memcpy_htod = [](Device, SP_Stream stream, Buffer* to, const void* from, uint64_t size,
                            TF_Status*) {
    driver::Copy({stream->queue, "memcpy_htod"}, Direction::kToDevice, to->opaque, from, size);
  };
  executor.memcpy_dtod = [](Device, SP_Stream stream, Buffer* to, const Buffer* from, uint64_t size,
                            TF_Status*) {
    driver::Copy({stream->queue, "memcpy_dtod"}, Direction::kOnDevice, to->opaque, from->opaque,
                 size);
  };
  executor.memcpy_dtoh = [](Device device, SP_Stream stream, void* to, const Buffer* from,
                            uint64_t size, TF_Status* status) {
    driver::Copy({stream->queue, "memcpy_dtoh"}, Direction::kToHost, to, from->opaque, size);
    // This status is the last way to tell TensorFlow that the value was never computed.
    BlockUntilDone(device, stream, status);
  };
  executor.sync_memcpy_htod = [](Device, Buffer* to, const void* from, uint64_t size,
                                 TF_Status* status) {
    driver::CopyNow(Direction::kToDevice, to->opaque, from, size).CopyTo(status);
  };
  executor.sync_memcpy_dtod = [](Device, Buffer* to, const Buffer* from, uint64_t size,
                                 TF_Status* status) {
    driver::CopyNow(Direction::kOnDevice, to->opaque, from->opaque, size).CopyTo(status);
  };
  executor.sync_memcpy_dtoh = [](Device, void* to, const Buffer* from, uint64_t size,
                                 TF_Status* status) {
    driver::CopyNow(Direction::kToHost, to, from->opaque, size).CopyTo(status);
  };
  executor.mem_zero = [](Device, SP_Stream stream, Buffer* to, uint64_t size, TF_Status*) {
    driver::Fill({stream->queue, "mem_zero"}, to->opaque, 0, size);
  };
  executor.memset = [](Device, SP_Stream stream, Buffer* to, uint8_t byte, uint64_t size,
                       TF_Status*) {
    driver::Fill({stream->queue, "memset"}, to->opaque, byte * 0x01010101u, size);
  };
  executor.memset32 = [](Device, SP_Stream stream, Buffer* to, uint32_t word, uint64_t size,
                         TF_Status* status) {
    if (size % 4) return TF_SetStatus(status, TF_INVALID_ARGUMENT, "MINI: memset32 of a part word");
    driver::Fill({stream->queue, "memset32"}, to->opaque, word, size);
  };
}

void AddStreams(SP_StreamExecutor& executor) {
  executor.create_stream = [](Device, SP_Stream* stream, TF_Status*) {
    *stream = new SP_Stream_st{driver::CreateStream()};
  };
  executor.destroy_stream = [](Device, SP_Stream stream) {
    driver::DestroyStream(stream->queue);
    delete stream;
  };
  executor.create_stream_dependency = [](Device, SP_Stream dependent, SP_Stream other, TF_Status*) {
    driver::Wait(dependent->queue, driver::Record(other->queue));
  };
  executor.get_stream_status = [](Device, SP_Stream stream, TF_Status* status) {
    driver::GetStatus(stream->queue).CopyTo(status);
  };
  executor.block_host_until_done = BlockUntilDone;
  executor.synchronize_all_activity = [](Device, TF_Status* status) {
    driver::SynchronizeDevice().CopyTo(status);
  };
  executor.host_callback = [](Device, SP_Stream stream, SE_StatusCallbackFn callback,
                              void* argument) -> TF_Bool {
    driver::AddHostCallback(stream->queue, [=] { return Call(callback, argument); });
    return true;
  };
}

void AddEventsAndTimers(SP_StreamExecutor& executor) {
  executor.create_event = Create;
  executor.destroy_event = Destroy;
  executor.record_event = [](Device, SP_Stream stream, SP_Event event, TF_Status*) {
    event->last = driver::Record(stream->queue);
  };
  // Never SE_EVENT_ERROR, on which TensorFlow aborts.
  executor.get_event_status = [](Device, SP_Event event) {
    return !event->last || driver::IsComplete(event->last) ? SE_EVENT_COMPLETE : SE_EVENT_PENDING;
  };
  executor.wait_for_event = [](Device, SP_Stream stream, SP_Event event, TF_Status*) {
    if (event->last) driver::Wait(stream->queue, event->last);
  };
  executor.block_host_for_event = [](Device, SP_Event event, TF_Status* status) {
    if (event->last) driver::Synchronize(event->last).CopyTo(status);
  };

  executor.create_timer = Create;
  executor.destroy_timer = Destroy;
  executor.start_timer = [](Device, SP_Stream stream, SP_Timer timer, TF_Status*) {
    timer->start = timer->stop = driver::Record(stream->queue);
  };
  executor.stop_timer = [](Device, SP_Stream stream, SP_Timer timer, TF_Status*) {
    timer->stop = driver::Record(stream->queue);
  };
}

}  // namespace

void InitPlatform(SE_PlatformRegistrationParams* params, TF_Status*) {
  SP_Platform& platform = *params->platform;
  platform.struct_size = SP_PLATFORM_STRUCT_SIZE;
  platform.name = platform.type = kDeviceType;
  // The driver then sees each tensor, so it can check every access and time every release.
  platform.use_bfc_allocator = false;

  SP_PlatformFns& functions = *params->platform_fns;
  functions.struct_size = SP_PLATFORM_FNS_STRUCT_SIZE;
  functions.get_device_count = [](const SP_Platform*, int* count, TF_Status*) { *count = 1; };
  functions.create_device = [](const SP_Platform*, SE_CreateDeviceParams* out, TF_Status* status) {
    if (out->ordinal != 0) return TF_SetStatus(status, TF_INVALID_ARGUMENT, "MINI has one device");
    *out->device = {SP_DEVICE_STRUCT_SIZE};
    out->device->hardware_name = "Simulated accelerator";
  };
  functions.create_device_fns = [](const SP_Platform*, SE_CreateDeviceFnsParams* out, TF_Status*) {
    out->device_fns->struct_size = SP_DEVICE_FNS_STRUCT_SIZE;
  };
  functions.create_stream_executor = [](const SP_Platform*, SE_CreateStreamExecutorParams* out,
                                        TF_Status*) {
    AddMemory(*out->stream_executor);
    AddCopies(*out->stream_executor);
    AddStreams(*out->stream_executor);
    AddEventsAndTimers(*out->stream_executor);
  };
  functions.create_timer_fns = [](const SP_Platform*, SP_TimerFns* out, TF_Status*) {
    out->struct_size = SP_TIMER_FNS_STRUCT_SIZE;
    out->nanoseconds = [](SP_Timer timer) {
      return timer->start ? driver::NanosecondsBetween(timer->start, timer->stop) : 0;
    };
  };
  functions.destroy_device = Nothing;
  functions.destroy_device_fns = Nothing;
  functions.destroy_stream_executor = Nothing;
  functions.destroy_timer_fns = Nothing;
  params->destroy_platform = Nothing;
  params->destroy_platform_fns = Nothing;
}

}  // namespace mini
