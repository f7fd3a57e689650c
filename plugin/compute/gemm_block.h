// One task of the GEMM: a block of C. For each slice of the depth, the block's rows of A stay in
// the second-level cache while the panels of B pass by.

#ifndef TENON_PLUGIN_COMPUTE_GEMM_BLOCK_H_
#define TENON_PLUGIN_COMPUTE_GEMM_BLOCK_H_

#include <cstdint>
#include <utility>

#include "plugin/compute/gemm.h"
#include "plugin/compute/gemm_panels.h"

namespace tenon::gemm {

// So many weights stay in the second-level cache, and are not worth fetching.
inline constexpr int64_t kCached = 80 << 10;
// A narrow panel of rows with so many floats uses few sets of a cache.
inline constexpr int64_t kLongRow = 512;

// Whether B's rows are as good as packed: close together, or used too little to repay a copy.
bool ReadsInPlace(const Product& p, const Panels& panels);

// Where a panel starts and how far apart its rows are, before any copy; null if it is scattered.
std::pair<const float*, int64_t> Locate(const Product& p, const Panels& panels, int64_t panel,
                                        int64_t slice);

// `columns` counts panels. It takes at most kMaxBlockRows rows.
void MultiplyBlock(const Workers& workers, const Product& p, const Panels& panels, Range rows,
                   Range columns, Range slices);

// Cuts C's rows into `down` parts and `columns` units into `across`, and calls
// `body(rows, columns)` in a task for each block. A thread's share of the tasks is contiguous, and
// reads only its part of the larger operand.
template <typename Body>
void ForEachBlock(const Workers& workers, const Product& p, int64_t columns, int64_t down,
                  int64_t across, const Body& body) {
  const int64_t m = p.a.rows.size();
  const bool share_rows = m >= p.b.columns.size();
  workers.ParallelFor(down * across, [&](int64_t task) {
    const int64_t i = share_rows ? task / across : task % down;
    const int64_t j = share_rows ? task % across : task / down;
    body(Range::Part(m, i, down), Range::Part(columns, j, across));
  });
}

// Tells the epilogue, if it asks, that these rows and columns of C are final.
void ReportFinished(const Product& p, const int64_t* c_rows, int64_t height, Range columns);

}  // namespace tenon::gemm

#endif  // TENON_PLUGIN_COMPUTE_GEMM_BLOCK_H_
