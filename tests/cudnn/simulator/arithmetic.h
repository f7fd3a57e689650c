// The simulated cuDNN's device work. It reaches memory only through the driver, so that an access
// outside one allocation is an error.

#ifndef TENON_TESTS_CUDNN_SIMULATOR_ARITHMETIC_H_
#define TENON_TESTS_CUDNN_SIMULATOR_ARITHMETIC_H_

#include <array>
#include <cstdint>

#include "examples/minimal_device/status.h"

namespace simulator {

// In cuDNN's order: NCHW for an image and KCRS for filters, whatever the layout.
using Index = std::array<int64_t, 4>;

struct Layout {
  Index sizes = {}, strides = {};
};

struct Tensor {
  Layout layout;
  const void* address;
};

struct Window {
  std::array<int, 2> pads, strides;
};

// Which of a convolution's tensors is computed from the other two.
enum Role { kX, kW, kY };

struct Rounding {
  bool tensor_float_32;
  bool upward;  // By one more unit in the last place, as another order of summation might.
};

mini::Status Fill(const Tensor& to, float value);
mini::Status Transform(const Tensor& from, const Tensor& to);
mini::Status Convolve(const std::array<Tensor, 3>& tensors, Role result, const Window& window,
                      Rounding rounding);

}  // namespace simulator

#endif  // TENON_TESTS_CUDNN_SIMULATOR_ARITHMETIC_H_
