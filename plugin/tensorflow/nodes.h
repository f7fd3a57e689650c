// Converts TensorFlow's nodes to Tenon's. The protobuf classes are TensorFlow's own: a second copy
// of protobuf in the process would garble both.

#ifndef TENON_PLUGIN_TENSORFLOW_NODES_H_
#define TENON_PLUGIN_TENSORFLOW_NODES_H_

#include <atomic>
#include <memory>
#include <mutex>

#include "plugin/ir/graph.h"
#include "plugin/tensorflow/tensors.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tenon {

// Sets everything but the node's inputs, constant, host and role.
ir::Node& AddNode(ir::Graph& graph, const tf::NodeDef& definition, const tf::OpDef& op,
                  const tf::DataTypeVector& output_types);

// A kernel that stands in front of TensorFlow's.
class TunedFront {
 public:
  virtual tf::OpKernel& host() const = 0;

 protected:
  virtual ~TunedFront() = default;
};

// What Backend needs to run a node as a host step. Thread-safe.
class HostNode : public ir::HostOp {
 public:
  static HostNode& Of(const ir::Node& node) { return static_cast<HostNode&>(*node.host); }

  HostNode(tf::NodeDef definition, int graph_version)
      : definition_(std::move(definition)), graph_version_(graph_version) {}
  // For a kernel that exists already, and outlives this.
  HostNode(tf::OpKernel& kernel, int graph_version)
      : graph_version_(graph_version), kernel_(&kernel) {}

  // Takes in what passes have changed. Call it before Kernel.
  void Update(const ir::Node& node);

  // Made on the first call, since most nodes that Tenon runs never need theirs.
  absl::StatusOr<tf::OpKernel*> Kernel(tf::DeviceBase& device,
                                       tf::FunctionLibraryRuntime* functions,
                                       tf::ResourceMgr* resources);
  // After Kernel: whether TensorFlow's ordinary kernel accepts the attributes, as a tuned one
  // needs.
  bool has_tuned_front() const { return owned_.get() != kernel_; }

  const tf::NodeDef& definition() const {
    return definition_.op().empty() ? kernel_.load()->def() : definition_;
  }
  int graph_version() const { return graph_version_; }

 private:
  tf::NodeDef definition_;
  const int graph_version_;
  std::mutex mutex_;
  std::unique_ptr<tf::OpKernel> owned_;
  std::atomic<tf::OpKernel*> kernel_{nullptr};
};

}  // namespace tenon

#endif  // TENON_PLUGIN_TENSORFLOW_NODES_H_
