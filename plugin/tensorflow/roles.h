// Decides, from what TensorFlow says of a node, whether a region may hold it.

#ifndef TENON_PLUGIN_TENSORFLOW_ROLES_H_
#define TENON_PLUGIN_TENSORFLOW_ROLES_H_

#include <string>

#include "absl/container/flat_hash_set.h"
#include "plugin/ir/graph.h"
#include "tensorflow/core/common_runtime/optimization_registry.h"
#include "tensorflow/core/graph/graph.h"

namespace tenon {

class Roles {
 public:
  explicit Roles(const tensorflow::GraphOptimizationPassOptions& options);

  // Sets the node's role, and whether it waits, releases or may be dead. It has its inputs.
  void Assign(const tensorflow::Node& original, ir::Node& node) const;

 private:
  bool MustStayOutside(const tensorflow::Node& original, const ir::Node& node) const;

  const bool is_function_;
  // The names of tensors that other partitions send without waiting for anything but their own
  // arithmetic, and of those that they send whichever branches are taken.
  absl::flat_hash_set<std::string> prompt_, certain_;
};

// Whether the node is a Const that each region which uses it can have a copy of.
bool IsSmallConstant(const tensorflow::Node& node);

}  // namespace tenon

#endif  // TENON_PLUGIN_TENSORFLOW_ROLES_H_
