// A chain of links (elementwise.h) whose running values are one vector from each of several rows.
// An operand with a value for each column, such as a bias or a batch norm's factor, is then loaded
// once for all of them, and a sum over the rows is added up in registers.

#ifndef TENON_PLUGIN_COMPUTE_COLUMN_CHAIN_H_
#define TENON_PLUGIN_COMPUTE_COLUMN_CHAIN_H_

#include <cstdint>

#include "plugin/compute/isa.h"

namespace tenon {

// As a Link, except that the array of a kAddTo holds a double for each column.
struct ColumnLink {
  // The most rows that go through a chain together.
  static constexpr int kRows = 16;

  struct Array {
    static Array Rows(int index, int pitch) { return {index, -1, 4 * pitch}; }
    static Array OneRow(int index) { return {index, -1, 0}; }
    static Array OneVector(int index) { return {index, 0, 0}; }
    // Room for the running values: kRows * kMaxLanes floats.
    static Array Spare(int index) { return {index, 0, 4 * kMaxLanes}; }

    int index;
    int mask;  // 0 if the array stays put while the chain moves on.
    int step;  // From one row to the next, in bytes.
  };

  int code;
  Array arrays[2];
};

struct ColumnChain {
  // The Elementwise::cost of its longest function. A longer one gains nothing, and would push
  // running values out of the registers.
  static constexpr int kMostCost = 8;

  // For the selected instruction set. `run` is null except on AVX2 and AVX-512.
  static ColumnChain Get();

  int64_t lanes;
  // Runs the links on float32 rows of whole vectors.
  void (*run)(const ColumnLink* links, const void* const* arrays, int64_t rows, int64_t columns);
};

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_COLUMN_CHAIN_H_
