// Conv2D and its gradients. Grouped convolutions go to the host.

#include <algorithm>
#include <cmath>

#include "plugin/compute/convolution.h"
#include "plugin/kernels/kernel.h"
#include "plugin/kernels/window_attributes.h"

namespace tenon {
namespace {

class Convolution : public Kernel {
 public:
  explicit Convolution(const Attributes& attributes) : attributes_(attributes) {}

 protected:
  std::optional<Window> Resolve(const Shape& input, const Shape& filter) const {
    if (filter.size() != 4 || filter[3] < 1) return std::nullopt;
    const std::optional<Window> window = attributes_.Resolve(input, filter[0], filter[1]);
    return window && window->channels == filter[2] ? window : std::nullopt;
  }

 private:
  const WindowAttributes attributes_;
};

struct Conv2D : Convolution {
  using Convolution::Convolution;

  Outcome Compute(Context& context) const override {
    const Input input = context.input(0), filter = context.input(1);
    const std::optional<Window> window = Resolve(input.shape, filter.shape);
    if (!window) return Outcome::kDeclined;
    if (float* output = context.Output(0, OutputShape(*window, filter.shape[3]))) {
      Convolve(context.runtime(), *window, input.data,
               FilterMatrix(*window, filter.data, filter.shape[3]), nullptr, {}, output);
    }
    return Outcome::kDone;
  }
};

TENON_KERNEL(Conv2D, "Conv2D");

}  // namespace
}  // namespace tenon
