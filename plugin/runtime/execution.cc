#include "plugin/runtime/execution.h"

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "plugin/plan/labels.h"

namespace tenon {
namespace {

using plan::Buffer;

int UsableCores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : CPU_SETSIZE;
}

// Notes how many tasks a step makes. More threads than cores would only disturb its time.
class CountingMachine : public Machine {
 public:
  CountingMachine(Machine& machine, int64_t& most_tasks)
      : machine_(machine), most_tasks_(most_tasks) {}

  void Distribute(int64_t tasks, int threads, const TaskBody& body) override {
    static const int cores = UsableCores();
    most_tasks_ = std::max(most_tasks_, tasks);
    machine_.Distribute(tasks, std::min(threads, cores), body);
  }
  Scratch Allocate(int64_t floats) override { return machine_.Allocate(floats); }

 private:
  Machine& machine_;
  int64_t& most_tasks_;
};

}  // namespace

Execution::Execution(CachedPlan& plan, Executable& owner, Backend& backend,
                     std::vector<BoundVariable>& variables, plan::Measurements* measurements)
    : cached_(plan),
      plan_(plan.plan),
      owner_(owner),
      backend_(backend),
      variables_(variables),
      measurements_(measurements),
      addresses_(plan_.buffers.size()),
      tensors_(plan_.buffers.size()) {}

void Execution::Bind(std::vector<TensorPtr>& slots) {
  for (const int number : plan_.given) {
    const Buffer& buffer = plan_.buffers[number];
    if (buffer.kind == Buffer::kConstant) {
      addresses_[number] = buffer.constant->data;
      continue;
    }
    tensors_[number] =
        buffer.kind == Buffer::kInput ? slots[buffer.index] : variables_[buffer.index].snapshot;
    addresses_[number] = tensors_[number]->data;
  }
  for (const int slot : plan_.dropped_slots) slots[slot] = nullptr;
  for (BoundVariable& variable : variables_) variable.snapshot = nullptr;
}

bool Execution::Run(std::vector<TensorPtr>& slots) {
  Bind(slots);
  const Context context{Workers(backend_, backend_.threads()), addresses_.data(),
                        measurements_ || backend_.is_watched()};
  const int64_t bytes = plan_.block.workspace_bytes;
  const Scratch workspace = bytes ? backend_.Allocate(bytes / sizeof(float)) : NoScratch();
  if (bytes && !workspace) return false;
  PlaceBlock(plan_.block, reinterpret_cast<char*>(workspace.get()), context);
  if (!RunBlock(plan_.block, context)) return false;
  for (const auto& [slot, use] : plan_.exports) slots[slot] = use ? Take(*use) : plan::DeadTensor();
  return true;
}

void Execution::PlaceBlock(const plan::Block& block, char* workspace,
                           const Context& context) const {
  for (const int buffer : block.placed)
    context.addresses[buffer] = workspace + plan_.buffers[buffer].index;
}

bool Execution::RunBlock(const plan::Block& block, const Context& context) {
  if (context.is_observed) return RunObserved(block, context);
  for (const plan::Step& step : block.steps) {
    if (!RunStep(step, context)) return false;
  }
  return true;
}

bool Execution::RunGroups(const plan::Block& block, const Context& context,
                          const std::function<bool(size_t, size_t)>& run) {
  const std::vector<plan::Step>& steps = block.steps;
  bool succeeded = true;
  for (size_t first = 0, end; first < steps.size() && succeeded; first = end) {
    for (end = first + 1; end < steps.size() && steps[end].continues;) ++end;
    const auto run_group = [&] { succeeded = run(first, end); };
    if (steps[first].name.empty() || !backend_.is_watched()) {
      run_group();
    } else {
      backend_.Watch(
          plan::LabelOf(plan_, steps.data() + first, steps.data() + end, context.workers.threads()),
          run_group);
    }
  }
  return succeeded && !backend_.failed();
}

bool Execution::RunObserved(const plan::Block& block, const Context& context) {
  const auto run = [&](const plan::Step& step) {
    if (!measurements_) return RunStep(step, context);
    plan::Measurement& measurement = (*measurements_)[&step];
    CountingMachine machine(backend_, measurement.tasks);
    const auto start = std::chrono::steady_clock::now();
    const bool result =
        RunStep(step, {Workers(machine, context.workers.threads()), context.addresses, true});
    measurement.seconds +=
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    return result;
  };
  return RunGroups(block, context, [&](size_t first, size_t end) {
    return std::all_of(block.steps.begin() + first, block.steps.begin() + end, run);
  });
}

bool Execution::RunStep(const plan::Step& step, const Context& context) {
  for (const plan::Step::Allocation& allocation : step.allocations) {
    if (!Allocate(allocation, context)) return false;
  }
  if (!std::visit([&](const auto& work) { return Do(work, context); }, step.work)) return false;
  for (const int buffer : step.releases) tensors_[buffer] = nullptr;
  return !backend_.failed();
}

bool Execution::Allocate(const plan::Step::Allocation& allocation, const Context& context) {
  const Buffer& buffer = plan_.buffers[allocation.buffer];
  TensorPtr tensor;
  for (const int old : allocation.reusable) {
    if (tensors_[old].use_count() != 1 || !tensors_[old]->IsExclusive()) continue;
    tensor = std::move(tensors_[old]);
    if (tensor->shape != buffer.shape) tensor = backend_.ViewOf(*tensor, 0, buffer.shape);
    break;
  }
  if (!tensor) tensor = backend_.NewTensor(buffer.type, buffer.shape);
  if (!tensor) return false;
  Set(allocation.buffer, std::move(tensor), context);
  return true;
}

void Execution::Set(int buffer, TensorPtr tensor, const Context& context) {
  context.addresses[buffer] = tensor ? tensor->data : nullptr;
  tensors_[buffer] = std::move(tensor);
}

TensorPtr Execution::Take(const plan::TensorUse& use) {
  const Buffer& buffer = plan_.buffers[use.buffer];
  TensorPtr tensor = buffer.constant ? buffer.constant
                     : use.is_last   ? std::move(tensors_[use.buffer])
                                     : tensors_[use.buffer];
  return use.shape ? backend_.ViewOf(*tensor, use.offset, *use.shape) : tensor;
}

}  // namespace tenon
