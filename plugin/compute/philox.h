// TensorFlow's uniform random floats, bit for bit: Philox 4x32 with ten rounds (Salmon and others,
// 2011). Each group of four floats comes from the next value of a 128-bit counter.

#ifndef TENON_PLUGIN_COMPUTE_PHILOX_H_
#define TENON_PLUGIN_COMPUTE_PHILOX_H_

#include <cstdint>
#include <cstring>

#include "plugin/compute/workers.h"

namespace tenon {

struct Philox {
  // From the 8 and the 16 bytes that TensorFlow's tensors hold.
  static Philox From(const void* key, const void* counter) {
    Philox state;
    std::memcpy(state.key, key, sizeof state.key);
    std::memcpy(&state.counter, counter, sizeof state.counter);
    return state;
  }

  uint32_t key[2];
  unsigned __int128 counter;
};

// Fills `output` with floats in [0, 1).
void RandomUniform(const Workers& workers, const Philox& state, int64_t count, float* output);
// Writes `count` of the same floats from number `first` on, on the caller's thread.
void DrawUniform(const Philox& state, int64_t first, int64_t count, float* output);

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_PHILOX_H_
