// Puts a plan's steps in an order that keeps little memory alive, and what is alive in the cache.

#ifndef TENON_PLUGIN_PLAN_ORDER_H_
#define TENON_PLUGIN_PLAN_ORDER_H_

#include <cstdint>
#include <vector>

namespace tenon::plan {

// One step: a fused loop, or a single value of another kind.
struct Unit {
  std::vector<int> values;  // In order. A fused loop's include those that it computes again.
  std::vector<int> needs;   // The units whose results it reads.
  int stage;
  std::vector<int> waits_for = {};  // Other units that must come first.
  int64_t bytes = 0;                // Of its results.
  bool is_step = true;              // Not if it is only memory.
  bool is_late = false;             // Whether it never runs before something needs it.
  bool is_last_sink = false;        // Whether it does best after the other sinks.
};

// Goes depth first from each sink in turn, so a value is computed just before it is needed. A unit
// that frees as much as it takes runs as soon as it can, so a gradient is applied, and gone, before
// the next one is computed.
std::vector<int> OrderUnits(const std::vector<Unit>& units, std::vector<int> sinks);

}  // namespace tenon::plan

#endif  // TENON_PLUGIN_PLAN_ORDER_H_
