// The device, through TensorFlow's StreamExecutor C API.

#ifndef TENON_PLUGIN_DEVICE_STREAM_EXECUTOR_H_
#define TENON_PLUGIN_DEVICE_STREAM_EXECUTOR_H_

#include "tensorflow/c/experimental/stream_executor/stream_executor.h"

namespace tenon {

inline constexpr char kDeviceType[] = "TENON";

// Fills in the platform, as SE_InitPlugin must. The platform's name is the device type.
void InitPlatform(SE_PlatformRegistrationParams* params, TF_Status* status);

}  // namespace tenon

#endif  // TENON_PLUGIN_DEVICE_STREAM_EXECUTOR_H_
