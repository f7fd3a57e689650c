// MaxPoolGrad in two steps, of which only the first reads the pool's input; see compute/pool.h.

#ifndef TENON_PLUGIN_KERNELS_POOL_H_
#define TENON_PLUGIN_KERNELS_POOL_H_

#include <optional>

#include "plugin/kernels/kernel.h"

namespace tenon::kernels {

struct SplitPoolGradient {
  Step winners;  // Of the pool's input.
  Step route;    // Of the winners and the output's gradient.
};

// Declines as the kernel does.
std::optional<SplitPoolGradient> SplitMaxPoolGradient(const Request& request);

}  // namespace tenon::kernels

#endif  // TENON_PLUGIN_KERNELS_POOL_H_
