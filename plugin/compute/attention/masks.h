// Finds the keys that a mask rules out for a whole block of queries, so that they can be skipped.
//
// No form of mask is matched. The softmax's input is computed with every dot taken as 0, which
// leaves the mask and any bias. A key that then lies far below the largest of its row has a weight
// of exactly 0, as long as the dots are too small to close the gap.

#ifndef TENON_PLUGIN_COMPUTE_ATTENTION_MASKS_H_
#define TENON_PLUGIN_COMPUTE_ATTENTION_MASKS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "plugin/compute/attention/problem.h"
#include "plugin/compute/attention/scores.h"
#include "plugin/compute/workers.h"

namespace tenon::attention {

class Masks {
 public:
  // Returns nothing if there is no mask, or if a key of weight 0 could still change an output.
  static std::optional<Masks> Of(const Problem& problem, int64_t block_height);

  int64_t range_count() const { return static_cast<int64_t>(examples_.size()) * blocks_; }
  // Returns false if memory runs out.
  bool FindRanges(const Workers& workers, const void* const* inputs, Range* ranges) const;
  // The keys that count for a block of queries.
  Range KeysOf(const Range* ranges, int64_t batch, int64_t block) const {
    return ranges[mask_of_batch_[batch] * blocks_ + block % blocks_];
  }
  // Whether this member's values are finite, and small enough for the ranges to hold.
  bool Holds(const Problem& problem, const void* const* inputs, int64_t batch) const;

 private:
  Masks(const Problem& problem, std::vector<Op> ops, int64_t block_height, double gain);

  int result_;
  int64_t queries_, keys_, height_, blocks_;  // There is one query if all have the same mask.
  double gain_;                               // How far a change of 1 in the dots can move a score.
  Scores scores_;
  std::vector<int64_t> mask_of_batch_;
  std::vector<int64_t> examples_;  // By mask: a member of the batch that has it.
};

}  // namespace tenon::attention

#endif  // TENON_PLUGIN_COMPUTE_ATTENTION_MASKS_H_
