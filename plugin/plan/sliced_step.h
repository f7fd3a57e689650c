// One step on a slice of the batch: how many slices suit it, and what each of them touches.
// slices.h joins such steps.

#ifndef TENON_PLUGIN_PLAN_SLICED_STEP_H_
#define TENON_PLUGIN_PLAN_SLICED_STEP_H_

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "plugin/plan/plan.h"

namespace tenon::plan {

// So few weights stay in the cache, however many kernels have them.
inline constexpr int64_t kLightWeights = 8 << 10;

// Null unless the step is a kernel that can run on a slice.
const kernels::Sliceable* SliceableOf(const Step& step);

// For such a step: whether its tensors stay in the cache unsliced, and how many equal slices suit
// it, or 0.
bool IsSmall(const Step& step, int threads);
int64_t ChooseSlices(const Step& step, int threads);

// How a member uses a buffer. `bytes` is the size of each slice's part, if slice i touches part i
// alone, and otherwise 0.
struct Use {
  int buffer;
  int64_t bytes;
  bool is_write;
};

// A step as it would run on a slice. Its sums have no parts yet.
struct Candidate {
  size_t index;
  std::variant<FusedLoop, CallStep> work;
  std::vector<Use> uses = {};
};

// Each returns nothing if the step with this index does not suit so many slices.
std::optional<Candidate> SliceLoop(size_t index, const FusedLoop& whole, int64_t slices);
std::optional<Candidate> SliceCall(size_t index, const Step& step, int64_t slices);

}  // namespace tenon::plan

#endif  // TENON_PLUGIN_PLAN_SLICED_STEP_H_
