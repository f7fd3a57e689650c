// Follows a view through a value to the arrays that the value is computed from, or into.

#ifndef TENON_PLUGIN_PLAN_TRANSLATE_H_
#define TENON_PLUGIN_PLAN_TRANSLATE_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "plugin/plan/view.h"

namespace tenon::plan {

// One dimension of some computation, with its strides in two of the arrays.
struct Level {
  int64_t size, from, to;
};

// A dimension that would have to become two, of which the second has `inner` elements.
struct Cut {
  int axis;
  int64_t inner;
};

// `view` is of the first array, all of which the levels walk once. Returns the view of the second
// array that has the corresponding elements, where `origin` has its value and offset. If there is
// none, but there might be after a cut of the view, sets that.
std::optional<View> Translate(const View& view, std::vector<Level> levels, const View& origin,
                              std::optional<Cut>& cut);

// The levels of two views of one shape.
std::vector<Level> LevelsOf(const View& from, const View& to);

}  // namespace tenon::plan

#endif  // TENON_PLUGIN_PLAN_TRANSLATE_H_
