// Conv2D, Conv3D and their gradients. TensorFlow's CPU kernels have no gradients in groups, so
// those never decline on account of values.

#include "plugin/compute/convolution.h"
#include "plugin/compute/finite.h"
#include "plugin/compute/sparse_gradients.h"
#include "plugin/compute/winograd.h"
#include "plugin/kernels/bands.h"
#include "plugin/kernels/contraction.h"
#include "plugin/kernels/depthwise.h"
#include "plugin/kernels/kernel.h"
#include "plugin/kernels/windows.h"

namespace tenon::kernels {
namespace {

void UseWinograd(const Winograd& winograd, const Window& window, const Matrix& filter, Step& step) {
  step.banded = nullptr;
  step.packing = {1, winograd.Key() + filter.rows.Key(), winograd.prepared_floats(),
                  [=](const Workers& workers, const float* data) {
                    return winograd.Prepare(workers, WithData(filter, data));
                  }};
  step.run = [=](const Call& call) {
    const Matrix weights = WithData(filter, call.input(1));
    const Scratch own = call.packed ? NoScratch() : winograd.Prepare(call.workers, weights);
    const float* prepared = call.packed ? call.packed : own.get();
    if (prepared && !winograd.Convolve(call.workers, call.input(0), weights, prepared,
                                       call.epilogue, call.floats())) {
      Convolve(call.workers, window, call.input(0), weights, winograd.DirectPanels(prepared),
               call.epilogue, call.floats());
    }
    return true;
  };
}

Step UseSparseInputGradient(const Window& w, int64_t features, Step step) {
  const Matrix transposed = FilterMatrix(w, nullptr, features).Transposed();
  step.packing = PanelsOf(1, transposed, /*scaled=*/false);
  step.run = [=](const Call& call) {
    if (!AllFinite(call.input(1), features * transposed.columns.size())) return false;
    SparseInputGradient(call.workers, w, WithData(transposed, call.input(1)),
                        ReadPacking(call.packed), call.input(2), call.floats());
    return true;
  };
  return step;
}

bool IsDepthwise(const Window& w) { return w.groups > 1 && w.groups == w.channels; }

// Stock has groups in two dimensions only.
std::optional<Window> FindConvolution(const ir::Node& node, const Shape& input,
                                      const Shape& filter) {
  const std::optional<Window> window = FindFilterWindow(node, input, filter);
  return window && (window->groups == 1 || input.size() == 4) ? window : std::nullopt;
}

// The GEMM needs about this many rows to make up for reading the filter.
constexpr int64_t kLeastPixels = 96;

Sliceable SlicesOf(const Window& w, const Shape& filter, std::vector<int64_t> input_floats,
                   bool sums = false) {
  return {std::move(input_floats), ElementCount(filter), sums,
          CeilDiv(kLeastPixels, w.output_pixels())};
}

std::optional<Step> Forward(const Request& request) {
  const Input& weights = request.inputs[1];
  const std::optional<Window> window =
      FindConvolution(request.node, request.inputs[0].shape, weights.shape);
  if (!window) return std::nullopt;
  const int64_t features = weights.shape.back();
  if (IsDepthwise(*window)) return DepthwiseStep(*window, features);
  const Matrix filter = FilterMatrix(*window, nullptr, features);
  const auto use = weights.is_steady ? Winograd::Use::kInference : Winograd::Use::kTraining;
  const auto make = [filter, features, rank = weights.rank(),
                     winograd = Winograd::IfFaster(*window, features, use, request.threads)](
                        const Window& images) {
    Step step =
        BandedStep({images, features, [filter](const Call& call, const Window& w) {
                      Convolve(call.workers, w, call.input(0), WithData(filter, call.input(1)),
                               ReadPacking(call.packed), call.epilogue, call.floats());
                    }});
    step.shape = OutputShape(images, features, rank);
    step.takes_pitch = true;
    if (winograd) {
      UseWinograd(winograd->WithBatch(images.batch), images, filter, step);
    } else if (images.groups == 1) {
      step.packing = PanelsOf(1, filter, PrefersScaledFilter(images, filter));
      step.reports_finished = true;
      step.overwrites_residual = MayOverwriteResidual(images, filter);
    }
    return step;
  };
  return WithSlices(*window, SlicesOf(*window, weights.shape, {InputFloats(*window), 0}), make,
                    weights.size());
}

std::optional<Step> OfInput(const Request& request) {
  const Shape shape = ShapeInput(request, 0), &filter = request.inputs[1].shape;
  const std::optional<Window> window = FindConvolution(request.node, shape, filter);
  if (!window || request.inputs[2].shape != OutputShape(*window, filter.back(), shape.size()))
    return std::nullopt;
  if (IsDepthwise(*window))
    return DepthwiseInputGradientStep(*window, filter.back(), /*may_decline=*/false);
  const bool is_sparse = request.inputs[2].is_sparse &&
                         SuitsSparseInputGradient(*window, filter.back(), request.threads);
  const bool is_steady = request.inputs[1].is_steady;
  const auto make = [shape, is_sparse, is_steady, features = filter.back(),
                     whole = InputGradient(*window, filter.back(), is_steady, request.threads)](
                        const Window& w) {
    Step step{DType::kFloat32, shape};
    step.shape[0] = w.batch;
    if (is_sparse) return UseSparseInputGradient(w, features, std::move(step));
    step.run = [=, gradient = whole.WithBatch(w.batch)](const Call& call) {
      if (w.groups == 1 && !gradient.IsFinite(call.workers, call.input(1), call.packed))
        return false;
      gradient.Run(call.workers, call.input(1), call.packed, call.input(2), call.epilogue,
                   call.floats());
      return true;
    };
    // In training, what follows goes into a loop that runs anyway.
    if (is_steady && !HasIdlePhase(w)) step.epilogue_columns = w.channels;
    if (const int64_t floats = whole.packed_floats()) {
      step.packing = {
          1, whole.PackingKey(), floats,
          [whole](const Workers& workers, const float* data) { return whole.Pack(workers, data); }};
    }
    return step;
  };
  const int64_t floats = window->output_pixels() * filter.back();
  return WithSlices(*window, SlicesOf(*window, filter, {0, 0, floats}), make, ElementCount(filter));
}

std::optional<Step> OfFilter(const Request& request) {
  const Shape shape = ShapeInput(request, 1);
  const std::optional<Window> window =
      FindConvolution(request.node, request.inputs[0].shape, shape);
  if (!window || request.inputs[2].shape != OutputShape(*window, shape.back(), shape.size()))
    return std::nullopt;
  if (IsDepthwise(*window))
    return DepthwiseFilterGradientStep(*window, shape, /*may_decline=*/false);
  const bool is_sparse = request.inputs[2].is_sparse &&
                         SuitsSparseFilterGradient(*window, shape.back(), request.threads);
  const auto compute = is_sparse ? SparseFilterGradient : ConvolutionFilterGradient;
  const auto make = [shape, compute](const Window& w) {
    return *StepOf(shape, [w, shape, compute](const Call& call) {
      compute(call.workers, w, call.input(0), call.input(2), shape.back(), call.floats());
      // In three dimensions stock pads the gradient and not the images, so a NaN spreads otherwise.
      return shape.size() == 4 || (AllFinite(call.floats(), ElementCount(shape)) &&
                                   AllFinite(call.input(0), w.batch * InputFloats(w)));
    });
  };
  const int64_t floats = window->output_pixels() * shape.back();
  return WithSlices(*window,
                    SlicesOf(*window, shape, {InputFloats(*window), 0, floats}, /*sums=*/true),
                    make, ElementCount(shape));
}

TENON_KERNEL("Conv2D", Forward);
TENON_KERNEL("Conv2DBackpropInput", OfInput);
TENON_KERNEL("Conv2DBackpropFilter", OfFilter);
TENON_KERNEL("Conv3D", Forward);
TENON_KERNEL("Conv3DBackpropInputV2", OfInput);
TENON_KERNEL("Conv3DBackpropFilterV2", OfFilter);

}  // namespace
}  // namespace tenon::kernels
