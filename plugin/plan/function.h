// A graph made ready for planning: its nodes in a fixed order, and a slot for each edge. A plan
// covers a stretch of that order, and hands what later plans need to them in the slots.

#ifndef TENON_PLUGIN_PLAN_FUNCTION_H_
#define TENON_PLUGIN_PLAN_FUNCTION_H_

#include <map>
#include <memory>
#include <vector>

#include "plugin/ir/graph.h"
#include "plugin/kernels/random.h"

namespace tenon::plan {

// A slot that holds this is dead: its node is in a branch that was not taken.
const TensorPtr& DeadTensor();

struct Function {
  // The graph must outlive it. It has arguments and results, and no loops but kLoopOp nodes.
  explicit Function(ir::Graph& graph);

  // A node's first slot is for its control edges, and says only whether it is dead.
  int Slot(const ir::Edge& edge) const { return first_slots[edge.node->id] + 1 + edge.port; }
  const Function& Inner(const ir::Node& node) const { return *inner.at(&node); }

  const ir::Graph& graph;
  std::vector<const ir::Node*> order;  // Without the arguments, whose slots come first.
  std::vector<int> positions;          // By id, as are the next two.
  std::vector<int> first_slots;
  std::vector<bool> is_conditional;     // Whether it comes after a Switch.
  std::vector<int> last_uses;           // By slot: a position, -1, or for a result the end.
  std::vector<int> arguments, results;  // By index: a slot, or -1.
  std::map<const ir::Node*, std::unique_ptr<Function>> inner;                 // Of loops.
  std::map<const ir::Node*, std::shared_ptr<kernels::RandomStream>> streams;  // For all its plans.
  // Whether it stands for a single op outside any region, whose every input is known when it runs.
  bool is_single_op = false;
};

}  // namespace tenon::plan

#endif  // TENON_PLUGIN_PLAN_FUNCTION_H_
