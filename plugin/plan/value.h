// What a graph comes down to once its shapes are known: a few kinds of value, read through views.

#ifndef TENON_PLUGIN_PLAN_VALUE_H_
#define TENON_PLUGIN_PLAN_VALUE_H_

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "plugin/compute/fused_loop.h"
#include "plugin/ir/backend.h"
#include "plugin/kernels/kernel.h"
#include "plugin/plan/view.h"

namespace tenon::plan {

// An input of TensorFlow's kernel, should a tuned step decline.
struct FallbackInput {
  int operand;  // Or -1, for `constant`, or without that for a tensor whose values do not matter.
  DType type;
  Shape shape;
  TensorPtr constant = nullptr;
};

// The terms of an Epilogue, in the order in which they apply.
enum Term { kAddend, kBias, kCenter, kScale, kShift, kResidual, kTermCount };

// A loop's variable, in one body of that loop.
struct CarriedValue {
  int in, out;   // Items: its value at the start of an iteration, and at the end.
  View initial;  // Dense.
  int result = -1;
  // If the rows are split: whether each task has a whole one, and their sum is the true value.
  bool is_partial = false;
};

// What some tasks run in each iteration. Each has `rows` of the batch, if that is split.
struct LoopBody {
  int scope;
  int64_t tasks = 1, rows = 0;
  std::vector<CarriedValue> carried = {};
};

struct Value {
  enum Kind {
    // These are there before the first step.
    kInput,     // The tensor in slot `index`.
    kSnapshot,  // What variable `index` held when the plan began.
    kConstant,
    kCurrent,  // What variable `index` holds while the step that writes it has its lock.
    // A fused loop computes these. Their operands have the shape `domain`.
    kMap,     // An element-wise function.
    kLookup,  // Row i is that row of the first operand which the second names.
    kReduce,
    // Each of these is a step of its own.
    kCall,  // A tuned kernel.
    kPack,  // What the `step` of a later call wants its operand to look like.
    kHost,  // TensorFlow's kernel, or a loop that is planned iteration by iteration.
    kList,  // A TensorList of `index` items: those of its operand, if it has one.
    kLoop,  // A loop of `index` iterations.
    // These are only memory, which what they come `after` writes.
    kResult,    // Output `index` of a host step, or something that a loop or a call fills.
    kAssembly,  // The home of its parts.
    kItem,      // In a loop, the piece of `base` that this iteration and this task work on.
    kNothing,
  };

  // The `index` of some calls. Values::Call takes two for alike if that and their operands are.
  // Traces show no helper.
  enum { kCopyCall = 1, kCheckCall, kNumberingCall, kUniformCall, kHelperCall };

  bool is_there_from_the_start() const { return kind <= kConstant; }
  bool is_fusible() const { return kind == kMap || kind == kLookup || kind == kReduce; }
  // The type that a fused loop computes it in.
  DType precision() const { return function ? function->precision : type; }
  // Whether a tile of its loop holds it exactly, so that the loop can go on with it unstored.
  bool is_held_by_tiles() const {
    return type == precision() || type == DType::kBool ||
           (type == DType::kInt32 && precision() == DType::kFloat64);
  }
  int64_t bytes() const { return ElementCount(shape) * SizeOf(type); }

  Kind kind;
  DType type;
  Shape shape = {};
  std::vector<View> operands = {};
  // What else must be computed first. These and the operands come earlier, but for the operands
  // of Values::ReplaceByCall.
  std::vector<int> after = {};
  // What else must be computed if this is. Those of a call are its other results, in order.
  std::vector<int> keeps = {};
  int64_t index = 0;
  int scope = 0;  // The loop body that it belongs to, or 0.
  const ir::Node* node = nullptr;

  bool has_shape = true;      // Not if it depends on values.
  bool is_relied_on = false;  // Whether the plan would be wrong if its shape were another.
  bool is_tensor = false;     // Whether TensorFlow gets to see it, so that it needs its own memory.
  bool is_given = false;      // Whether a host step gives it.
  bool is_volatile = false;   // Whether a scatter may change it: a sparse variable's snapshot.
  bool is_patch = false;      // Whether its home is a clone; see patches.h.
  bool is_sink = false;       // Whether it is computed for its own sake.

  // Where it is written, if not into memory of its own: a view with the shape `domain`.
  std::optional<View> home = {};
  int variable = -1;                 // The one that it becomes the value of.
  std::vector<int> overwrites = {};  // Variables' values, best read before this writes the next.

  TensorPtr constant = nullptr;
  bool is_uniform = false;
  DType rounded_to = DType::kOther;  // A type of 16 bits that has each of its float32 elements.

  Shape domain = {};
  const Elementwise* function = nullptr;
  FusedLoop::Reduction::Kind reduction = {};
  Shape kept_strides = {};  // Of a reduction's result, over the domain.
  double divisor = 1;

  std::shared_ptr<const kernels::Step> step = nullptr;
  int packed = -1;            // A kPack.
  bool is_steady = false;     // Whether the weights that it packs are worth caching.
  int matmul_depth_rank = 0;  // Not 0 if it is kernels::MatMulStep of its two operands.
  bool is_gather = false;     // Whether it is kernels::GatherStep of its two operands.
  std::vector<FallbackInput> fallback = {};
  std::array<int, kTermCount> terms = {-1, -1, -1, -1, -1, -1};  // Indices into `operands`.
  float high = 0;                                                // As in Epilogue.
  int64_t pitch = 0;                                             // Likewise.
  std::vector<const ir::Node*> absorbed = {};

  View base = {};  // Only its value and offset count.
  int64_t iteration_step = 0, row_step = 0;
  std::vector<LoopBody> bodies = {};
  std::shared_ptr<const ListType> list_type = nullptr;
};

}  // namespace tenon::plan

#endif  // TENON_PLUGIN_PLAN_VALUE_H_
