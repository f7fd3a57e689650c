// Turns the input gradient of a strided convolution into convolutions of stride 1.

#ifndef TENON_PLUGIN_COMPUTE_PHASES_H_
#define TENON_PLUGIN_COMPUTE_PHASES_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "plugin/compute/window.h"
#include "plugin/compute/workers.h"

namespace tenon {

// The inputs at p, p + stride, ... get their gradient through some of the taps alone: last_tap,
// last_tap - tap_step and so on. `extent` slides those over the output gradient.
struct Phase {
  Extent extent;
  int64_t last_tap, tap_step;
};

struct Phases {
  Phase z, y, x;
};

// Whether the stride passes over inputs that no tap reaches.
bool HasIdlePhase(const Window& window);

// The combinations that some tap reaches, in the order of ForEachPhase.
std::vector<Phases> PhasesOf(const Window& window);

// Calls `convolve` for each combination of phases, and zeroes the pixels of `input_gradient` that
// no tap reaches.
void ForEachPhase(const Workers& workers, const Window& window, float* input_gradient,
                  const std::function<void(const Phases&, const Destination&)>& convolve);

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_PHASES_H_
