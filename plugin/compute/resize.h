// Resizes NHWC images by taking, for each output, one input or a mix of its four neighbours.

#ifndef TENON_PLUGIN_COMPUTE_RESIZE_H_
#define TENON_PLUGIN_COMPUTE_RESIZE_H_

#include <cstdint>
#include <vector>

#include "plugin/compute/workers.h"

namespace tenon {

struct Resizing {
  // Where one output row or column lies among the inputs. Neither index falls along an axis,
  // and they differ by 1 at most.
  struct Source {
    int64_t low, high;
    float fraction;  // Of the way from `low` to `high`.
  };

  int64_t batch, height, width, channels;  // Of the input.
  std::vector<Source> rows, columns;
  bool interpolates;  // If not, `high` is `low`, and `fraction` is 0.
};

void Resize(const Workers& workers, const Resizing& resizing, const float* input, float* output);
void ResizeGradient(const Workers& workers, const Resizing& resizing, const float* output_gradient,
                    float* input_gradient);

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_RESIZE_H_
