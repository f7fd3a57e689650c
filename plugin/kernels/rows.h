// Steps that pick the rows of a dense float32 matrix by number, or add rows up by number: gathers,
// and the segment sums that are their gradients. Indices are dense, and int32 or int64.

#ifndef TENON_PLUGIN_KERNELS_ROWS_H_
#define TENON_PLUGIN_KERNELS_ROWS_H_

#include <cstdint>
#include <optional>

#include "plugin/kernels/kernel.h"

namespace tenon::kernels {

struct Indices {
  DType type;
  int64_t count;
};

// (indices) -> nothing of use. Declines unless each is below `end`, and at least `begin`.
Step CheckIndicesStep(const Indices& indices, int64_t begin, int64_t end);

// The table is [batches, outer, rows, width], and the indices [batches, count].
struct Table {
  int64_t batches, outer, rows, width;
};

// (table, indices) -> [batches * outer * count, width]. The indices have been checked.
Step GatherStep(const Indices& indices, const Table& table, DType type);

// The inputs of a segment sum. Where the rows to be added were themselves gathered, masked or
// weighted, it does that on the way, and so is a sparse matrix times a dense one.
struct SegmentSum {
  Indices segments;  // Input 1, checked; a negative one drops its row. Input 0 is the rows.
  int64_t segment_count, width;
  // The further inputs, in this order, have one element for each of `segments`.
  std::optional<Indices> sources;  // Which row of input 0 is meant.
  bool is_masked = false;          // Booleans: false drops the row.
  bool is_weighted = false;        // A factor for the row.
};

// Adds each segment's rows in their order, as stock does.
Step SegmentSumStep(const SegmentSum& sum);

// (segments) -> int32[segment_count]: 0 for a segment without rows, and otherwise a number of its
// own from 1 to segments.count.
Step NumberSegmentsStep(const Indices& segments, int64_t segment_count);

// (rows, segments, numbers) -> [segments.count + 1, width]: each segment's sum, under its number.
Step NumberedSumStep(const Indices& segments, int64_t width);

}  // namespace tenon::kernels

#endif  // TENON_PLUGIN_KERNELS_ROWS_H_
