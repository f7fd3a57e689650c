// Winograd's convolution for 3 by 3 filters, which trades multiplications for additions.
//
// It mixes a tile's inputs, so a NaN or an infinity would spread further than it should. Whatever
// returns false here has met one, and the caller then convolves directly.

#ifndef TENON_PLUGIN_COMPUTE_WINOGRAD_H_
#define TENON_PLUGIN_COMPUTE_WINOGRAD_H_

#include <optional>

#include "plugin/compute/axis.h"
#include "plugin/compute/winograd_tiles.h"

namespace tenon {

class Winograd {
 public:
  // Tiles of 4 round several times more than the direct sum. A forward pass in training does
  // without them, since an error there can tip a ReLU and so change whole gradients.
  enum class Use { kInference, kTraining, kGradient };

  // Returns nothing where the direct convolution is about as fast.
  static std::optional<Winograd> IfFaster(const Window& window, int64_t features, Use use);

  int tile_size() const { return tiles_.size; }
  int64_t filter_floats() const;
  Scratch TransformFilter(const Runtime& runtime, const Matrix& filter) const;

  bool Convolve(const Runtime& runtime, const float* input, const float* transformed_filter,
                const Epilogue& epilogue, float* output) const;
  bool FilterGradient(const Runtime& runtime, const float* input, const float* output_gradient,
                      float* filter_gradient) const;

 private:
  explicit Winograd(const WinogradTiles& tiles) : tiles_(tiles) {}

  // Whether the transformed filter is small enough for each thread to keep in its own cache.
  bool FilterFitsCache() const;

  WinogradTiles tiles_;
};

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_WINOGRAD_H_
