// Finds the largest elements of a row. Of equal ones, the first counts as the larger.

#ifndef TENON_PLUGIN_COMPUTE_LARGEST_H_
#define TENON_PLUGIN_COMPUTE_LARGEST_H_

#include <cstdint>

namespace tenon {

// Both fail if the row holds a NaN, whose rank TensorFlow leaves open.

// Returns the column of the largest, or -1.
int64_t FindLargest(const float* row, int64_t columns);
// Writes the columns of the `count` largest, in descending order.
bool FindLargest(const float* row, int64_t columns, int64_t count, int32_t* found);

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_LARGEST_H_
