// Element-wise functions and sums over short arrays: the steps of a fused loop.

#ifndef TENON_PLUGIN_COMPUTE_ELEMENTWISE_H_
#define TENON_PLUGIN_COMPUTE_ELEMENTWISE_H_

#include <cstdint>
#include <optional>
#include <string_view>

namespace tenon {

// An array, or one value that fills a whole vector and stands for every element.
struct Lane {
  const float* data;
  bool repeats;
};

// Sets `result`, which may be one of the arguments, to a function of up to three arrays.
using ElementFunction = void (*)(const Lane* arguments, int64_t count, float* result);

// The functions are named for the TensorFlow ops that they equal, but for MulThenAdd, which
// equals two. Booleans are 0 and 1.
struct Elementwise {
  // Returns nothing for an unknown name. The result holds until another instruction set is
  // selected.
  static std::optional<Elementwise> Find(std::string_view name);

  int arity;
  int cost;  // Roughly, in additions.
  ElementFunction function;
};

// Each of these takes `rows` contiguous rows of `columns` floats.
struct RowFunctions {
  static RowFunctions Get();

  // Adds column j's total to sums[j].
  void (*sum_down)(const float* data, int64_t rows, int64_t columns, double* sums);
  // The same in float32.
  void (*add_rows)(const float* data, int64_t rows, int64_t columns, float* sums);
  // Adds row i's total to sums[i * step].
  void (*sum_across)(const float* data, int64_t rows, int64_t columns, double* sums, int64_t step);
  // Sets (i, j) to from[i * row_step + j * column_step], where `column_step` is 0 or 1. May write
  // one vector past the end.
  void (*spread)(const float* from, int64_t row_step, int64_t column_step, int64_t rows,
                 int64_t columns, float* to);
};

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_ELEMENTWISE_H_
