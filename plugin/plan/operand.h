// What an edge of the graph is while a plan is being made.

#ifndef TENON_PLUGIN_PLAN_OPERAND_H_
#define TENON_PLUGIN_PLAN_OPERAND_H_

#include <memory>
#include <optional>

#include "plugin/ir/backend.h"
#include "plugin/plan/view.h"

namespace tenon::plan {

struct List;

struct Operand {
  Operand(View view = {}) : view(std::move(view)) {}
  Operand(std::shared_ptr<const List> list) : list(std::move(list)) {}

  bool is_plain() const { return !list && slope.empty() && true_for < 0; }

  View view;
  std::shared_ptr<const List> list;  // In place of the view.
  bool is_dead = false;
  // Of a loop's counter, and of what follows from one: the view is a constant, which holds the
  // first iteration's integers, and each iteration adds these to them.
  Shape slope;
  int64_t true_for = -1;  // Of a loop's test, in place of the view: how often it holds.
};

// The place in a list that iteration k means: first + k * step.
struct ListIndex {
  bool operator==(const ListIndex& other) const {
    return first == other.first && step == other.step;
  }

  int64_t first, step;
};

// A TensorList whose length and items the planner knows, so that it is only a view.
struct List {
  ListType type;
  int64_t length = 0;
  std::optional<View> items = {};  // [length, ...]. Nothing if none has been set.

  // In a loop, the fields above tell of the list that entered it, and these of one iteration.
  int variable = -1;  // Which of the loop's variables it is.
  bool has_popped = false, has_pushed = false;
  std::optional<ListIndex> written_at = {};
  Operand written = {};
};

}  // namespace tenon::plan

#endif  // TENON_PLUGIN_PLAN_OPERAND_H_
