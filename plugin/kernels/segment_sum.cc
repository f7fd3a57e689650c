// UnsortedSegmentSum, which is the gradient of an embedding.

#include <algorithm>

#include "plugin/compute/elementwise.h"
#include "plugin/kernels/kernel.h"

namespace tenon {
namespace {

struct SegmentSum : Kernel {
  explicit SegmentSum(const Attributes&) {}

  Outcome Compute(Context& context) const override {
    const Input data = context.input(0);
    const Shape outer = context.input(1).shape;
    if (context.InputRank(2) != 0 || !data.size() || outer.size() > data.shape.size() ||
        !std::equal(outer.begin(), outer.end(), data.shape.begin())) {
      return Outcome::kDeclined;
    }
    const std::vector<int64_t> ids = context.IntegerInput(1);
    const int64_t segments = context.IntegerInput(2)[0], width = data.size() / ids.size();
    if (width < 8 || segments < 1 || *std::max_element(ids.begin(), ids.end()) >= segments)
      return Outcome::kDeclined;
    Shape shape(data.shape.begin() + outer.size(), data.shape.end());
    shape.insert(shape.begin(), segments);
    float* output = context.Output(0, shape);
    if (!output) return Outcome::kDone;

    // A task owns a range of segments, so each is added up in the order of its rows, as on stock.
    const Runtime& runtime = context.runtime();
    const int64_t tasks =
        std::min<int64_t>(runtime.TasksFor(data.size() + segments * width), runtime.threads());
    const ElementFunction add = Elementwise::Find("AddV2")->function;
    runtime.ParallelFor(tasks, [&](int64_t task) {
      const int64_t begin = segments * task / tasks, end = segments * (task + 1) / tasks;
      std::fill(output + begin * width, output + end * width, 0.f);
      for (size_t row = 0; row < ids.size(); ++row) {
        if (ids[row] < begin || ids[row] >= end) continue;
        const Lane terms[] = {{output + ids[row] * width, false}, {data.data + row * width, false}};
        add(terms, width, output + ids[row] * width);
      }
    });
    return Outcome::kDone;
  }
};

TENON_KERNEL(SegmentSum, "UnsortedSegmentSum");

}  // namespace
}  // namespace tenon
