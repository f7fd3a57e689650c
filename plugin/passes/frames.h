// TensorFlow's executor runs a loop as a frame: Enter nodes lead into it, each variable goes round
// through a Merge, a Switch and a NextIteration, and Exit nodes lead out.

#ifndef TENON_PLUGIN_PASSES_FRAMES_H_
#define TENON_PLUGIN_PASSES_FRAMES_H_

#include <vector>

#include "plugin/ir/graph.h"

namespace tenon::passes {

struct Frame {
  int parent;                    // Or -1.
  std::vector<ir::Node*> nodes;  // In order, with its Enters and Exits, but not its inner frames.
};

struct Frames {
  Frames(const ir::Graph& graph, const std::vector<ir::Node*>& order);

  std::vector<Frame> list;   // Each comes after its parent.
  std::vector<int> of_node;  // By id; -1 outside any loop.
};

// Whether the frame has the form that tf.while_loop gives it, which GatherLoops relies on.
bool IsPlainLoop(const Frame& frame);

}  // namespace tenon::passes

#endif  // TENON_PLUGIN_PASSES_FRAMES_H_
