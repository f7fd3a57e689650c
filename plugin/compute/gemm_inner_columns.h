// Brings B into the form that the tiles of gemm_inner.h read, from whatever form it has.

#ifndef TENON_PLUGIN_COMPUTE_GEMM_INNER_COLUMNS_H_
#define TENON_PLUGIN_COMPUTE_GEMM_INNER_COLUMNS_H_

#include <algorithm>
#include <cstdint>

#include "plugin/compute/gemm.h"
#include "plugin/compute/gemm_inner_tiles.h"
#include "plugin/compute/gemm_panels.h"

namespace tenon::gemm {

// B in `count` panels of a tile's width, and each of those in slices of at most `depth` rows. All
// of a scaled B is one slice of each panel after another, and then the next slice of each.
class InnerPanels {
 public:
  explicit InnerPanels(const Product& product);

  int64_t Rows(int64_t slice) const { return std::min(depth, usual_.rows - slice * depth); }
  int64_t Columns(int64_t panel) const {
    return std::min<int64_t>(kInnerColumns, usual_.columns - panel * kInnerColumns);
  }
  int64_t ScaledOffset(int64_t panel, int64_t slice) const {
    return slice * count * ScaledColumns::Floats(depth) +
           panel * ScaledColumns::Floats(Rows(slice));
  }
  int64_t scaled_floats() const { return ScaledOffset(count, slices - 1); }

  // Judges by a corner of B whether its values are likely to suit, as pruned weights do not.
  bool ValuesSuit() const;

  void ScaleAll(const Workers& workers, float* scaled) const;

  // Returns the product's own, or else fills `room`.
  const ScaledColumns& Get(int64_t panel, int64_t slice, ScaledColumns& room) const;

  // What to fetch during this panel, if the task takes `panels` of one slice after another.
  Upcoming After(int64_t panel, int64_t slice, Range panels) const;

  const int64_t count, depth, slices;

 private:
  // Takes the first `rows` of the slice.
  void Scale(int64_t panel, int64_t slice, int64_t rows, ScaledColumns& to) const;
  // For the vector that starts in this column of a packed B.
  std::pair<const float*, int64_t> LocatePacked(int64_t column, int64_t slice) const;

  const Product& p_;
  const Panels usual_;
  const InnerTiles tiles_ = InnerTiles::Get();
};

}  // namespace tenon::gemm

#endif  // TENON_PLUGIN_COMPUTE_GEMM_INNER_COLUMNS_H_
