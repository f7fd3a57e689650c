#include "plugin/ir/dump.h"

namespace tenon::ir {

std::string Dump(const Graph& graph, const std::string& indent) {
  std::string text;
  for (const Node& node : graph.nodes) {
    if (node.removed) continue;
    std::string inputs;
    for (const Edge& input : node.inputs) {
      inputs += inputs.empty() ? "" : ", ";
      inputs += (input.is_control() ? "^%" : "%") + std::to_string(input.node->id);
      if (input.port > 0) inputs += ":" + std::to_string(input.port);
    }
    text += indent + "%" + std::to_string(node.id) + " = " + node.op + "(" + inputs + ")  ";
    text += node.name + "\n";
    if (node.loop) text += Dump(node.loop->iteration, indent + "  ");
  }
  return text;
}

}  // namespace tenon::ir
