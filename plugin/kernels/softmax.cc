// Softmax.

#include "plugin/compute/softmax.h"

#include "plugin/kernels/kernel.h"

namespace tenon {
namespace {

struct SoftmaxKernel : Kernel {
  explicit SoftmaxKernel(const Attributes&) {}

  Outcome Compute(Context& context) const override {
    const Input logits = context.input(0);
    if (logits.rank() == 0) return Outcome::kDeclined;
    if (float* output = context.Output(0, logits.shape, {0})) {
      const int64_t columns = logits.shape.back();
      Softmax(context.runtime(), logits.data, logits.size() / columns, columns, output);
    }
    return Outcome::kDone;
  }
};

TENON_KERNEL(SoftmaxKernel, "Softmax");

}  // namespace
}  // namespace tenon
