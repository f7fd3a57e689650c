// The full names of the devices that are one machine: a task's CPU:0 and its TENON devices.

#ifndef TENON_PLUGIN_DEVICE_NAMES_H_
#define TENON_PLUGIN_DEVICE_NAMES_H_

#include <optional>
#include <string>
#include <string_view>

namespace tenon {

// "/job:a/replica:0/task:1" of "/job:a/replica:0/task:1/device:CPU:0".
std::string_view TaskOf(std::string_view device);

bool IsTenon(std::string_view device);
bool IsFirstCpu(std::string_view device);
std::string FirstCpuBeside(std::string_view device);

// Whether two different devices have the same memory and the same resources.
bool AreOneMachine(std::string_view a, std::string_view b);

// A name that TensorFlow's graph optimizers take for a CPU's, and that no real device has. They
// copy it to the nodes that they make, so it says of each result which TENON device it belongs on.
std::string CpuAlias(std::string_view tenon_device);
// Returns the TENON device that the name is an alias of, if it is one.
std::optional<std::string> FromCpuAlias(std::string_view device);

// TensorFlow runs an eager op as a function of one node, under such a name.
inline bool IsEagerOp(std::string_view function) { return function.rfind("__wrapped__", 0) == 0; }

}  // namespace tenon

#endif  // TENON_PLUGIN_DEVICE_NAMES_H_
