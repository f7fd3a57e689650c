// A few rows times quantized weights, as in generating text. Each code is read once for each row,
// where it lies, and decoded in a register.

#ifndef TENON_PLUGIN_COMPUTE_GEMV_CODES_H_
#define TENON_PLUGIN_COMPUTE_GEMV_CODES_H_

#include "plugin/compute/stored_matrix.h"

namespace tenon {

// As MultiplyStored. Returns false, and has done nothing, unless the product suits. The scale
// applies to a group's sum and not to each weight, and no weight is rounded.
bool MultiplyByCodes(const Workers& workers, const Product& product, const StoredMatrix& b);

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_GEMV_CODES_H_
