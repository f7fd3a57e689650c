// A node runs if all of a set of facts hold: that a Switch chose a port, that a Merge got a value,
// that a loop's frame was entered. Each distinct set has a number, and the empty one has 0.

#ifndef TENON_PLUGIN_IR_CONDITIONS_H_
#define TENON_PLUGIN_IR_CONDITIONS_H_

#include <map>
#include <string>
#include <utility>

#include "plugin/ir/fact_sets.h"
#include "plugin/ir/graph.h"

namespace tenon::ir {

class Conditions {
 public:
  // The node's inputs must have their conditions.
  int Of(const Node& node);

 private:
  int OfEdge(const Edge& edge);
  int OfMerge(const Node& node);

  FactSets sets_;
  // By the fact that a Switch chose a port: the fact that it chose the other one.
  std::map<size_t, size_t> opposites_;
  // By a loop's condition: that of what enters it.
  std::map<int, int> outside_;
};

}  // namespace tenon::ir

#endif  // TENON_PLUGIN_IR_CONDITIONS_H_
