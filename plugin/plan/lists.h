// What the rules for TensorLists share with planned loops.

#ifndef TENON_PLUGIN_PLAN_LISTS_H_
#define TENON_PLUGIN_PLAN_LISTS_H_

#include "plugin/plan/operand.h"
#include "plugin/plan/values.h"

namespace tenon::plan {

// Whether the list may hold an item of this shape beside those that it has.
bool Accepts(const List& list, const Shape& item);

// Returns the list with the items from `begin` on replaced by `items`, which may make it longer.
// Returns nothing if that would take a copy of a type other than float32.
std::optional<List> WithItems(Values& values, List list, int64_t begin, const View& items);

}  // namespace tenon::plan

#endif  // TENON_PLUGIN_PLAN_LISTS_H_
