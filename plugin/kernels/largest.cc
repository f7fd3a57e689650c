// ArgMax along the last dimension, and TopKV2. A NaN leaves the ranking to TensorFlow's kernel.

#include "plugin/compute/largest.h"

#include <atomic>
#include <limits>

#include "plugin/kernels/kernel.h"

namespace tenon::kernels {
namespace {

// Returns whether `find(row)` succeeded for every row.
template <typename Find>
bool ForEachRow(const Call& call, int64_t rows, int64_t cost, const Find& find) {
  std::atomic<bool> succeeded{true};
  call.workers.ParallelRanges(rows, cost + 16, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      if (!find(row)) succeeded = false;
    }
  });
  return succeeded;
}

std::optional<int64_t> ScalarInput(const Request& request, int input) {
  const std::optional<Shape> value =
      request.inputs[input].rank() == 0 ? request.integers(input) : std::nullopt;
  return value ? std::optional((*value)[0]) : std::nullopt;
}

std::optional<Step> ArgMax(const Request& request) {
  constexpr int kMostDimensions = 7;  // As on stock.
  const Input& input = request.inputs[0];
  const DType type = request.node.output_types[0];
  const std::optional<int64_t> axis = ScalarInput(request, 1);
  if (input.rank() == 0 || input.rank() > kMostDimensions || !IsIndexType(type) ||
      request.inputs[1].type == DType::kInt16 || (axis != -1 && axis != input.rank() - 1)) {
    return std::nullopt;
  }
  const int64_t columns = input.shape.back(), rows = input.size() / columns;
  return Step{type, Shape(input.shape.begin(), input.shape.end() - 1), [=](const Call& call) {
                return ForEachRow(call, rows, columns, [&](int64_t row) {
                  const float* const values = call.input(0) + row * columns;
                  const int64_t column = FindLargest(values, columns);
                  if (type == DType::kInt32) static_cast<int32_t*>(call.output)[row] = column;
                  if (type == DType::kInt64) static_cast<int64_t*>(call.output)[row] = column;
                  // TensorFlow's search starts from the lowest finite float.
                  return column >= 0 && values[column] > std::numeric_limits<float>::lowest();
                });
              }};
}

std::optional<Step> TopK(const Request& request) {
  const Input& input = request.inputs[0];
  const int64_t k = ScalarInput(request, 1).value_or(0);
  // Unsorted results come in the order of TensorFlow's own heap.
  if (input.rank() == 0 || k < 1 || k > input.shape.back() || input.size() > INT32_MAX ||
      request.node.output_types[1] != DType::kInt32 || !request.node.Get<int64_t>("sorted")) {
    return std::nullopt;
  }
  const int64_t columns = input.shape.back(), rows = input.size() / columns;
  Shape shape = input.shape;
  shape.back() = k;
  std::optional<Step> step = StepOf(shape, [=](const Call& call) {
    return ForEachRow(call, rows, columns + 256 * k, [&](int64_t row) {
      const float* const values = call.input(0) + row * columns;
      int32_t* const found = static_cast<int32_t*>(call.results[1]) + row * k;
      if (k == 1 ? (*found = FindLargest(values, columns)) < 0
                 : !FindLargest(values, columns, k, found)) {
        return false;
      }
      for (int64_t i = 0; i < k; ++i) call.floats()[row * k + i] = values[found[i]];
      return true;
    });
  });
  step->others = {{DType::kInt32, shape}};
  return step;
}

TENON_KERNEL("ArgMax", ArgMax);
TENON_KERNEL("TopKV2", TopK);

}  // namespace
}  // namespace tenon::kernels
