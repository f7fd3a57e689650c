// The two CPU devices that stand beside a TENON device: the real one, and its twin.

#ifndef TENON_PLUGIN_DEVICE_CPU_H_
#define TENON_PLUGIN_DEVICE_CPU_H_

#include <memory>

namespace tensorflow {
class Device;
class DeviceBase;
struct SessionOptions;
}  // namespace tensorflow

namespace tenon {

// What a TENON device offers to the kernels that are built for it.
class CpuDevices {
 public:
  // Returns null unless the device is Tenon's, perhaps under another name.
  static CpuDevices* Of(tensorflow::DeviceBase& device);

  virtual tensorflow::Device& twin() = 0;
  // CPU:0 of the same task, which shares its resources with the device; or null if there is none.
  virtual tensorflow::Device* cpu() = 0;

 protected:
  virtual ~CpuDevices() = default;
};

// Returns a CPU, as far as a kernel can tell, with the name, memory and resources of `device`.
std::unique_ptr<tensorflow::Device> NewCpuTwin(const tensorflow::SessionOptions& options,
                                               tensorflow::Device& device);

// Returns a device that is like `cpu` in every way, but runs its kernels through RunKernel.
std::unique_ptr<tensorflow::Device> NewWatchedCpu(const tensorflow::SessionOptions& options,
                                                  std::unique_ptr<tensorflow::Device> cpu);

}  // namespace tenon

#endif  // TENON_PLUGIN_DEVICE_CPU_H_
