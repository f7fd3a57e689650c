// Gives the timeline to TensorFlow's profiler, as one plane for each device.

#ifndef TENON_PLUGIN_TRACE_PROFILER_H_
#define TENON_PLUGIN_TRACE_PROFILER_H_

#include "tensorflow/c/experimental/pluggable_profiler/pluggable_profiler.h"

namespace tenon::trace {

void InitProfiler(TF_ProfilerRegistrationParams* params, const char* device_type);

}  // namespace tenon::trace

#endif  // TENON_PLUGIN_TRACE_PROFILER_H_
