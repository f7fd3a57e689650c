// Copies of a box of elements into, out of and between dense tensors. No size may be 0.

#ifndef TENON_PLUGIN_KERNELS_BOXES_H_
#define TENON_PLUGIN_KERNELS_BOXES_H_

#include "plugin/kernels/kernel.h"

namespace tenon {

Shape Strides(const Shape& shape);

// Whether the functions below take a tensor of this size and rank.
bool Fits(const Input& input);

// The last of `to_strides` is 1.
void CopyBox(const Runtime& runtime, const Shape& box, const float* from, const Shape& from_strides,
             float* to, const Shape& to_strides);

// Copies the part of `input` that starts at `corner`.
void TakeBox(const Runtime& runtime, const Input& input, const Shape& corner, const Shape& box,
             float* to);

// Fills a tensor of `shape` with `box` at `corner`, and zeros around it.
void PlaceBox(const Runtime& runtime, const Input& box, const Shape& corner, const Shape& shape,
              float* to);

}  // namespace tenon

#endif  // TENON_PLUGIN_KERNELS_BOXES_H_
