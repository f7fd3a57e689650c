// Reads an Einsum of two operands as a batch of matmuls, with no operand transposed.

#ifndef TENON_PLUGIN_KERNELS_EQUATION_H_
#define TENON_PLUGIN_KERNELS_EQUATION_H_

#include <optional>
#include <string>

#include "plugin/kernels/contraction.h"
#include "plugin/kernels/kernel.h"

namespace tenon::kernels {

// Returns nothing for what is not such a batch: a label that is repeated, broadcast or summed
// in one operand alone, a result whose last label is a batch, or an operand with no elements.
std::optional<Contraction> ReadEquation(const std::string& equation, const Input& left,
                                        const Input& right);

}  // namespace tenon::kernels

#endif  // TENON_PLUGIN_KERNELS_EQUATION_H_
