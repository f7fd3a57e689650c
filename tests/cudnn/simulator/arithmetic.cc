#include "tests/cudnn/simulator/arithmetic.h"

#include <cmath>
#include <cstring>
#include <vector>

#include "examples/minimal_device/driver.h"

namespace simulator {
namespace {

using mini::Status;
using mini::driver::CopyNow;
using mini::driver::Direction;

template <typename Visit>
void ForEach(const Index& sizes, const Visit& visit) {
  Index i;
  for (i[0] = 0; i[0] < sizes[0]; ++i[0]) {
    for (i[1] = 0; i[1] < sizes[1]; ++i[1]) {
      for (i[2] = 0; i[2] < sizes[2]; ++i[2]) {
        for (i[3] = 0; i[3] < sizes[3]; ++i[3]) visit(i);
      }
    }
  }
}

// The host's copy of all the memory that a tensor spans.
struct Mirror {
  Tensor tensor;
  std::vector<float> values = {};

  int64_t Offset(const Index& i) const {
    const Index& strides = tensor.layout.strides;
    return i[0] * strides[0] + i[1] * strides[1] + i[2] * strides[2] + i[3] * strides[3];
  }
  float& operator[](const Index& i) { return values[Offset(i)]; }

  Status Read() {
    const auto [n, c, h, w] = tensor.layout.sizes;
    values.resize(Offset({n - 1, c - 1, h - 1, w - 1}) + 1);
    return CopyNow(Direction::kToHost, values.data(), tensor.address, bytes());
  }
  Status Write() const {
    return CopyNow(Direction::kToDevice, const_cast<void*>(tensor.address), values.data(), bytes());
  }
  uint64_t bytes() const { return values.size() * sizeof(float); }
};

float ToTensorFloat32(float value) {
  uint32_t bits;
  std::memcpy(&bits, &value, sizeof(bits));
  bits &= ~uint32_t{0x1fff};
  std::memcpy(&value, &bits, sizeof(bits));
  return value;
}

}  // namespace

Status Fill(const Tensor& to, float value) {
  Mirror target{to};
  MINI_RETURN_IF_ERROR(target.Read());
  ForEach(to.layout.sizes, [&](const Index& i) { target[i] = value; });
  return target.Write();
}

Status Transform(const Tensor& from, const Tensor& to) {
  Mirror source{from}, target{to};
  MINI_RETURN_IF_ERROR(source.Read());
  MINI_RETURN_IF_ERROR(target.Read());
  ForEach(to.layout.sizes, [&](const Index& i) { target[i] = source[i]; });
  return target.Write();
}

Status Convolve(const std::array<Tensor, 3>& tensors, Role role, const Window& window,
                Rounding rounding) {
  Mirror mirrors[] = {{tensors[kX]}, {tensors[kW]}, {tensors[kY]}};
  for (Mirror& mirror : mirrors) {
    MINI_RETURN_IF_ERROR(mirror.Read());
    if (!rounding.tensor_float_32) continue;
    for (float& value : mirror.values) value = ToTensorFloat32(value);
  }
  const Index &x = tensors[kX].layout.sizes, &w = tensors[kW].layout.sizes;
  Mirror& target = mirrors[role];
  const int a = (role + 1) % 3, b = (role + 2) % 3;
  std::vector<double> sums(target.values.size());
  ForEach(tensors[kY].layout.sizes, [&](const Index& y) {
    ForEach({1, w[1], w[2], w[3]}, [&](const Index& tap) {
      const int64_t row = y[2] * window.strides[0] + tap[2] - window.pads[0];
      const int64_t column = y[3] * window.strides[1] + tap[3] - window.pads[1];
      if (row < 0 || row >= x[2] || column < 0 || column >= x[3]) return;
      const Index at[] = {{y[0], tap[1], row, column}, {y[1], tap[1], tap[2], tap[3]}, y};
      sums[target.Offset(at[role])] += double{mirrors[a][at[a]]} * mirrors[b][at[b]];
    });
  });
  ForEach(target.tensor.layout.sizes, [&](const Index& i) {
    const float sum = sums[target.Offset(i)];
    target[i] = rounding.upward && sum != 0 ? std::nextafter(sum, INFINITY) : sum;
  });
  return target.Write();
}

}  // namespace simulator
