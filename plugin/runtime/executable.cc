#include "plugin/runtime/executable.h"

#include <algorithm>
#include <cstdio>
#include <utility>

#include "plugin/plan/dump.h"
#include "plugin/runtime/execution.h"

namespace tenon {
namespace {

// The first run of a plan touches new memory and packs weights, so a later one is shown as well.
constexpr int kWarmRun = 10;

}  // namespace

Executable::Executable(const plan::Function& function, const std::string& dump_name)
    : function_(function), dump_name_(dump_name) {
  for (const auto& [node, inner] : function.inner) {
    if (node->loop)
      loops_[node] = std::make_unique<Executable>(*inner, dump_name.empty() ? "" : node->name);
  }
}

std::shared_ptr<CachedPlan> Executable::PlanFrom(int start, const std::vector<TensorPtr>& slots,
                                                 Backend& backend,
                                                 std::vector<BoundVariable>& variables) {
  std::shared_ptr<CachedPlan> found = plans_.Find(start, slots, backend, variables);
  // A new plan fails to fit only if another thread has just given a variable another shape.
  while (!found) {
    const auto made =
        std::make_shared<CachedPlan>(plan::MakePlan(function_, start, slots, backend));
    plans_.Add(made);
    if (Fits(made->plan, slots, backend, variables)) found = made;
  }
  return found;
}

bool Executable::RunPlan(CachedPlan& plan, std::vector<TensorPtr>& slots, Backend& backend,
                         std::vector<BoundVariable>& variables) {
  const int run = dump_name_.empty() || plan.runs > kWarmRun ? 0 : ++plan.runs;
  if (run != 1 && run != kWarmRun)
    return Execution(plan, *this, backend, variables, nullptr).Run(slots);
  plan::Measurements measurements;
  const bool succeeded = Execution(plan, *this, backend, variables, &measurements).Run(slots);
  const std::string text = "tenon: plan of " + dump_name_ + ", run " + std::to_string(run) + ": " +
                           plan::Dump(plan.plan, measurements);
  std::fputs(text.c_str(), stderr);
  return succeeded;
}

bool Executable::RunSlots(Backend& backend, std::vector<TensorPtr>& slots) {
  std::vector<BoundVariable> variables;
  for (int start = 0; start < static_cast<int>(function_.order.size());) {
    const std::shared_ptr<CachedPlan> plan = PlanFrom(start, slots, backend, variables);
    if (!RunPlan(*plan, slots, backend, variables)) return false;
    start = plan->plan.end;
  }
  return true;
}

std::vector<TensorPtr> Executable::SlotsWith(std::vector<TensorPtr>& arguments) const {
  std::vector<TensorPtr> slots(function_.last_uses.size());
  for (size_t i = 0; i < arguments.size(); ++i)
    slots[function_.arguments[i]] = std::move(arguments[i]);
  return slots;
}

void Executable::TakeResults(std::vector<TensorPtr>& slots, std::vector<TensorPtr>& results) const {
  results.resize(function_.results.size());
  for (size_t i = 0; i < results.size(); ++i) results[i] = std::move(slots[function_.results[i]]);
}

bool Executable::Run(Backend& backend, std::vector<TensorPtr>& arguments,
                     std::vector<TensorPtr>& results) {
  std::vector<TensorPtr> slots = SlotsWith(arguments);
  if (!RunSlots(backend, slots)) return false;
  TakeResults(slots, results);
  return true;
}

bool Executable::RunIfTuned(Backend& backend, std::vector<TensorPtr>& arguments,
                            std::vector<TensorPtr>& results) {
  std::vector<TensorPtr> slots = SlotsWith(arguments);
  std::vector<BoundVariable> variables;
  const std::shared_ptr<CachedPlan> plan = PlanFrom(0, slots, backend, variables);
  const std::vector<plan::Step>& steps = plan->plan.block.steps;
  if (steps.empty() || std::holds_alternative<plan::HostStep>(steps[0].work) ||
      !RunPlan(*plan, slots, backend, variables))
    return false;
  TakeResults(slots, results);
  return true;
}

bool Executable::Iterate(Backend& backend, const ir::Node& node, std::vector<TensorPtr>& inputs,
                         std::vector<TensorPtr>& outputs) {
  Executable& body = *loops_.at(&node);
  const plan::Function& function = body.function_;
  const size_t count = node.loop->variables;
  std::vector<TensorPtr> slots(function.last_uses.size());
  while (!backend.failed()) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      // A plan would be made for each value of a counter that passed for a constant.
      if (i < count && inputs[i]->is_constant && !node.loop->IsInvariant(i))
        inputs[i] = backend.ViewOf(*inputs[i], 0, inputs[i]->shape);
      slots[function.arguments[i]] = i < count ? std::move(inputs[i]) : inputs[i];
    }
    if (!body.RunSlots(backend, slots)) return false;
    size_t live = 0;
    for (size_t i = 0; i < count; ++i) {
      inputs[i] = std::move(slots[function.results[i]]);
      live += inputs[i] != plan::DeadTensor();
    }
    if (live == 0) {
      outputs.assign(count, nullptr);
      for (size_t i = count; i < function.results.size(); ++i) {
        if (function.results[i] >= 0) outputs[i - count] = std::move(slots[function.results[i]]);
      }
      return true;
    }
    if (live < count)
      backend.Fail(node, "An iteration gave only some of the loop's variables a value");
    std::fill(slots.begin(), slots.end(), nullptr);
  }
  return false;
}

}  // namespace tenon
