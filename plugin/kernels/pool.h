// The steps of max pools that are not one op each.

#ifndef TENON_PLUGIN_KERNELS_POOL_H_
#define TENON_PLUGIN_KERNELS_POOL_H_

#include <optional>

#include "plugin/compute/window.h"
#include "plugin/kernels/kernel.h"

namespace tenon::kernels {

// MaxPoolGrad in two steps, of which only the first reads the pool's input; see compute/pool.h.
struct SplitPoolGradient {
  Step winners;  // Of the pool's input.
  Step route;    // Of the winners and the output's gradient.
};

// Declines as the kernel does.
std::optional<SplitPoolGradient> SplitMaxPoolGradient(const Request& request);

// A max pool whose padding is zeros, for a chain (bands.h): it passes over a NaN, and never
// declines. Returns nothing if some window holds no input.
std::optional<Step> MaxPoolWithZeros(const Window& window);

}  // namespace tenon::kernels

#endif  // TENON_PLUGIN_KERNELS_POOL_H_
