#include "plugin/device/names.h"

#include <charconv>

#include "plugin/device/stream_executor.h"

namespace tenon {
namespace {

constexpr std::string_view kPrefix = "/device:", kCpu = "CPU";
constexpr int kFirstAlias = 1'000'000;

// Returns the device's number if it is of that type, and otherwise -1.
int NumberOf(std::string_view device, std::string_view type) {
  const std::string_view task = TaskOf(device);
  if (task.empty()) return -1;
  const std::string_view rest = device.substr(task.size() + kPrefix.size());
  int number = -1;
  if (rest.size() > type.size() && rest.substr(0, rest.find(':')) == type)
    std::from_chars(rest.data() + type.size() + 1, rest.data() + rest.size(), number);
  return number;
}

std::string Beside(std::string_view device, std::string_view type, int number) {
  return std::string(TaskOf(device)).append(kPrefix).append(type) + ":" + std::to_string(number);
}

}  // namespace

std::string_view TaskOf(std::string_view device) {
  const size_t end = device.rfind(kPrefix);
  return device.substr(0, end == std::string_view::npos ? 0 : end);
}

bool IsTenon(std::string_view device) { return NumberOf(device, kDeviceType) >= 0; }
bool IsFirstCpu(std::string_view device) { return NumberOf(device, kCpu) == 0; }
std::string FirstCpuBeside(std::string_view device) { return Beside(device, kCpu, 0); }

bool AreOneMachine(std::string_view a, std::string_view b) {
  return a != b && TaskOf(a) == TaskOf(b) && (IsTenon(a) || IsFirstCpu(a)) &&
         (IsTenon(b) || IsFirstCpu(b));
}

std::string CpuAlias(std::string_view tenon_device) {
  return Beside(tenon_device, kCpu, kFirstAlias + NumberOf(tenon_device, kDeviceType));
}

std::optional<std::string> FromCpuAlias(std::string_view device) {
  const int number = NumberOf(device, kCpu) - kFirstAlias;
  return number < 0 ? std::nullopt : std::optional(Beside(device, kDeviceType, number));
}

}  // namespace tenon
