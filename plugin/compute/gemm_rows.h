// Brings the GEMM's A into the form that its tiles read best, which as a rule is as it lies.

#ifndef TENON_PLUGIN_COMPUTE_GEMM_ROWS_H_
#define TENON_PLUGIN_COMPUTE_GEMM_ROWS_H_

#include <cstdint>

#include "plugin/compute/gemm.h"
#include "plugin/compute/gemm_panels.h"
#include "plugin/compute/gemm_words.h"

namespace tenon::gemm {

// One task's rows of A, a slice of the depth at a time.
class RowsOfA {
 public:
  // `columns` are the panels that will read them.
  RowsOfA(const Workers& workers, const Product& p, const Panels& panels, Range rows,
          Range columns);

  // Whether its slices are pairs of bfloat16, and these tiles are to multiply them.
  bool is_paired() const { return words_.multiply_pairs; }
  const WordTiles& words() const { return words_; }

  // Returns a strip that has only its A, and is valid until the next call. Its `a_source` is for
  // the first panel alone.
  Strip Slice(int64_t slice);

  // Has the strip fetch a slice of a transposed A meanwhile, from this row on.
  void FetchNext(int64_t row, int64_t slice, Strip& strip);

 private:
  enum class Copy { kNone, kRows, kPairs, kDoubles, kGroups };

  // Rows [first, end) of a transposed A, which are copied side by side. If `window` is not -1, all
  // the rows of a group's width from there on are adjacent in memory, and are copied at once.
  struct Group {
    int64_t first, end, window;
  };

  void PlanRows(const Workers& workers, Copy copy, int64_t floats);
  void PlanGroups(const Workers& workers);
  void CopyRows(const Strip& strip);
  void CopyDoubles(const Strip& strip);
  template <int kWidth>
  void CopyGroups(const Strip& strip);

  const Matrix& a_;
  const Panels& panels_;
  const int64_t height_;
  Copy copy_ = Copy::kNone;
  bool tiles_copy_ = false;
  int64_t pitch_ = 0;  // From one row or group of the copy to the next.
  int64_t step_ = 1;   // Along its depth.
  int64_t group_count_ = 0;
  WordTiles words_ = {};
  Scratch memory_ = NoScratch();
  Lookahead lookahead_;
  int64_t offsets_[kMaxBlockRows], copy_offsets_[kMaxBlockRows];
  Group groups_[kMaxBlockRows / 4];
  Strip::Run runs_[kMaxDepth];
};

}  // namespace tenon::gemm

#endif  // TENON_PLUGIN_COMPUTE_GEMM_ROWS_H_
