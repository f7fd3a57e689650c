// Convolution and its gradients, as matrix products that read the images where they lie.
// Filters are [depth, height, width, a group's input channels, `features`].

#ifndef TENON_PLUGIN_COMPUTE_CONVOLUTION_H_
#define TENON_PLUGIN_COMPUTE_CONVOLUTION_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "plugin/compute/axis.h"
#include "plugin/compute/epilogue.h"
#include "plugin/compute/gemm.h"
#include "plugin/compute/phases.h"
#include "plugin/compute/window.h"
#include "plugin/compute/winograd.h"
#include "plugin/compute/workers.h"

namespace tenon {

// The filter as the right side of the product.
inline Matrix FilterMatrix(const Window& window, const float* filter, int64_t features) {
  return Matrix::RowMajor(filter, window.taps() * window.channels / window.groups, features);
}

// As gemm.h's PrefersScaled, for a convolution with one group.
bool PrefersScaledFilter(const Window& window, const Matrix& filter);

// Whether Convolve's output may be its epilogue's residual, which saves bringing it into the cache.
bool MayOverwriteResidual(const Window& window, const Matrix& filter);

// Directly; winograd.h has the other way. `filter` is a FilterMatrix, and may be packed only for
// one group.
void Convolve(const Workers& workers, const Window& window, const float* input,
              const Matrix& filter, const PackedMatrix& packed_filter, const Epilogue& epilogue,
              float* output);

// The gradient of a convolution's input, which is also a transposed convolution.
class InputGradient {
 public:
  // The convolution for one phase of the stride.
  struct Part {
    Phases phases;
    std::optional<Winograd> winograd;
    int64_t offset;  // Of its filter, in the packed floats.
  };

  // `threads` and `is_steady`, which says that what is packed will be kept, only guide the choice
  // of an algorithm.
  InputGradient(const Window& window, int64_t features, bool is_steady = false, int threads = 1);
  // Takes what this one has packed.
  InputGradient WithBatch(int64_t batch) const;
  const std::vector<Part>& parts() const { return parts_; }

  // Pack returns at most so many floats, or null. It must not be called if they are 0.
  int64_t packed_floats() const;
  // Differs between any two ways of packing one filter.
  std::string PackingKey() const;
  Scratch Pack(const Workers& workers, const float* filter) const;

  // The filter must be finite: it is multiplied by padding that stock's algorithm never forms.
  // In both, `packed` may be null.
  bool IsFinite(const Workers& workers, const float* filter, const float* packed) const;
  // An epilogue needs a window with no idle phase, and has no addend, pitch or on_finished.
  void Run(const Workers& workers, const float* filter, const float* packed,
           const float* output_gradient, const Epilogue& epilogue, float* input_gradient) const;

 private:
  Window WindowOf(const Phases& phases) const;
  Matrix Flipped(const Phases& phases, const float* filter) const;

  Window window_;
  int64_t features_;
  std::vector<Part> parts_;  // In the order of PhasesOf.
  // Of all their packed filters, after a first cache line that says whether the filter is finite.
  int64_t floats_ = kMaxLanes;
};

void ConvolutionFilterGradient(const Workers& workers, const Window& window, const float* input,
                               const float* output_gradient, int64_t features,
                               float* filter_gradient);

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_CONVOLUTION_H_
