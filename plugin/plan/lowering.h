// Turns a stretch of a function's nodes into values, for the shapes that its slots hold now. Shape
// arithmetic is done on the way, and so is the choice between branches.

#ifndef TENON_PLUGIN_PLAN_LOWERING_H_
#define TENON_PLUGIN_PLAN_LOWERING_H_

#include <map>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "plugin/plan/function.h"
#include "plugin/plan/operand.h"
#include "plugin/plan/plan.h"
#include "plugin/plan/values.h"

namespace tenon::plan {

class PlannedLoop;
struct Op;
struct Rule;

// What the planner knows of a variable, at some point of the function.
struct VariableState {
  int index;  // Into Guards::variables.
  DType type;
  Shape shape;
  bool is_sparse;
  // Its value, unless a host step may have written it. TensorFlow's kernel must then read it.
  std::optional<View> current;
  int last_value;        // The snapshot, or the latest write.
  bool is_lost = false;  // Whether not even its shape is known any more.
};

class Lowering {
 public:
  Lowering(const Function& function, const std::vector<TensorPtr>& slots, Backend& backend);

  // Goes on from `start` until a node needs a shape or a choice that only running can tell.
  void Run(int start);

  // For rules; see Op.
  std::optional<Shape> Integers(const Operand& operand);
  std::optional<Shape> Position(const Operand& operand);
  // Each sets the op's outputs, or returns false. Folding takes small constants as inputs.
  bool ApplyRule(Op& op, const Rule& rule);
  bool Fold(Op& op);
  // Gives a list or a counter a view, at the cost of making it.
  View Plain(const Operand& operand);
  // Returns null unless the handle is a known variable's.
  VariableState* FindVariable(const Operand& handle);
  // Makes the value a step that keeps its place among the host steps, and returns it.
  int AddEffect(Value value, bool is_stateful);
  // Makes the value the variable's next one.
  int AddWrite(Value value, VariableState& variable);
  std::vector<Operand> AddHostStep(const ir::Node& node, const std::vector<Operand>& inputs,
                                   const std::optional<Shape>& known_shape = {});
  // Lowers the nodes of a loop. Returns its results, or nothing after GiveUpLoop.
  std::optional<std::vector<Operand>> Inline(const Function& inner,
                                             const std::vector<Operand>& arguments);
  // The innermost loop turns out to need planning iteration by iteration.
  void GiveUpLoop() { gave_up_ = true; }

  bool has_given_up() const { return gave_up_; }
  const Function& function() const { return *walk_->function; }
  bool has_effects(int scope) const { return order_.last_effects.count(scope); }
  int LastEffect(int scope) const { return order_.last_effects.at(scope); }

  Backend& backend;
  Values values;
  PlannedLoop* loop = nullptr;  // The innermost one that is being lowered.

  // What Run has found.
  int end = 0;
  Guards guards;
  std::vector<std::pair<int, std::optional<View>>> exports;  // By slot; nothing for a dead one.
  std::vector<int> dropped_slots;                            // That no later plan needs.

 private:
  // The latest host step and the latest write among a node's ancestors.
  struct Ancestors {
    int effect = -1, write = -1;
  };

  // One pass over a function's nodes.
  struct Walk {
    const Function* function;
    int start, first_slot;
    std::vector<Operand> operands = {};             // By slot, from first_slot on.
    std::vector<Ancestors> ancestors = {};          // By position, from start on.
    std::unordered_map<int, Operand> earlier = {};  // By slot.
    Ancestors of_arguments = {};
  };

  // What keeps effects in order. A loop that is given up puts it back as it was.
  struct EffectOrder {
    std::map<int, int> last_effects;  // By scope.
    std::vector<int> unawaited_writes;
    std::vector<View> host_sums;
    std::map<int, VariableState> variables;  // By index.
  };

  enum class Outcome { kLowered, kEndsPlan };

  // lowering.cc
  Outcome LowerNode(const ir::Node& node);
  Outcome LowerLive(Op& op);
  Outcome LowerSwitch(Op& op);
  Outcome LowerLoop(Op& op);
  bool MustWaitForShapes(const Op& op, const Rule* rule);
  Operand Read(const ir::Edge& edge);
  Operand Import(int slot, bool is_control);
  void Export();

  // folding.cc
  TensorPtr Evaluate(const View& view, std::vector<int>& slots, int& budget);
  TensorPtr ConstantOf(const View& view);
  void GuardValue(int slot);

  // effects.cc
  std::vector<std::optional<Shape>> InferShapes(const ir::Node& node,
                                                const std::vector<View>& inputs);
  void NoteHostWrites(const ir::Node& node, Value& step);

  const std::vector<TensorPtr>& slots_;
  Walk outermost_;
  Walk* walk_ = &outermost_;
  Ancestors ancestors_;  // Of the present node.
  EffectOrder order_;
  std::map<const void*, int> variable_indices_;  // By identity.
  std::unordered_map<int, int> handles_;         // By slot: a variable's index, or -1.
  std::unordered_map<int, size_t> slot_guards_;  // By slot: an index into guards.slots.
  bool gave_up_ = false, has_unknown_shapes_ = false, has_lists_ = false, lost_variables_ = false;
};

}  // namespace tenon::plan

#endif  // TENON_PLUGIN_PLAN_LOWERING_H_
