// Runs the program of a Problem on a block of queries, a few rows at a time, so that all but the
// matrices which are multiplied stay in the first-level cache.

#ifndef TENON_PLUGIN_COMPUTE_ATTENTION_SCORES_H_
#define TENON_PLUGIN_COMPUTE_ATTENTION_SCORES_H_

#include <cstdint>
#include <vector>

#include "plugin/compute/attention/problem.h"

namespace tenon::attention {

// The part of the scores that is being worked on. Each of its matrices has rows of `pitch` floats,
// which start with the first of `keys`.
struct Block {
  int64_t batch;
  Range queries, keys;
  int64_t pitch;
};

class Scores {
 public:
  // The matrices of the ops that are `kept` can be read after Run.
  Scores(std::vector<Op> ops, const std::vector<int>& kept, int64_t most_queries, int64_t keys);

  // The least pitch that holds this many keys. An odd number of cache lines suits a matrix that
  // is read down its columns.
  static int64_t Pitch(int64_t keys, bool is_read_down);

  int64_t floats() const { return floats_; }  // Of the memory that the methods below take.
  // For a dot, which the caller fills before Run, or for a kept op.
  float* MatrixOf(int op, float* memory) const { return memory + places_[op].offset; }

  void Run(const void* const* inputs, const Block& block, float* memory) const;

  static constexpr int kMostOps = 64;

 private:
  struct Place {
    int64_t offset = -1;
    bool is_whole = false;  // Whether it has all of the block's rows, and not only the latest few.
    bool is_same_in_all_rows = false;
  };

  void Compute(int op, const void* const* inputs, const Block& rows, float* const* tiles) const;

  std::vector<Op> ops_;
  std::vector<Place> places_;
  int64_t floats_ = 0;
};

}  // namespace tenon::attention

#endif  // TENON_PLUGIN_COMPUTE_ATTENTION_SCORES_H_
