// Softmax cross-entropy with its gradient, in one pass over the logits.

#include "plugin/compute/softmax.h"
#include "plugin/kernels/kernel.h"

namespace tenon::kernels {
namespace {

// `loss(call, row, gradient)` does one row. The gradient is the step's own result, so that it can
// take the logits' place.
template <typename Loss>
void ForEachRow(const Call& call, int64_t rows, int64_t columns, const Loss& loss) {
  call.workers.ParallelRanges(rows, 4 * columns + 64, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      static_cast<float*>(call.results[1])[row] =
          loss(row, call.input(0) + row * columns, call.floats() + row * columns);
    }
  });
}

std::optional<Step> WithLoss(std::optional<Step> step) {
  step->others = {{DType::kFloat32, {step->shape[0]}}};
  step->position = 1;
  step->may_overwrite = 0;
  return step;
}

std::optional<Step> Sparse(const Request& request) {
  const Input &logits = request.inputs[0], &labels = request.inputs[1];
  if (logits.rank() != 2 || labels.shape != Shape{logits.shape[0]}) return std::nullopt;
  const int64_t rows = logits.shape[0], columns = logits.shape[1];
  return WithLoss(StepOf(logits.shape, [rows, columns, type = labels.type](const Call& call) {
    const auto label = [&](int64_t row) { return IntegerAt(type, call.inputs[1], row); };
    for (int64_t row = 0; row < rows; ++row) {
      if (label(row) < 0 || label(row) >= columns) return false;
    }
    ForEachRow(call, rows, columns, [&](int64_t row, const float* from, float* gradient) {
      return CrossEntropy(from, columns, label(row), gradient);
    });
    return true;
  }));
}

std::optional<Step> Dense(const Request& request) {
  const Input& logits = request.inputs[0];
  if (logits.rank() != 2 || request.inputs[1].shape != logits.shape) return std::nullopt;
  const int64_t rows = logits.shape[0], columns = logits.shape[1];
  return WithLoss(StepOf(logits.shape, [rows, columns](const Call& call) {
    ForEachRow(call, rows, columns, [&](int64_t row, const float* from, float* gradient) {
      return CrossEntropy(from, columns, call.input(1) + row * columns, gradient);
    });
    return true;
  }));
}

TENON_KERNEL("SoftmaxCrossEntropyWithLogits", Dense);
TENON_KERNEL("SparseSoftmaxCrossEntropyWithLogits", Sparse);

}  // namespace
}  // namespace tenon::kernels
