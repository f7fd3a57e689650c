// The driver, presented through TensorFlow's StreamExecutor C API.

#ifndef MINI_PLATFORM_H_
#define MINI_PLATFORM_H_

#include "examples/minimal_device/driver.h"
#include "tensorflow/c/experimental/stream_executor/stream_executor.h"

// TensorFlow declares this type and leaves its contents to the plugin.
struct SP_Stream_st {
  mini::driver::Stream* queue;
};

namespace mini {

inline constexpr char kDeviceType[] = "MINI";

// Fills in the platform, as SE_InitPlugin must.
void InitPlatform(SE_PlatformRegistrationParams* params, TF_Status* status);

}  // namespace mini

#endif  // MINI_PLATFORM_H_
