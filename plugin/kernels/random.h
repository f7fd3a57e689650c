// Uniform random floats, as TensorFlow draws them on a CPU.

#ifndef TENON_PLUGIN_KERNELS_RANDOM_H_
#define TENON_PLUGIN_KERNELS_RANDOM_H_

#include <atomic>
#include <cstdint>
#include <memory>

#include "plugin/kernels/kernel.h"

namespace tenon::kernels {

// (key, counter) -> float[shape]. They are one and two uint64.
Step UniformStep(const Shape& shape);

// What a stateful random op keeps from one run to the next.
struct RandomStream {
  explicit RandomStream(const ir::Node& node);

  uint64_t key, upper_counter;
  std::atomic<uint64_t> drawn{0};  // Floats.
};

// () -> uint64[3]: the key and the counter from which the stream's next `count` floats come.
Step ReserveStep(std::shared_ptr<RandomStream> stream, int64_t count);

}  // namespace tenon::kernels

#endif  // TENON_PLUGIN_KERNELS_RANDOM_H_
