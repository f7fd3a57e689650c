// The TensorFlow device on top of the StreamExecutor platform.

#ifndef TENON_PLUGIN_DEVICE_DEVICE_H_
#define TENON_PLUGIN_DEVICE_DEVICE_H_

namespace tenon {

// Outranks the factory that TensorFlow makes for the platform. That one's device hands each copy
// to another thread (about 100 µs), reports no memory figures and ignores set_visible_devices.
//
// The CPU that shares its resources with the device runs its kernels through RunKernel. With
// `watch_every_cpu` all CPUs do, even where the device is hidden.
void RegisterDeviceFactory(bool watch_every_cpu);

}  // namespace tenon

#endif  // TENON_PLUGIN_DEVICE_DEVICE_H_
