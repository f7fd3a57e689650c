// Winograd's convolution for small filters, which trades multiplications for additions.
//
// It mixes a tile's inputs, so a NaN or an infinity would spread further than it should, and so
// would the rounding of a huge value (winograd_guard.h). Whatever returns false here has met such a
// case, and the caller then convolves directly.

#ifndef TENON_PLUGIN_COMPUTE_WINOGRAD_H_
#define TENON_PLUGIN_COMPUTE_WINOGRAD_H_

#include <functional>
#include <optional>
#include <string>

#include "plugin/compute/axis.h"
#include "plugin/compute/winograd_tiles.h"

namespace tenon {

class Winograd {
 public:
  // Tiles that are more than 4 inputs wide round several times more than the direct sum. A forward
  // pass in training does without them, since an error there can tip a ReLU and so change whole
  // gradients.
  enum class Use { kInference, kTraining, kGradient };

  // Returns nothing where the direct convolution is about as fast. Only inference depends on the
  // number of threads.
  static std::optional<Winograd> IfFaster(const Window& window, int64_t features, Use use,
                                          int threads = 1);

  // For the whole process. Call it before any convolution runs.
  static void SetEnabled(bool enabled);

  // Takes what this one has prepared.
  Winograd WithBatch(int64_t batch) const {
    Winograd other = *this;
    other.tiles_.window.batch = batch * (unstacked_ ? unstacked_->z.output : 1);
    return other;
  }

  int tile_size() const { return tiles_.size; }
  // As IfFaster estimated it, in multiply-adds.
  double cost() const { return cost_; }
  // Differs between any two ways of preparing one filter matrix.
  std::string Key() const;

  // Returns at most prepared_floats(), or null: the transformed filter or, if the filter must be
  // applied directly, what Pack makes of it.
  Scratch Prepare(const Workers& workers, const Matrix& filter) const;
  // The same, into room for prepared_floats(). Returns false if memory ran out.
  bool PrepareInto(const Workers& workers, const Matrix& filter, float* prepared) const;
  int64_t prepared_floats() const { return header_floats() + transformed_floats(); }
  // Returns null if the filter was transformed.
  const float* DirectPanels(const float* prepared) const;

  // The planes of volumes must be evenly spaced in `output`, and a residual is laid out as it is.
  bool Convolve(const Workers& workers, const float* input, const Matrix& filter,
                const float* prepared, const Epilogue& epilogue, const Destination& output) const;
  bool Convolve(const Workers& workers, const float* input, const Matrix& filter,
                const float* prepared, const Epilogue& epilogue, float* output) const;
  bool FilterGradient(const Workers& workers, const float* input, const float* output_gradient,
                      float* filter_gradient) const;

 private:
  explicit Winograd(const WinogradTiles& tiles) : tiles_(tiles) {}

  // A prepared filter starts with each channel's largest weight, and 1 if it was transformed.
  int64_t header_floats() const { return RoundUp(tiles_.window.channels + 1, 16); }
  int64_t transformed_floats() const;
  // `room(floats)` gives the place of the result, or null.
  bool PrepareIn(const Workers& workers, const Matrix& filter,
                 const std::function<float*(int64_t)>& room) const;
  void Transform(const Workers& workers, const float* taps, float* transformed) const;
  // Returns false if memory ran out.
  bool TransformAndScale(const Workers& workers, const float* taps, float* transformed) const;
  bool ConvolveTiles(const Workers& workers, const float* input, const float* transformed,
                     const Epilogue& epilogue, const Destination& output) const;

  // Whether the transformed filter is small enough for each thread to keep in its own cache.
  bool FilterFitsCache() const;

  // winograd_stacks.cc. The images that volumes and strides become, if there are any, and a
  // filter's rows in their order.
  static std::optional<Window> Stacked(const Window& window);
  Axis StackedRows(const Axis& rows) const;
  // Calls the body for a few such images at a time, with the first of their output pixels, for as
  // long as it returns true.
  using StackBody = std::function<bool(const Winograd& flat, const float* images, int64_t pixel)>;
  bool ForEachStack(const Workers& workers, const float* input, const StackBody& body) const;
  bool ConvolveStacks(const Workers& workers, const float* input, const Matrix& filter,
                      const float* prepared, const Epilogue& epilogue,
                      const Destination& output) const;
  bool FilterGradientOfStacks(const Workers& workers, const float* input, const float* gradient,
                              float* result) const;

  WinogradTiles tiles_;
  double cost_ = 0;
  bool is_scaled_ = false;  // Whether the transformed filter is as gemm.h's ScaleInto leaves it.
  std::optional<Window> unstacked_;  // If the tiles are those of stacks. Its batch is unused.
};

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_WINOGRAD_H_
