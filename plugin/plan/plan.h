// A plan: the steps that run a stretch of a function for one set of shapes, and where everything
// lies in memory. It never changes, and several threads may run it at once.

#ifndef TENON_PLUGIN_PLAN_PLAN_H_
#define TENON_PLUGIN_PLAN_PLAN_H_

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "plugin/compute/fused_loop.h"
#include "plugin/plan/function.h"
#include "plugin/plan/value.h"

namespace tenon::plan {

// What a plan has assumed of a slot.
struct SlotGuard {
  int slot;
  bool is_dead;
  Shape shape;
  std::optional<Shape> elements = {};
};

// What it has assumed of the variable whose handle a slot holds.
struct VariableGuard {
  int slot;
  int first_alias = -1;  // The first guard of the same variable, or -1 if there is no variable.
  DType type = DType::kOther;
  Shape shape = {};
  bool is_sparse = false;
};

struct Guards {
  std::vector<SlotGuard> slots;
  std::vector<VariableGuard> variables;
  int threads = 0;
};

struct Buffer {
  enum Kind {
    kInput,     // The tensor in slot `index`.
    kSnapshot,  // Of variable `index`.
    kConstant,
    kWorkspace,  // `index` bytes into its block's workspace.
    kNewTensor,  // One that is allocated for the step which first writes it.
    kGiven,      // A tensor, or packed weights, that its step brings.
    kMoving,     // An address that a loop or an update sets.
  };

  int64_t bytes() const { return ElementCount(shape) * SizeOf(type); }

  Kind kind;
  DType type;
  Shape shape;
  int64_t index = 0;
  int scope = 0;
  TensorPtr constant = nullptr;
};

struct Address {
  int buffer = -1;
  int64_t bytes = 0;
  int64_t slice_bytes = 0;  // In a SlicesStep, how far it moves from one slice to the next.
};

// A buffer's tensor, or a part of it under another shape.
struct TensorUse {
  int buffer;
  std::optional<Shape> shape = {};
  int64_t offset = 0;
  bool is_last = false;  // Whether the user may take it over.
};

struct Update {
  const ir::Node* node;
  int variable;
  int current, next;  // Buffers; the first may be -1.
  // Whether the loop reads `current` before it writes `next`. It then does so for `earlier_values`
  // too: tensors that are done with, and may be what keeps the variable from being exclusive.
  bool may_overwrite = false;
  std::vector<int> earlier_values = {};
  bool is_read_later = false;
};

struct FusedStep {
  FusedLoop loop;
  std::vector<Update> updates;
};

// Loops that go through the cache together, a block of rows at a time.
struct RowBlocksStep {
  int64_t blocks;
  std::vector<FusedLoop> loops, last_loops;  // The last block may be shorter.
  std::vector<FusedLoop> afterwards;         // These reduce over the blocks.
};

struct CallStep {
  std::shared_ptr<const kernels::Step> kernel;
  std::vector<Address> inputs;
  Address output;
  int packed;
  std::array<Address, kTermCount> terms;
  float high;
  const ir::Node* node;
  std::vector<FallbackInput> fallback;
  bool is_result_seen;  // By TensorFlow.
  bool is_check;        // Whether it has no result, and TensorFlow's kernel only raises its error.
  std::optional<FusedLoop> activation = {};  // Runs on each finished piece of the output.
  int64_t pitch = 0;                         // As in Epilogue.
  std::vector<Address> others = {};          // Its further results.
  bool has_bfloat16_operands = false;        // See Workers.
};

struct PackStep {
  std::shared_ptr<const kernels::Step> kernel;
  Address weights;
  int output;
  bool may_cache, is_required;
  int number = 0;  // Among the plan's.
};

struct HostStep {
  struct Output {
    int buffer = -1;          // -1 if nothing uses it.
    bool is_checked = false;  // Whether it must have its buffer's shape.
  };

  const ir::Node* node;
  std::vector<TensorUse> inputs;
  std::vector<Output> outputs;
};

struct ListStep {
  std::shared_ptr<const ListType> type;
  int64_t length;
  std::optional<TensorUse> items;  // Of [length, ...], or [1, ...] for one that is repeated.
  int output;
};

struct Step;

struct Block {
  std::vector<Step> steps;
  std::vector<int> placed;  // The buffers in its workspace.
  int64_t workspace_bytes = 0;
};

// Steps that go through the cache together, a slice of the batch at a time; see slices.h.
struct SlicesStep {
  struct Member {
    std::variant<FusedLoop, CallStep> work;  // For one slice. A call has no fallback.
    std::vector<FusedLoop> afterwards = {};  // These reduce over the slices.
    // For a call: the parts of tensors that the next members bring in from memory.
    std::vector<Address> upcoming = {};
  };

  // A buffer that only the members use. Each thread needs room for one slice of it.
  struct Temporary {
    int buffer;
    int64_t offset, bytes;
  };

  int64_t slices;
  std::vector<Member> members = {};
  std::vector<Temporary> temporaries = {};
  int64_t temporary_bytes = 0;
  std::vector<int> buffers = {};  // The others that the members use.
  Block whole = {};  // Each member for the whole batch, which runs if a kernel declines.
};

struct LoopStep {
  // A buffer that lies at base + iteration * iteration_bytes + first row * row_bytes.
  struct Item {
    int buffer;
    Address base;
    int64_t iteration_bytes, row_bytes;
  };

  struct Variable {
    int in, out;  // `in` is -1 if nothing reads it.
    Address initial, result;
    int64_t bytes, row_bytes;  // The first are one task's. A partial sum has no rows.
    bool is_partial;
    int spare = -1;  // Where it alternates with `result`, unless it is updated in place.
  };

  struct Body {
    int64_t tasks, rows;
    Block block = {};
    std::vector<Item> items = {};
    std::vector<Variable> variables = {};
  };

  int64_t iterations;
  std::vector<Body> bodies;
  int workspace;  // A buffer with a workspace for each task.
};

struct Step {
  struct Allocation {
    int buffer;
    std::vector<int> reusable;  // Tensors that can serve, if nothing else refers to them.
  };

  std::variant<FusedStep, RowBlocksStep, SlicesStep, CallStep, PackStep, HostStep, ListStep,
               LoopStep>
      work;
  std::vector<int> reads = {}, writes = {};  // Buffers.
  // Pairs of a write and a read that may be the same memory.
  std::vector<std::pair<int, int>> may_share = {};
  std::vector<Allocation> allocations = {};  // Before it runs.
  std::vector<int> releases = {};            // Afterwards.
  bool is_repeat = false;                    // Of an earlier loop; see recomputation.h.

  // For traces. A step without a name is not shown, and one that `continues` is shown as a part of
  // the step before it.
  std::string name = {};
  bool continues = false;
  std::vector<const ir::Node*> nodes = {};
};

struct Plan {
  int start, end;  // Positions in the function.
  Guards guards;
  std::vector<Buffer> buffers;
  std::vector<int> given;  // The buffers that are there before the first step.
  Block block;
  std::vector<std::pair<int, std::optional<TensorUse>>> exports;  // By slot; nothing if it is dead.
  std::vector<int> dropped_slots;
  int packs = 0;
  int64_t bytes = 0;  // Roughly what the plan itself takes.
};

// Plans from `start` on, for what the slots hold now.
Plan MakePlan(const Function& function, int start, const std::vector<TensorPtr>& slots,
              Backend& backend);

}  // namespace tenon::plan

#endif  // TENON_PLUGIN_PLAN_PLAN_H_
