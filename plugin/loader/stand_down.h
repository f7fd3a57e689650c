// How a plugin declines to load. An error status or a missing field from an entry point aborts
// the process, so it registers a platform that has no devices; TensorFlow then behaves as stock.

#ifndef TENON_PLUGIN_LOADER_STAND_DOWN_H_
#define TENON_PLUGIN_LOADER_STAND_DOWN_H_

#include "tensorflow/c/experimental/pluggable_profiler/pluggable_profiler.h"
#include "tensorflow/c/experimental/stream_executor/stream_executor.h"

#ifdef __cplusplus
extern "C" {
#endif

// An SE_InitPlugin that registers no device, under a name that no other call uses.
void StandDownPlatform(SE_PlatformRegistrationParams* params, TF_Status* status);

// A TF_InitProfiler that records nothing.
void StandDownProfiler(TF_ProfilerRegistrationParams* params, TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif  // TENON_PLUGIN_LOADER_STAND_DOWN_H_
