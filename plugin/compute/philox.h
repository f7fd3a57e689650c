// TensorFlow's uniform random floats, bit for bit: Philox 4x32 with ten rounds (Salmon and others,
// 2011). Each group of four floats comes from the next value of a 128-bit counter.

#ifndef TENON_PLUGIN_COMPUTE_PHILOX_H_
#define TENON_PLUGIN_COMPUTE_PHILOX_H_

#include <cstdint>

#include "plugin/compute/workers.h"

namespace tenon {

struct Philox {
  // Whether the counter's lowest word can step through `count` floats without a carry.
  bool Reaches(int64_t count) const {
    return counter[0] + CeilDiv(count, 4) + 64 < int64_t{1} << 32;
  }

  uint32_t key[2], counter[4];  // Lowest word first.
};

// Fills `output` with floats in [0, 1). `state` must reach that many.
void RandomUniform(const Workers& workers, const Philox& state, int64_t count, float* output);

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_PHILOX_H_
