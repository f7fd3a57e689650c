// What happens to a sum of products while it is still in a register.

#ifndef TENON_PLUGIN_COMPUTE_EPILOGUE_H_
#define TENON_PLUGIN_COMPUTE_EPILOGUE_H_

#include <cstdint>
#include <limits>

namespace tenon {

// result = relu((sum + bias + center) * scale + shift + residual), rounded at each step as the
// separate ops would round it. A null pointer leaves its term out.
struct Epilogue {
  static constexpr float kInfinity = std::numeric_limits<float>::infinity();

  bool clamps() const { return high > 0; }

  bool is_empty() const { return !bias && !center && !scale && !shift && !residual && !clamps(); }

  // The same epilogue for the part of the result that starts at `offset`, in `column`.
  Epilogue At(int64_t offset, int64_t column) const {
    const auto move = [](const float* data, int64_t by) { return data ? data + by : nullptr; };
    return {move(bias, column),  move(center, column),   move(scale, column),
            move(shift, column), move(residual, offset), high};
  }

  // One for each column.
  const float *bias = nullptr, *center = nullptr, *scale = nullptr, *shift = nullptr;
  const float* residual = nullptr;  // Laid out as the result is, and apart from it.
  float high = 0;                   // 0 for no ReLU, 6 for ReLU6, and infinity for ReLU.
};

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_EPILOGUE_H_
