// StatelessRandomUniformV2, which is behind Keras's dropout.

#include <cstring>

#include "plugin/compute/philox.h"
#include "plugin/kernels/kernel.h"

namespace tenon::kernels {
namespace {

std::optional<Step> StatelessUniform(const Request& request) {
  const std::vector<Input>& inputs = request.inputs;
  if (inputs[0].rank() != 1 || inputs[1].shape != Shape{1} || inputs[2].shape != Shape{2} ||
      inputs[3].rank() != 0)
    return std::nullopt;
  const std::optional<Shape> shape = request.integers(0);
  if (!shape || !IsReasonable(*shape) || !ElementCount(*shape)) return std::nullopt;
  return StepOf(*shape, [count = ElementCount(*shape)](const Call& call) {
    constexpr int32_t kPhilox = 1, kAutomatic = 3;  // On a CPU, the second means the first.
    Philox state;
    std::memcpy(state.key, call.inputs[1], sizeof state.key);
    std::memcpy(state.counter, call.inputs[2], sizeof state.counter);
    const int32_t algorithm = *call.input<int32_t>(3);
    if ((algorithm != kPhilox && algorithm != kAutomatic) || !state.Reaches(count)) return false;
    RandomUniform(call.workers, state, count, call.floats());
    return true;
  });
}

TENON_KERNEL("StatelessRandomUniformV2", StatelessUniform);

}  // namespace
}  // namespace tenon::kernels
