// The right-hand matrix of a small matmul that uses only a range of its rows or of its columns.

#ifndef TENON_PLUGIN_COMPUTE_ATTENTION_PANELS_H_
#define TENON_PLUGIN_COMPUTE_ATTENTION_PANELS_H_

#include <algorithm>
#include <cstdint>

#include "plugin/compute/attention/problem.h"
#include "plugin/compute/gemm_tiles.h"
#include "plugin/compute/workers.h"

namespace tenon::attention {

// Element (i, k) is data[rows[i] + k * step].
template <typename Float>
struct Rows {
  Float* data;
  const int64_t* rows;
  int64_t step = 1;
};

class Panels {
 public:
  static int64_t Floats(int64_t rows, int64_t columns) {
    return rows * RoundUp(columns, GemmTiles::Get().lanes);
  }
  // A range of columns starts at a multiple of this.
  static int64_t Width() { return GemmTiles::Get().lanes * GemmTiles::Get().panel_vectors; }

  Panels() = default;
  // Packs that part of `b` into `memory`, unless it `is_used_once` and can be read where it lies.
  Panels(const Matrix& b, Range rows, Range columns, float* memory, bool is_used_once);

  // C = A B[depth, columns], or with `accumulate` C += that. A's and C's first columns are those of
  // the ranges. If C `is_padded`, it is scratch, and its rows may be written up to a whole vector.
  struct Options {
    bool accumulate, is_padded;
    Lookahead* lookahead;
  };
  void Multiply(Rows<const float> a, int64_t height, Range depth, Range columns, Rows<float> c,
                Options options) const;

 private:
  GemmTiles tiles_;
  const float* data_;
  int64_t rows_, columns_;
  int64_t row_step_;  // 0 if it is packed.
};

}  // namespace tenon::attention

#endif  // TENON_PLUGIN_COMPUTE_ATTENTION_PANELS_H_
