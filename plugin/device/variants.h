// Variant tensors (lists, ragged tensors, optionals, datasets) between the CPU and the device.

#ifndef TENON_PLUGIN_DEVICE_VARIANTS_H_
#define TENON_PLUGIN_DEVICE_VARIANTS_H_

namespace tenon {

// Makes a variant that crosses devices share its contents, as it does between two CPUs.
// TensorFlow's own copies refuse strings, crash on some nested values, and do not exist for
// datasets. The change is process-wide, so call this only if every device uses host memory.
void ShareVariantsBetweenDevices();

}  // namespace tenon

#endif  // TENON_PLUGIN_DEVICE_VARIANTS_H_
