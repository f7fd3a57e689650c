// What happens to a sum of products while it is still in a register.

#ifndef TENON_PLUGIN_COMPUTE_EPILOGUE_H_
#define TENON_PLUGIN_COMPUTE_EPILOGUE_H_

#include <cstdint>
#include <limits>

namespace tenon {

// result = clamp(sum * scale + bias + residual, low, high). A null pointer leaves its term out.
struct Epilogue {
  static constexpr float kInfinity = std::numeric_limits<float>::infinity();

  bool clamps() const { return low > -kInfinity || high < kInfinity; }

  // The same epilogue for the part of the result that starts at `offset`, in `column`.
  Epilogue At(int64_t offset, int64_t column) const {
    return {scale ? scale + column : nullptr, bias ? bias + column : nullptr,
            residual ? residual + offset : nullptr, low, high};
  }

  const float* scale = nullptr;     // One for each column.
  const float* bias = nullptr;      // One for each column.
  const float* residual = nullptr;  // Laid out as the result is, and apart from it.
  float low = -kInfinity, high = kInfinity;
};

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_EPILOGUE_H_
