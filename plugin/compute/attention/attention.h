// Solves a Problem a block of queries at a time, so that the scores are never stored. The gradient
// computes them again, with the same bits.

#ifndef TENON_PLUGIN_COMPUTE_ATTENTION_ATTENTION_H_
#define TENON_PLUGIN_COMPUTE_ATTENTION_ATTENTION_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "plugin/compute/attention/masks.h"
#include "plugin/compute/attention/problem.h"
#include "plugin/compute/attention/scores.h"
#include "plugin/compute/workers.h"

namespace tenon::attention {

class Attention {
 public:
  // The problem has at most Scores::kMostOps ops, and at most kMostMatmuls dots and outputs.
  explicit Attention(Problem problem);

  // Thread-safe. For one thread count, the results are the same on every run.
  void Run(const Workers& workers, const void* const* inputs, void* const* results) const;

  static constexpr int kMostMatmuls = 12;

 private:
  class Task;

  // Where a dot or an output has its memory, in that of a task.
  struct Matmul {
    int index;
    int64_t panels, sums = -1;  // The second is -1 for sums that go straight to the result.
    std::vector<int64_t> sum_rows = {};  // Offsets.
  };

  const Problem problem_;
  const bool sums_queries_;
  int64_t height_;  // Of a block.
  std::optional<Masks> masks_;
  Scores scores_;
  std::vector<Matmul> dots_, outputs_;
  std::vector<int64_t> key_numbers_;  // 0, 1, 2 and so on.
  int64_t sums_floats_ = 0;           // Of all sums over queries, for one member of the batch.
  int64_t task_floats_;
};

}  // namespace tenon::attention

#endif  // TENON_PLUGIN_COMPUTE_ATTENTION_ATTENTION_H_
