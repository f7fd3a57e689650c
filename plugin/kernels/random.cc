// StatelessRandomUniformV2, which is behind Keras's dropout.

#include <algorithm>
#include <cstring>

#include "plugin/compute/philox.h"
#include "plugin/kernels/kernel.h"

namespace tenon {
namespace {

struct StatelessUniform : Kernel {
  explicit StatelessUniform(const Attributes&) {}

  Outcome Compute(Context& context) const override {
    constexpr int64_t kPhilox = 1, kAutomatic = 3;  // On a CPU, the second means the first.
    if (context.InputRank(0) != 1 || context.input(1).shape != Shape{1} ||
        context.input(2).shape != Shape{2} || context.InputRank(3) != 0) {
      return Outcome::kDeclined;
    }
    const Shape shape = context.IntegerInput(0);
    double count = 1;
    for (const int64_t size : shape) count *= std::max<int64_t>(size, 0);
    Philox state;
    std::memcpy(state.key, context.input(1).data, sizeof state.key);
    std::memcpy(state.counter, context.input(2).data, sizeof state.counter);
    const int64_t algorithm = context.IntegerInput(3)[0];
    if ((algorithm != kPhilox && algorithm != kAutomatic) || !(count >= 1 && count < 0x1p40) ||
        !state.Reaches(ElementCount(shape))) {
      return Outcome::kDeclined;
    }
    if (float* output = context.Output(0, shape))
      RandomUniform(context.runtime(), state, ElementCount(shape), output);
    return Outcome::kDone;
  }
};

TENON_KERNEL(StatelessUniform, "StatelessRandomUniformV2");

}  // namespace
}  // namespace tenon
