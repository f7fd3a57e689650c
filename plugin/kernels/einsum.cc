// Einsum, where it is a batch of matmuls.

#include "plugin/kernels/equation.h"
#include "plugin/kernels/kernel.h"

namespace tenon::kernels {
namespace {

std::optional<Step> Einsum(const Request& request) {
  if (request.inputs.size() != 2) return std::nullopt;
  const std::optional<Contraction> contraction =
      ReadEquation(request.node.Get<std::string>("equation"), request.inputs[0], request.inputs[1]);
  if (!contraction) return std::nullopt;
  return Contract(*contraction, request.inputs[0].type);
}

TENON_KERNEL("Einsum", Einsum, Kernel::kAnyStrides);

}  // namespace
}  // namespace tenon::kernels
