// Einsum, where it is a batch of matrix products.

#include "plugin/kernels/equation.h"
#include "plugin/kernels/kernel.h"

namespace tenon {
namespace {

struct Einsum : Kernel {
  explicit Einsum(const Attributes& attributes) : equation(attributes.String("equation")) {}

  Outcome Compute(Context& context) const override {
    if (context.input_count() != 2) return Outcome::kDeclined;
    const std::optional<Contraction> product =
        ReadEquation(equation, context.input(0), context.input(1));
    return product ? Contract(context, *product) : Outcome::kDeclined;
  }

  const std::string equation;
};

TENON_KERNEL(Einsum, "Einsum");

}  // namespace
}  // namespace tenon
