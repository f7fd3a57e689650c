// Grappler turns a known shape into a constant that waits for the tensor which had that shape.
// Such a constant stands between two halves of, say, a batch norm's gradient, and keeps them from
// being one cluster. Its users can do the waiting instead.

#include <algorithm>

#include "plugin/compute/fusion/values.h"
#include "plugin/graph/rewrites.h"

namespace tenon::graph {

void FreeConstants(Graph&, const std::vector<Node*>& order) {
  const auto may_fuse = [](const Node* node) {
    return node->on_device && fusion::IsSupported(node->op);
  };
  for (Node* node : order) {
    // In a loop or a branch, its control edges are what puts a constant there.
    if (node->op != "Const" || node->condition || node->must_stay ||
        !std::all_of(node->users.begin(), node->users.end(), may_fuse)) {
      continue;
    }
    for (Node* user : node->users)
      user->inputs.insert(user->inputs.end(), node->inputs.begin(), node->inputs.end());
    node->inputs.clear();
  }
}

}  // namespace tenon::graph
