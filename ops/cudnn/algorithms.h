// Which of cuDNN's algorithms a convolution may use, and a cache of the answers.

#ifndef TENON_OPS_CUDNN_ALGORITHMS_H_
#define TENON_OPS_CUDNN_ALGORITHMS_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "ops/cudnn/api.h"
#include "ops/cudnn/descriptors.h"
#include "ops/cudnn/geometry.h"
#include "ops/cudnn/status.h"

namespace tenon::cudnn {

// What is computed: y, the gradient for x, or the gradient for the filters.
enum class Pass { kForward, kBackwardData, kBackwardFilter };

// All that the choice of an algorithm depends on, besides the GPU.
struct Problem {
  Pass pass;
  Geometry geometry;
  Math math;
  bool deterministic;
};

struct Algorithm {
  int number;
  size_t workspace_bytes;
};

// Remembers the problems that were last asked about. Not thread-safe.
class AlgorithmCache {
 public:
  // Far more than a model's layers, so only inputs of ever new sizes fill it.
  static constexpr size_t kCapacity = 1024;

  // Gives at least one algorithm, the one that cuDNN expects to be fastest first. Nothing is timed.
  Status Find(Handle* handle, const Problem& problem, const Descriptors& descriptors,
              std::vector<Algorithm>& algorithms);

 private:
  struct Entry {
    std::vector<Algorithm> algorithms;
    uint64_t last_use;
  };

  std::map<std::array<int, 16>, Entry> entries_;
  uint64_t uses_ = 0;
};

}  // namespace tenon::cudnn

#endif  // TENON_OPS_CUDNN_ALGORITHMS_H_
