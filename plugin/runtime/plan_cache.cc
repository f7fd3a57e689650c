#include "plugin/runtime/plan_cache.h"

#include <algorithm>
#include <utility>

namespace tenon {
namespace {

// A function whose every plan is huge still keeps this many.
constexpr size_t kFewestPlans = 8;

bool Holds(const plan::SlotGuard& guard, const TensorPtr& tensor) {
  if (guard.is_dead != (tensor == plan::DeadTensor())) return false;
  if (guard.is_dead || !tensor) return true;
  if (tensor->shape != guard.shape) return false;
  for (size_t i = 0; guard.elements && i < guard.elements->size(); ++i) {
    if (IntegerAt(tensor->type, tensor->data, i) != (*guard.elements)[i]) return false;
  }
  return true;
}

bool HaveSameAliases(const std::vector<plan::VariableGuard>& guards,
                     const std::vector<BoundVariable>& variables) {
  std::vector<const void*> distinct;
  distinct.reserve(guards.size());
  for (size_t i = 0; i < guards.size(); ++i) {
    const int first = guards[i].first_alias;
    if (first < 0) continue;
    if (variables[first].variable->identity() != variables[i].variable->identity()) return false;
    if (first == static_cast<int>(i)) distinct.push_back(variables[i].variable->identity());
  }
  std::sort(distinct.begin(), distinct.end());
  return std::adjacent_find(distinct.begin(), distinct.end()) == distinct.end();
}

}  // namespace

bool Fits(const plan::Plan& plan, const std::vector<TensorPtr>& slots, Backend& backend,
          std::vector<BoundVariable>& variables) {
  const plan::Guards& guards = plan.guards;
  const auto holds = [&](const plan::SlotGuard& guard) { return Holds(guard, slots[guard.slot]); };
  if (guards.threads != backend.threads() ||
      !std::all_of(guards.slots.begin(), guards.slots.end(), holds))
    return false;
  variables.clear();
  variables.reserve(guards.variables.size());
  for (const plan::VariableGuard& guard : guards.variables) {
    BoundVariable& bound =
        variables.emplace_back(BoundVariable{backend.FindVariable(*slots[guard.slot])});
    bool is_sparse = false;
    if (bound.variable) bound.snapshot = bound.variable->Snapshot(is_sparse);
    const Tensor* value = bound.snapshot.get();
    if (value ? guard.first_alias < 0 || value->type != guard.type || value->shape != guard.shape ||
                    is_sparse != guard.is_sparse
              : guard.first_alias >= 0) {
      return false;
    }
  }
  return HaveSameAliases(guards.variables, variables);
}

std::shared_ptr<CachedPlan> PlanCache::Find(int start, const std::vector<TensorPtr>& slots,
                                            Backend& backend,
                                            std::vector<BoundVariable>& variables) {
  std::unique_lock lock(mutex_);
  Start& entry = starts_[start];
  const std::shared_ptr<CachedPlan> latest = entry.latest;
  if (!latest) return nullptr;
  latest->last_used.store(++clock_, std::memory_order_relaxed);
  lock.unlock();
  if (Fits(latest->plan, slots, backend, variables)) return latest;
  lock.lock();
  const std::shared_ptr<const List> plans = entry.plans;
  lock.unlock();
  for (const std::shared_ptr<CachedPlan>& each : *plans) {
    if (each == latest || !Fits(each->plan, slots, backend, variables)) continue;
    lock.lock();
    each->last_used.store(++clock_, std::memory_order_relaxed);
    entry.latest = each;
    return each;
  }
  return nullptr;
}

void PlanCache::Add(const std::shared_ptr<CachedPlan>& plan) {
  std::lock_guard lock(mutex_);
  Start& entry = starts_[plan->plan.start];
  auto plans = entry.plans ? std::make_shared<List>(*entry.plans) : std::make_shared<List>();
  plans->push_back(plan);
  plan->last_used = ++clock_;
  bytes_ += plan->plan.bytes;
  ++count_;
  entry = {plans, plan};
  if (plans->size() > kMostPlansAtOneStart) RemoveOldest(plan->plan.start);
  while (bytes_ > kMostBytes && count_ > kFewestPlans + starts_.size()) RemoveOldest(-1);
}

void PlanCache::RemoveOldest(int only_start) {
  std::shared_ptr<CachedPlan> oldest;
  for (const auto& [start, entry] : starts_) {
    if (!entry.plans || (only_start >= 0 && start != only_start)) continue;
    for (const std::shared_ptr<CachedPlan>& each : *entry.plans) {
      if (each != entry.latest && (!oldest || each->last_used < oldest->last_used)) oldest = each;
    }
  }
  Start& entry = starts_[oldest->plan.start];
  auto plans = std::make_shared<List>(*entry.plans);
  plans->erase(std::find(plans->begin(), plans->end(), oldest));
  entry.plans = plans;
  bytes_ -= oldest->plan.bytes;
  --count_;
}

}  // namespace tenon
