// Ties what a planned loop carries and stores to the memory that holds it, with the rows of the
// batch shared out between the threads if they are independent of each other.

#ifndef TENON_PLUGIN_PLAN_LOOP_BODIES_H_
#define TENON_PLUGIN_PLAN_LOOP_BODIES_H_

#include <optional>
#include <vector>

#include "plugin/plan/planned_loop.h"

namespace tenon::plan {

class LoopBodies {
 public:
  // The loop's values are those of `scope`, from `first_value` on.
  LoopBodies(Values& values, int scope, int first_value, int64_t iterations,
             std::vector<PlannedLoop::Carried>& carried, std::vector<PlannedLoop::Stored>& stored);

  // Returns one body, or two if the rows do not divide evenly.
  std::vector<LoopBody> Build(int threads);
  // Given the loop's value, sets each variable's final value and each stored sequence.
  void AddResults(int loop);

 private:
  // What one body computes: for each variable that is carried, and for each stored item.
  struct Outputs {
    std::vector<CarriedValue> carried;
    std::vector<View> next, stored;
  };

  // A value that writes an output, and the item that is its home.
  struct Write {
    int value, item;
  };

  int64_t BatchSize() const;
  bool IsWorthSplitting(int64_t rows_per_task) const;
  std::optional<Outputs> Split(int scope, int64_t rows);
  LoopBody AddBody(int scope, Outputs outputs);
  Write AddWrite(const View& view, int scope);

  Values& values_;
  const int scope_, first_value_;
  const int64_t iterations_;
  std::vector<PlannedLoop::Carried*> carried_;  // Those that are not batched.
  std::vector<PlannedLoop::Stored>& stored_;
  std::vector<std::vector<Write>> carried_writes_, stored_writes_;  // By body.
  int64_t batch_ = 0;                                               // 0 unless it is split.
};

}  // namespace tenon::plan

#endif  // TENON_PLUGIN_PLAN_LOOP_BODIES_H_
