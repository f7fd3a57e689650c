// Runs a function: one plan after another, each found in the cache or made for the shapes at hand.

#ifndef TENON_PLUGIN_RUNTIME_EXECUTABLE_H_
#define TENON_PLUGIN_RUNTIME_EXECUTABLE_H_

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "plugin/plan/function.h"
#include "plugin/runtime/plan_cache.h"

namespace tenon {

// Thread-safe.
class Executable {
 public:
  // The function must outlive it. If `dump_name` is not empty, each plan is written to standard
  // error under that name, with the times of its first and of its tenth run.
  Executable(const plan::Function& function, const std::string& dump_name);

  // Takes the arguments over. Returns false if the backend has failed.
  bool Run(Backend& backend, std::vector<TensorPtr>& arguments, std::vector<TensorPtr>& results);

  // For a function of a single op. Returns false too, having done nothing, if TensorFlow's kernel
  // does as well: the plan would be a host step, or only a view.
  bool RunIfTuned(Backend& backend, std::vector<TensorPtr>& arguments,
                  std::vector<TensorPtr>& results);

  // Runs a loop of this function, iteration by iteration. Takes the inputs over.
  bool Iterate(Backend& backend, const ir::Node& loop, std::vector<TensorPtr>& inputs,
               std::vector<TensorPtr>& outputs);

 private:
  std::shared_ptr<CachedPlan> PlanFrom(int start, const std::vector<TensorPtr>& slots,
                                       Backend& backend, std::vector<BoundVariable>& variables);
  bool RunPlan(CachedPlan& plan, std::vector<TensorPtr>& slots, Backend& backend,
               std::vector<BoundVariable>& variables);
  bool RunSlots(Backend& backend, std::vector<TensorPtr>& slots);
  std::vector<TensorPtr> SlotsWith(std::vector<TensorPtr>& arguments) const;
  void TakeResults(std::vector<TensorPtr>& slots, std::vector<TensorPtr>& results) const;

  const plan::Function& function_;
  const std::string dump_name_;
  PlanCache plans_;
  std::map<const ir::Node*, std::unique_ptr<Executable>> loops_;
};

}  // namespace tenon

#endif  // TENON_PLUGIN_RUNTIME_EXECUTABLE_H_
