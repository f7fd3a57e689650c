// How Execution runs a planned loop. Each task takes its rows through every iteration.

#include <atomic>
#include <cstring>
#include <utility>

#include "plugin/runtime/execution.h"

namespace tenon {

bool Execution::RunIterations(const LoopTask& task, int64_t iterations, const Context& context) {
  const plan::LoopStep::Body& body = task.body;
  void** const addresses = context.addresses;
  PlaceBlock(body.block, task.workspace, context);
  for (const plan::LoopStep::Variable& variable : body.variables) {
    const int64_t own =
        variable.is_partial ? task.number * variable.bytes : task.first_row * variable.row_bytes;
    void* const result = static_cast<char*>(context.At(variable.result)) + own;
    void *in = result, *out = variable.spare < 0 ? result : addresses[variable.spare];
    if (iterations % 2) std::swap(in, out);  // The last iteration then writes the result.
    addresses[variable.out] = out;
    if (variable.in < 0) continue;
    addresses[variable.in] = in;
    if (variable.is_partial && task.number > 0) {
      std::memset(in, 0, variable.bytes);
    } else {
      std::memcpy(
          in, static_cast<char*>(context.At(variable.initial)) + (variable.is_partial ? 0 : own),
          variable.bytes);
    }
  }
  for (int64_t iteration = 0; iteration < iterations; ++iteration) {
    for (const plan::LoopStep::Item& item : body.items) {
      addresses[item.buffer] = static_cast<char*>(context.At(item.base)) +
                               iteration * item.iteration_bytes + task.first_row * item.row_bytes;
    }
    if (!RunBlock(body.block, context)) return false;
    for (const plan::LoopStep::Variable& variable : body.variables) {
      if (variable.spare >= 0) std::swap(addresses[variable.in], addresses[variable.out]);
    }
  }
  return true;
}

bool Execution::Do(const plan::LoopStep& step, const Context& context) {
  char* const workspace = static_cast<char*>(context.addresses[step.workspace]);
  const plan::LoopStep::Body &first = step.bodies[0], &last = step.bodies.back();
  if (!first.rows) return RunIterations({first, 0, 0, workspace}, step.iterations, context);
  std::atomic<bool> succeeded{true};
  context.workers.ParallelFor(
      first.tasks + (&last == &first ? 0 : last.tasks), [&](int64_t number) {
        const int64_t in_first = std::min(number, first.tasks), in_last = number - in_first;
        const LoopTask task{number < first.tasks ? first : last, number,
                            in_first * first.rows + in_last * last.rows,
                            workspace + in_first * first.block.workspace_bytes +
                                in_last * last.block.workspace_bytes};
        const Scratch memory = backend_.Allocate(addresses_.size() * sizeof(void*) / sizeof(float));
        if (memory) std::memcpy(memory.get(), context.addresses, addresses_.size() * sizeof(void*));
        // A trace counts each step of an iteration once.
        const Context own{context.workers.Serial(), reinterpret_cast<void**>(memory.get()),
                          context.is_observed && number == 0};
        if (!memory || !RunIterations(task, step.iterations, own)) succeeded = false;
      });
  return succeeded;
}

}  // namespace tenon
