#include "plugin/kernels/kernel.h"

#include <map>

namespace tenon::kernels {
namespace {

// Written only while the library loads.
std::map<std::string, Kernel>& Registry() {
  static auto* registry = new std::map<std::string, Kernel>;
  return *registry;
}

}  // namespace

bool RegisterKernel(const char* op, Kernel kernel) { return Registry().emplace(op, kernel).second; }

const Kernel* FindKernel(const std::string& op) {
  const auto found = Registry().find(op);
  return found == Registry().end() ? nullptr : &found->second;
}

std::vector<std::string> KernelOps() {
  std::vector<std::string> ops;
  for (const auto& [op, kernel] : Registry()) ops.push_back(op);
  return ops;
}

}  // namespace tenon::kernels
