// A graph as text, for TENON_DUMP.

#ifndef TENON_PLUGIN_IR_DUMP_H_
#define TENON_PLUGIN_IR_DUMP_H_

#include <string>

#include "plugin/ir/graph.h"

namespace tenon::ir {

// One line for each node, such as `%5 = MatMul(%3, %4)  dense/MatMul`, with loops indented.
std::string Dump(const Graph& graph, const std::string& indent = "  ");

}  // namespace tenon::ir

#endif  // TENON_PLUGIN_IR_DUMP_H_
