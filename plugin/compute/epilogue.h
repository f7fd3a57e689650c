// What happens to the result of a matmul or convolution while it is still in a register.

#ifndef TENON_PLUGIN_COMPUTE_EPILOGUE_H_
#define TENON_PLUGIN_COMPUTE_EPILOGUE_H_

#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>

namespace tenon {

// Part of an array: `rows` runs of `columns` adjacent elements, which start `pitch` apart.
struct Runs {
  int64_t columns, rows = 1, pitch = 0;
};

// Is told of floats of a result that are final, and likely to be in the cache.
using FinishedRuns = std::function<void(const float* data, Runs runs)>;

// result = relu((sum + addend + bias - center) * scale + shift + residual), rounded at each step as
// the separate ops would round it. A null pointer leaves its term out.
struct Epilogue {
  static constexpr float kInfinity = std::numeric_limits<float>::infinity();

  bool clamps() const { return high > 0; }

  bool has_terms() const {
    return addend || bias || center || scale || shift || residual || clamps();
  }

  // The same epilogue for the part of the result that starts at `offset`, in `column`.
  Epilogue At(int64_t offset, int64_t column) const {
    const auto move = [](const float* data, int64_t by) { return data ? data + by : nullptr; };
    return {move(bias, column),
            move(center, column),
            move(scale, column),
            move(shift, column),
            move(residual, offset),
            high,
            move(addend, offset),
            on_finished,
            pitch};
  }

  // For sums that are in memory already, and have their addend.
  void ApplyToRow(int64_t columns, float* row) const {
    for (int64_t i = 0; bias && i < columns; ++i) row[i] += bias[i];
    for (int64_t i = 0; center && i < columns; ++i) row[i] -= center[i];
    for (int64_t i = 0; scale && i < columns; ++i) row[i] *= scale[i];
    for (int64_t i = 0; shift && i < columns; ++i) row[i] += shift[i];
    for (int64_t i = 0; residual && i < columns; ++i) row[i] += residual[i];
    for (int64_t i = 0; clamps() && i < columns; ++i) row[i] = std::clamp(row[i], 0.f, high) + 0.f;
  }

  // One for each column.
  const float *bias = nullptr, *center = nullptr, *scale = nullptr, *shift = nullptr;
  const float* residual = nullptr;  // Laid out as the result is.
  float high = 0;                   // 0 for no ReLU, 6 for ReLU6, and infinity for ReLU.
  const float* addend = nullptr;    // Laid out as the result is.
  // Only the functions of gemm.h, and the direct convolution, call this.
  const FinishedRuns* on_finished = nullptr;
  // If not 0, the floats from one pixel of the result to the next, as in a concatenation. Only
  // Convolve and Winograd::Convolve heed it, and there must be no residual then.
  int64_t pitch = 0;
};

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_EPILOGUE_H_
