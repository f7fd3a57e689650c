#include "plugin/kernels/copy.h"

#include <cstring>

#include "plugin/compute/rearrange.h"

namespace tenon::kernels {
namespace {

template <typename Element>
void CopyRun(const char* from, int64_t step, int64_t count, char* to) {
  if (step == 1) return static_cast<void>(std::memcpy(to, from, count * sizeof(Element)));
  for (int64_t i = 0; i < count; ++i)
    reinterpret_cast<Element*>(to)[i] = reinterpret_cast<const Element*>(from)[i * step];
}

// Without sizes of 1, and with the dimensions joined that can be walked as one.
Input Simplified(const Input& input) {
  Input simple{input.type};
  for (int i = 0; i < input.rank(); ++i) {
    if (input.shape[i] == 1) continue;
    if (simple.rank() && simple.strides.back() == input.shape[i] * input.strides[i]) {
      simple.shape.back() *= input.shape[i];
      simple.strides.back() = input.strides[i];
    } else {
      simple.shape.push_back(input.shape[i]);
      simple.strides.push_back(input.strides[i]);
    }
  }
  return simple.rank() ? simple : Input{input.type, {1}, {1}};
}

void CopyRows(const Input& input, const Call& call) {
  const int64_t size = SizeOf(input.type), columns = input.shape.back();
  const auto copy = size == 1   ? CopyRun<uint8_t>
                    : size == 2 ? CopyRun<uint16_t>
                    : size == 4 ? CopyRun<uint32_t>
                                : CopyRun<uint64_t>;
  call.workers.ParallelRanges(
      input.size() / columns, columns * size / 2 + 8, [&](int64_t begin, int64_t end) {
        for (int64_t row = begin; row < end; ++row) {
          int64_t offset = 0;
          for (int64_t i = input.rank() - 1, rest = row; i-- > 0; rest /= input.shape[i])
            offset += rest % input.shape[i] * input.strides[i];
          copy(call.input<char>(0) + offset * size, input.strides.back(), columns,
               static_cast<char*>(call.output) + row * columns * size);
        }
      });
}

}  // namespace

Step CopyStep(const Input& input) {
  const Input simple = Simplified(input);
  Step step{input.type, input.shape};
  if (SizeOf(input.type) != sizeof(float) || simple.rank() > Axis::kMaxLevels) {
    step.run = [simple](const Call& call) {
      CopyRows(simple, call);
      return true;
    };
    return step;
  }
  Axis rows;
  for (int i = 0; i + 1 < simple.rank(); ++i) rows.Nest(simple.shape[i], simple.strides[i]);
  step.run = [rows, columns = Axis(simple.shape.back(), simple.strides.back())](const Call& call) {
    CopyMatrix(call.workers, {call.input(0), rows, columns}, call.floats(),
               Axis(rows.size(), columns.size()));
    return true;
  };
  return step;
}

}  // namespace tenon::kernels
