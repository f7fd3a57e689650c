// MaxPool, AvgPool and their gradients, over height and width.

#include "plugin/compute/pool.h"

#include "plugin/kernels/kernel.h"
#include "plugin/kernels/window_kernel.h"

namespace tenon {
namespace {

class Pool : public WindowKernel {
 public:
  explicit Pool(const Attributes& attributes)
      : WindowKernel(attributes),
        size_(attributes.Ints("ksize")),
        is_explicit_(attributes.String("padding") == "EXPLICIT") {}

 protected:
  // With explicit padding, a window may hold no input at all.
  std::optional<Window> ResolvePool(const Shape& input) const {
    if (is_explicit_ || size_.size() != 4 || size_[0] != 1 || size_[3] != 1) return std::nullopt;
    return Resolve(input, size_[1], size_[2]);
  }

 private:
  const std::vector<int64_t> size_;
  const bool is_explicit_;
};

struct Max : Pool {
  using Pool::Pool;

  Outcome Compute(Context& context) const override {
    const Input input = context.input(0);
    const std::optional<Window> window = ResolvePool(input.shape);
    if (!window) return Outcome::kDeclined;
    float* output = context.Output(0, OutputShape(*window, window->channels));
    return !output || MaxPool(context.runtime(), *window, input.data, output) ? Outcome::kDone
                                                                              : Outcome::kDeclined;
  }
};

struct MaxGradient : Pool {
  using Pool::Pool;

  Outcome Compute(Context& context) const override {
    const Input input = context.input(0), gradient = context.input(2);
    const std::optional<Window> window = ResolvePool(input.shape);
    if (!window || gradient.shape != OutputShape(*window, window->channels) ||
        gradient.shape != context.input(1).shape) {
      return Outcome::kDeclined;
    }
    float* result = context.Output(0, input.shape);
    return !result || MaxPoolGradient(context.runtime(), *window, input.data, gradient.data, result)
               ? Outcome::kDone
               : Outcome::kDeclined;
  }
};

struct Average : Pool {
  using Pool::Pool;

  Outcome Compute(Context& context) const override {
    const Input input = context.input(0);
    const std::optional<Window> window = ResolvePool(input.shape);
    if (!window) return Outcome::kDeclined;
    if (float* output = context.Output(0, OutputShape(*window, window->channels))) {
      AveragePool(context.runtime(), *window, input.data, output);
    }
    return Outcome::kDone;
  }
};

struct AverageGradient : Pool {
  using Pool::Pool;

  Outcome Compute(Context& context) const override {
    const Shape shape = ShapeInput(context, 0);
    const Input gradient = context.input(1);
    const std::optional<Window> window = ResolvePool(shape);
    if (!window || gradient.shape != OutputShape(*window, window->channels))
      return Outcome::kDeclined;
    if (float* result = context.Output(0, shape))
      AveragePoolGradient(context.runtime(), *window, gradient.data, result);
    return Outcome::kDone;
  }
};

TENON_KERNEL(Max, "MaxPool");
TENON_KERNEL(MaxGradient, "MaxPoolGrad");
TENON_KERNEL(Average, "AvgPool");
TENON_KERNEL(AverageGradient, "AvgPoolGrad");

}  // namespace
}  // namespace tenon
