// Softmax.

#include "plugin/compute/softmax.h"

#include "plugin/kernels/kernel.h"

namespace tenon::kernels {
namespace {

std::optional<Step> PrepareSoftmax(const Request& request) {
  const Input& logits = request.inputs[0];
  if (logits.rank() == 0) return std::nullopt;
  const int64_t columns = logits.shape.back(), rows = logits.size() / columns;
  std::optional<Step> step = StepOf(logits.shape, [=](const Call& call) {
    Softmax(call.workers, call.input(0), rows, columns, call.floats());
    return true;
  });
  step->may_overwrite = 0;
  step->is_softmax = true;
  return step;
}

TENON_KERNEL("Softmax", PrepareSoftmax);

}  // namespace
}  // namespace tenon::kernels
