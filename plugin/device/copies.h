// How tensors cross between the CPU and a device, and between two devices.

#ifndef TENON_PLUGIN_DEVICE_COPIES_H_
#define TENON_PLUGIN_DEVICE_COPIES_H_

#include "plugin/device/memory.h"

namespace stream_executor {
class Stream;
}  // namespace stream_executor

namespace tensorflow {
class DeviceContext;
}  // namespace tensorflow

namespace tenon {

// Returns a context, with one reference, that copies on the calling thread.
tensorflow::DeviceContext* NewInlineContext(stream_executor::Stream* stream, Memory& memory);

// TensorFlow uses the first routine registered for a pair of device types. Its own, which would
// take our context for one of its class, comes once SE_InitPlugin has returned.
void RegisterCopiesBetweenDevices();

}  // namespace tenon

#endif  // TENON_PLUGIN_DEVICE_COPIES_H_
