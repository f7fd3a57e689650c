// One run of one plan.

#ifndef TENON_PLUGIN_RUNTIME_EXECUTION_H_
#define TENON_PLUGIN_RUNTIME_EXECUTION_H_

#include <functional>
#include <memory>
#include <vector>

#include "plugin/plan/dump.h"
#include "plugin/plan/plan.h"
#include "plugin/runtime/plan_cache.h"

namespace tenon {

class Executable;

class Execution {
 public:
  // `variables` are those that the plan's guards have found. `measurements` may be null.
  Execution(CachedPlan& plan, Executable& owner, Backend& backend,
            std::vector<BoundVariable>& variables, plan::Measurements* measurements);

  // Takes what it needs from the slots, and leaves its results there.
  bool Run(std::vector<TensorPtr>& slots);

 private:
  // What one thread runs a block with. A loop's tasks each have their own addresses.
  struct Context {
    void* At(const plan::Address& address) const {
      if (address.buffer < 0) return nullptr;
      return static_cast<char*>(addresses[address.buffer]) + address.bytes +
             slice * address.slice_bytes;
    }

    Workers workers;
    void** addresses;  // By buffer.
    bool is_observed;  // Whether its steps are watched or measured.
    int64_t slice = 0;
  };

  // execution.cc
  void Bind(std::vector<TensorPtr>& slots);
  void PlaceBlock(const plan::Block& block, char* workspace, const Context& context) const;
  bool RunBlock(const plan::Block& block, const Context& context);
  // Calls `run(first, end)` for each group of steps that traces show as one, while it succeeds.
  bool RunGroups(const plan::Block& block, const Context& context,
                 const std::function<bool(size_t, size_t)>& run);
  bool RunObserved(const plan::Block& block, const Context& context);
  bool RunStep(const plan::Step& step, const Context& context);
  bool Allocate(const plan::Step::Allocation& allocation, const Context& context);
  void Set(int buffer, TensorPtr tensor, const Context& context);
  TensorPtr Take(const plan::TensorUse& use);

  // steps.cc
  bool Do(const plan::FusedStep& step, const Context& context);
  bool Do(const plan::RowBlocksStep& step, const Context& context);
  bool Do(const plan::CallStep& step, const Context& context);
  bool Do(const plan::PackStep& step, const Context& context);
  bool Do(const plan::HostStep& step, const Context& context);
  bool Do(const plan::ListStep& step, const Context& context);
  // Unless it `may_fall_back` on TensorFlow's kernel, returns false when the tuned one declines.
  bool Call(const plan::CallStep& step, const Context& context, bool may_fall_back);
  bool RunOnHost(const plan::CallStep& step, const kernels::Call& call);

  // updates.cc
  bool Update(const plan::FusedStep& step, const Context& context);
  bool PrepareUpdate(const plan::Update& update, const Context& context);

  // slices.cc
  bool Do(const plan::SlicesStep& step, const Context& context);
  bool RunSlices(const plan::SlicesStep& step, size_t first, size_t end, char* temporaries,
                 const Context& context);

  // loops.cc
  bool Do(const plan::LoopStep& step, const Context& context);
  struct LoopTask {
    const plan::LoopStep::Body& body;
    int64_t number, first_row;
    char* workspace;
  };
  bool RunIterations(const LoopTask& task, int64_t iterations, const Context& context);

  CachedPlan& cached_;
  const plan::Plan& plan_;
  Executable& owner_;
  Backend& backend_;
  std::vector<BoundVariable>& variables_;
  plan::Measurements* const measurements_;
  std::vector<void*> addresses_;
  std::vector<TensorPtr> tensors_;  // By buffer.
};

}  // namespace tenon

#endif  // TENON_PLUGIN_RUNTIME_EXECUTION_H_
