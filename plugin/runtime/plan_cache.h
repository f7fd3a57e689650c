// The plans of one function. Sentences come in every length, so it keeps many, up to a size.

#ifndef TENON_PLUGIN_RUNTIME_PLAN_CACHE_H_
#define TENON_PLUGIN_RUNTIME_PLAN_CACHE_H_

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "plugin/plan/plan.h"
#include "plugin/runtime/weight_cache.h"

namespace tenon {

struct CachedPlan {
  explicit CachedPlan(plan::Plan made) : plan(std::move(made)), weights(plan.packs) {}

  const plan::Plan plan;
  std::vector<WeightSlot> weights;  // By PackStep::number.
  std::atomic<int64_t> last_used{0};
  std::atomic<int> runs{0};  // Counted only for TENON_DUMP.
};

// A variable that a plan's guard has found.
struct BoundVariable {
  std::shared_ptr<Variable> variable;
  TensorPtr snapshot;
};

// Whether the plan holds for what is in the slots. If so, `variables` has one for each guard.
bool Fits(const plan::Plan& plan, const std::vector<TensorPtr>& slots, Backend& backend,
          std::vector<BoundVariable>& variables);

// Thread-safe.
class PlanCache {
 public:
  static constexpr int64_t kMostBytes = 32 << 20;
  static constexpr size_t kMostPlansAtOneStart = 256;  // They are searched one by one.

  // Returns null if no plan from `start` fits.
  std::shared_ptr<CachedPlan> Find(int start, const std::vector<TensorPtr>& slots, Backend& backend,
                                   std::vector<BoundVariable>& variables);
  // The plans that have gone unused for longest give way.
  void Add(const std::shared_ptr<CachedPlan>& plan);

 private:
  using List = std::vector<std::shared_ptr<CachedPlan>>;

  // A list is replaced and never changed, so it is searched without the lock.
  struct Start {
    std::shared_ptr<const List> plans;
    std::shared_ptr<CachedPlan> latest;
  };

  void RemoveOldest(int only_start);

  std::mutex mutex_;
  std::map<int, Start> starts_;
  int64_t bytes_ = 0, clock_ = 0;
  size_t count_ = 0;
};

}  // namespace tenon

#endif  // TENON_PLUGIN_RUNTIME_PLAN_CACHE_H_
