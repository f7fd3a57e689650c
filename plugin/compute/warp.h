// Projective transforms of NHWC images, which rotate, zoom and shear them in augmentation.

#ifndef TENON_PLUGIN_COMPUTE_WARP_H_
#define TENON_PLUGIN_COMPUTE_WARP_H_

#include <cstdint>

#include "plugin/compute/workers.h"

namespace tenon {

struct Warping {
  enum Outside { kConstant, kNearest, kReflect, kWrap };  // What lies beyond an image's edge.

  int64_t batch, height, width, channels;  // Of the input. Sizes are below 2^24.
  int64_t output_height, output_width;
  int64_t transform_step;  // 8, or 0 if all images share one.
  Outside outside;
  bool interpolates;
};

// Output (x, y) is input ((t0 x + t1 y + t2) / k, (t3 x + t4 y + t5) / k), where k = t6 x + t7 y
// + 1. Returns false, with the output void, if such a coordinate is not finite or beyond 2^23.
bool Warp(const Workers& workers, const Warping& warping, const float* input,
          const float* transforms, float fill, float* output);

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_WARP_H_
