// A CUDA stream tells its cudaStream_t, but a plugin's stream inherits an answer of null.
// Preloaded, this library replaces that answer, so that the op needs no code for the tests.

#include "examples/minimal_device/platform.h"
#include "tensorflow/c/experimental/stream_executor/stream_executor_internal.h"

namespace stream_executor {

// Every stream of the process is the simulator's.
Stream::PlatformSpecificHandle StreamCommon::platform_specific_handle() const {
  return {static_cast<CStream*>(const_cast<StreamCommon*>(this))->Handle()->queue};
}

}  // namespace stream_executor
