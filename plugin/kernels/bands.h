// Runs a chain of convolutions and pools depth first: a band of rows goes through all of them while
// it is in the second-level cache, and only the last one's result is written to memory.

#ifndef TENON_PLUGIN_KERNELS_BANDS_H_
#define TENON_PLUGIN_KERNELS_BANDS_H_

#include <functional>
#include <memory>
#include <vector>

#include "plugin/compute/fused_loop.h"
#include "plugin/compute/window.h"
#include "plugin/kernels/kernel.h"

namespace tenon::kernels {

// A step that can compute any band of its result's rows from a band of its first input's.
struct Banded {
  Window window;
  int64_t features;
  // Takes `window`, or that of a band. It applies the epilogue, and cannot decline.
  std::function<void(const Call& call, const Window& window)> run;
};

// The step that computes all rows.
Step BandedStep(Banded banded);

// A flat loop that changes its buffer 0 in place. Its buffer 1 holds the numbers.
struct Activation {
  FusedLoop loop;
  std::vector<float> numbers;
};

// One of a chain. Its numbers are inputs of the chain's step, or -1. The images are input 0.
struct Stage {
  std::shared_ptr<const Banded> banded;
  int filter, packed, bias, center, scale, shift, residual;
  float high;
  std::optional<Activation> activation;  // After the epilogue.
};

// Whether `second` would gain from taking the result of `first` in bands.
bool GainsFromBands(const Banded& first, const Banded& second, int threads);
Step ChainInBands(std::vector<Stage> stages);

inline constexpr size_t kMostStages = 4;

}  // namespace tenon::kernels

#endif  // TENON_PLUGIN_KERNELS_BANDS_H_
