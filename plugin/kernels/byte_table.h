// Any function of one byte, as a table of its 256 results.

#ifndef TENON_PLUGIN_KERNELS_BYTE_TABLE_H_
#define TENON_PLUGIN_KERNELS_BYTE_TABLE_H_

#include <array>
#include <cstdint>
#include <vector>

#include "plugin/kernels/kernel.h"

namespace tenon::kernels {

struct ByteTable {
  using Field = std::array<uint8_t, 256>;

  // Whether it gives a byte's low four bits and then its high ones, as numbers of this type.
  bool UnpacksNibbles(DType type) const;

  std::vector<Field> fields;  // Each byte of the input gives one of each, side by side.
};

// For `count` adjacent bytes. `type` is the result's, and has one byte too.
Step LookUpStep(ByteTable table, int64_t count, DType type);

}  // namespace tenon::kernels

#endif  // TENON_PLUGIN_KERNELS_BYTE_TABLE_H_
