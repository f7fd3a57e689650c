#include "plugin/kernels/patch.h"

#include <algorithm>
#include <cstring>

namespace tenon::kernels {

Step CloneStep(DType type, const Shape& shape) {
  Step step{type, shape, [count = ElementCount(shape), size = SizeOf(type)](const Call& call) {
              if (call.output == call.inputs[0]) return true;
              call.workers.ParallelRanges(count, 2, [&](int64_t begin, int64_t end) {
                std::memcpy(static_cast<char*>(call.output) + begin * size,
                            call.input<char>(0) + begin * size, (end - begin) * size);
              });
              return true;
            }};
  step.may_overwrite = 0;
  return step;
}

Step PatchStep(const Input& window, int64_t offset, const Shape& update, DType start_type) {
  // The update's last dimensions, from `outer` on, are adjacent in the window.
  int outer = window.rank();
  int64_t run = 1;
  while (outer > 0 && (update[outer - 1] == 1 || window.strides[outer - 1] == run))
    run *= update[--outer];
  return {window.type, {}, [=, size = SizeOf(window.type)](const Call& call) {
            int64_t corner = offset;
            for (int i = 0; i < window.rank(); ++i) {
              corner +=
                  window.strides[i] * std::clamp<int64_t>(IntegerAt(start_type, call.inputs[1], i),
                                                          0, window.shape[i] - update[i]);
            }
            const auto copy = [&](int64_t begin, int64_t end) {
              for (int64_t row = begin; row < end; ++row) {
                int64_t at = corner;
                for (int64_t i = outer, rest = row; i-- > 0; rest /= update[i])
                  at += rest % update[i] * window.strides[i];
                std::memcpy(static_cast<char*>(call.output) + at * size,
                            call.input<char>(0) + row * run * size, run * size);
              }
            };
            call.workers.ParallelRanges(ElementCount(update) / run, 2 * run + 16, copy);
            return true;
          }};
}

}  // namespace tenon::kernels
