// How Execution runs a fused loop that writes variables: under their locks, and in place unless
// something still refers to the old value. Running out of memory leaves every variable as it was.

#include <algorithm>

#include "plugin/runtime/execution.h"

namespace tenon {
namespace {

class Locks {
 public:
  // In the order of their addresses, as TensorFlow's own training ops take them.
  explicit Locks(std::vector<Variable*> variables) : variables_(std::move(variables)) {
    std::sort(variables_.begin(), variables_.end(),
              [](Variable* a, Variable* b) { return a->identity() < b->identity(); });
    for (Variable* variable : variables_) variable->Lock();
  }
  ~Locks() {
    for (Variable* variable : variables_) variable->Unlock();
  }

 private:
  std::vector<Variable*> variables_;
};

}  // namespace

// Sets the update's addresses. Its `next` has a tensor afterwards only if that is a new one.
bool Execution::PrepareUpdate(const plan::Update& update, const Context& context) {
  Variable& variable = *variables_[update.variable].variable;
  const plan::Buffer& next = plan_.buffers[update.next];
  TensorPtr present = variable.Get();
  const bool is_alike = present && present->type == next.type && present->shape == next.shape;
  if (!is_alike && update.current >= 0) {
    backend_.Fail(*update.node,
                  "Another op changed the variable's shape or type while it was being updated");
    return false;
  }
  if (is_alike) {
    const ByteRange bytes{present->data, static_cast<size_t>(present->bytes())};
    if (update.current >= 0) context.addresses[update.current] = present->data;
    // The variable keeps that memory alive until the loop has run.
    for (const int earlier : update.earlier_values) {
      if (tensors_[earlier] && tensors_[earlier]->data == present->data)
        tensors_[earlier] = nullptr;
    }
    present = nullptr;
    if (!variable.IsExclusive()) ForgetWeights(bytes);
    if (update.may_overwrite && variable.IsExclusive()) {
      context.addresses[update.next] = const_cast<void*>(bytes.data);
      return true;
    }
  }
  Set(update.next, backend_.NewTensor(next.type, next.shape), context);
  return tensors_[update.next] != nullptr;
}

bool Execution::Update(const plan::FusedStep& step, const Context& context) {
  std::vector<Variable*> written;
  written.reserve(step.updates.size());
  for (const plan::Update& update : step.updates)
    written.push_back(variables_[update.variable].variable.get());
  // Most variables are small, and a whole run has passed since their last update. So the time goes
  // into waiting for memory, which the locks would otherwise do for one line after another.
  for (const Variable* variable : written) variable->Prefetch();
  step.loop.PrefetchProgram();
  for (const plan::Update& update : step.updates) {
    __builtin_prefetch(plan_.buffers[update.next].shape.data());
    __builtin_prefetch(update.earlier_values.data());
    __builtin_prefetch(&tensors_[update.next]);
  }
  const Locks locks(std::move(written));
  for (const plan::Update& update : step.updates) {
    if (!PrepareUpdate(update, context)) return false;
  }
  step.loop.Run(context.workers, context.addresses);
  if (backend_.is_out_of_memory()) return false;
  for (const plan::Update& update : step.updates) {
    Variable& variable = *variables_[update.variable].variable;
    if (tensors_[update.next]) {
      variable.Set(*tensors_[update.next]);
    } else if (update.is_read_later) {
      tensors_[update.next] = variable.Get();
    }
  }
  return true;
}

}  // namespace tenon
