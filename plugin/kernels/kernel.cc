#include "plugin/kernels/kernel.h"

#include <map>

namespace tenon {
namespace {

// Written only while the library loads.
std::map<std::string, KernelFactory>& Registry() {
  static auto* registry = new std::map<std::string, KernelFactory>;
  return *registry;
}

}  // namespace

bool RegisterTunedKernel(std::initializer_list<const char*> ops, KernelFactory factory) {
  for (const char* op : ops) Registry()[op] = factory;
  return true;
}

KernelFactory FindTunedKernel(const std::string& op) {
  const auto found = Registry().find(op);
  return found == Registry().end() ? nullptr : found->second;
}

std::vector<std::string> TunedOps() {
  std::vector<std::string> ops;
  for (const auto& [op, factory] : Registry()) ops.push_back(op);
  return ops;
}

}  // namespace tenon
