// The TensorFlow device on top of the StreamExecutor platform.

#ifndef TENON_PLUGIN_DEVICE_DEVICE_H_
#define TENON_PLUGIN_DEVICE_DEVICE_H_

namespace tenon {

// Outranks the factory that TensorFlow makes for the platform. That one's device hands each copy
// to another thread (about 100 µs), reports no memory figures and ignores set_visible_devices.
//
// Beside the device, the CPUs run their kernels through RunKernel too. With `always_watch_cpus`
// they do so even where the device is hidden.
void RegisterDeviceFactory(bool always_watch_cpus);

}  // namespace tenon

#endif  // TENON_PLUGIN_DEVICE_DEVICE_H_
