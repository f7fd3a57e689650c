// What happens to a sum of products while it is still in a register.

#ifndef TENON_PLUGIN_COMPUTE_EPILOGUE_H_
#define TENON_PLUGIN_COMPUTE_EPILOGUE_H_

#include <cstdint>
#include <limits>

namespace tenon {

// result = clamp((sum + bias) * scale + shift + residual, low, high), rounded at each step as the
// separate ops would round it. A null pointer leaves its term out.
struct Epilogue {
  static constexpr float kInfinity = std::numeric_limits<float>::infinity();

  bool clamps() const { return low > -kInfinity || high < kInfinity; }

  bool is_empty() const { return !bias && !scale && !shift && !residual && !clamps(); }

  // The same epilogue for the part of the result that starts at `offset`, in `column`.
  Epilogue At(int64_t offset, int64_t column) const {
    const auto move = [](const float* data, int64_t by) { return data ? data + by : nullptr; };
    return {move(bias, column),
            move(scale, column),
            move(shift, column),
            move(residual, offset),
            low,
            high};
  }

  const float *bias = nullptr, *scale = nullptr, *shift = nullptr;  // One for each column.
  const float* residual = nullptr;  // Laid out as the result is, and apart from it.
  float low = -kInfinity, high = kInfinity;
};

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_EPILOGUE_H_
