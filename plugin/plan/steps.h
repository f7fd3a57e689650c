// Writes scheduled values out as a plan's steps and buffers.

#ifndef TENON_PLUGIN_PLAN_STEPS_H_
#define TENON_PLUGIN_PLAN_STEPS_H_

#include <optional>
#include <utility>
#include <vector>

#include "plugin/plan/plan.h"
#include "plugin/plan/schedule.h"

namespace tenon::plan {

// Gives values their buffers.
class BufferTable {
 public:
  BufferTable(const Values& values, Plan& plan, bool keeps_apart)
      : values_(values), plan_(plan), keeps_apart_(keeps_apart), buffers_(values.size(), -1) {}

  // The buffer that holds the view's first element, and that element's index in it.
  std::pair<int, int64_t> Locate(int value, int64_t offset = 0);
  Address AddressOf(const View& view);
  TensorUse TensorOf(const View& view);
  int Add(Buffer buffer);
  // -1 if no step has asked for it.
  int Find(int value) const { return buffers_[value]; }
  Buffer& operator[](int buffer) { return plan_.buffers[buffer]; }
  bool keeps_apart() const { return keeps_apart_; }

 private:
  const Values& values_;
  Plan& plan_;
  const bool keeps_apart_;  // Whether no buffer is to share a workspace.
  std::vector<int> buffers_;
};

// fused_steps.cc. The loop is not compiled yet.
Step FusedStepOf(const Values& values, const Schedule& schedule, int unit, BufferTable& buffers);

// Sets everything in the plan from `buffers` on.
void AddSteps(const Values& values, const Schedule& schedule,
              const std::vector<std::pair<int, std::optional<View>>>& exports, Backend& backend,
              Plan& plan);

}  // namespace tenon::plan

#endif  // TENON_PLUGIN_PLAN_STEPS_H_
