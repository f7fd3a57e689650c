// One pass over memory. It goes tile by tile, running each step on a whole tile before the next,
// so that intermediate values stay in the first-level cache and dispatch costs little.

#ifndef TENON_PLUGIN_COMPUTE_FUSION_LOOP_H_
#define TENON_PLUGIN_COMPUTE_FUSION_LOOP_H_

#include <cstdint>
#include <vector>

#include "plugin/compute/elementwise.h"
#include "plugin/compute/runtime.h"

namespace tenon::fusion {

struct Loop {
  // A buffer, as the loop walks it.
  struct Access {
    int buffer;
    std::vector<int64_t> strides;  // One for each of `sizes`; 0 where it is broadcast or summed.
    bool is_bool = false;
  };

  // Lanes number the tiles in flight: first one for each load, then one for each step.
  struct Step {
    ElementFunction function;  // Null for a sum.
    std::vector<int> lanes;
    int tile = -1;   // Where the result goes; a result of floats that is stored needs none.
    int store = -1;  // An index into `stores`, or for a sum into `sums`.
  };

  struct Sum {
    Access to;
    int64_t size;
    double divisor;
  };

  // Sums are added in float64, and in an order that only the thread count decides.
  void Run(const Runtime& runtime, void* const* buffers) const;

  std::vector<int64_t> sizes;  // At least two.
  std::vector<Access> loads, stores;
  std::vector<Step> steps;
  std::vector<Sum> sums;
  int tiles = 0;     // That steps use.
  int64_t cost = 0;  // Of one element, for Runtime::ParallelRanges.
};

}  // namespace tenon::fusion

#endif  // TENON_PLUGIN_COMPUTE_FUSION_LOOP_H_
