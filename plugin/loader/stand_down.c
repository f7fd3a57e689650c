#include "plugin/loader/stand_down.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// Stands for every callback that TensorFlow requires but, with no device, never depends on.
static void Nothing(void) {}

#define NOTHING(field) field = (__typeof__(field))Nothing

// Registering a name twice aborts. The name is spelled from its own address, which is never
// freed and so is unique across copies of the library, in letters, since digits abort too.
static const char* UniqueName(void) {
  static const char kPrefix[] = "TENON_OFF_";
  char* name = calloc(sizeof kPrefix + 2 * sizeof(uintptr_t), 1);
  if (!name) return "TENON_OFF";
  char* end = strcpy(name, kPrefix) + strlen(kPrefix);
  for (uintptr_t rest = (uintptr_t)name; rest; rest /= 16) *end++ = (char)('A' + rest % 16);
  return name;
}

static void CountDevices(const SP_Platform* platform, int* count, TF_Status* status) { *count = 0; }

static void CreateDeviceFns(const SP_Platform* platform, SE_CreateDeviceFnsParams* params,
                            TF_Status* status) {
  params->device_fns->struct_size = SP_DEVICE_FNS_STRUCT_SIZE;
}

static void CreateStreamExecutor(const SP_Platform* platform, SE_CreateStreamExecutorParams* params,
                                 TF_Status* status) {
  // Every release ends its required callbacks with host_callback. Later fields are left alone,
  // since an older TensorFlow has no room for them.
  void (*nothing)(void) = Nothing;
  char* executor = (char*)params->stream_executor;
  const size_t size = TF_OFFSET_OF_END(SP_StreamExecutor, host_callback);
  for (size_t at = offsetof(SP_StreamExecutor, allocate); at < size; at += sizeof nothing) {
    memcpy(executor + at, &nothing, sizeof nothing);
  }
  params->stream_executor->struct_size = size;
}

static void CreateTimerFns(const SP_Platform* platform, SP_TimerFns* timer, TF_Status* status) {
  timer->struct_size = SP_TIMER_FNS_STRUCT_SIZE;
  NOTHING(timer->nanoseconds);
}

void StandDownPlatform(SE_PlatformRegistrationParams* params, TF_Status* status) {
  params->platform->struct_size = SP_PLATFORM_STRUCT_SIZE;
  params->platform->name = params->platform->type = UniqueName();
  SP_PlatformFns* functions = params->platform_fns;
  functions->struct_size = SP_PLATFORM_FNS_STRUCT_SIZE;
  functions->get_device_count = CountDevices;
  functions->create_device_fns = CreateDeviceFns;
  functions->create_stream_executor = CreateStreamExecutor;
  functions->create_timer_fns = CreateTimerFns;
  NOTHING(functions->create_device);
  NOTHING(functions->destroy_device);
  NOTHING(functions->destroy_device_fns);
  NOTHING(functions->destroy_stream_executor);
  NOTHING(functions->destroy_timer_fns);
  NOTHING(params->destroy_platform);
  NOTHING(params->destroy_platform_fns);
}

static void CollectNothing(const TP_Profiler* profiler, uint8_t* buffer, size_t* size,
                           TF_Status* status) {
  *size = 0;  // TensorFlow does not initialize it.
}

void StandDownProfiler(TF_ProfilerRegistrationParams* params, TF_Status* status) {
  params->profiler->struct_size = TP_PROFILER_STRUCT_SIZE;
  params->profiler->device_type = UniqueName();
  params->profiler_fns->struct_size = TP_PROFILER_FNS_STRUCT_SIZE;
  params->profiler_fns->collect_data_xspace = CollectNothing;
  NOTHING(params->profiler_fns->start);
  NOTHING(params->profiler_fns->stop);
  NOTHING(params->destroy_profiler);
  NOTHING(params->destroy_profiler_fns);
}
