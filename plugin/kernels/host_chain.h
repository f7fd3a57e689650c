// Runs TensorFlow's CPU kernels in a row, each on the result of the one before: the nodes that a
// private op replaced, for the cases that its tuned kernel declines. Only adapter.cc includes this.

#ifndef TENON_PLUGIN_KERNELS_HOST_CHAIN_H_
#define TENON_PLUGIN_KERNELS_HOST_CHAIN_H_

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "plugin/host/cpu_kernel.h"
#include "plugin/kernels/private_ops.h"
#include "tensorflow/core/framework/device.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tenon {

namespace tf = ::tensorflow;

class HostChain {
 public:
  absl::Status Init(tf::OpKernelConstruction& construction) {
    std::vector<std::string> nodes;
    TF_RETURN_IF_ERROR(construction.GetAttr(kChainAttribute, &nodes));
    for (const std::string& bytes : nodes) {
      tf::NodeDef& node = nodes_.emplace_back();
      if (!node.ParseFromString(bytes)) return absl::InvalidArgumentError("Malformed chain");
      TF_ASSIGN_OR_RETURN(hosts_.emplace_back(), CreateHostKernel(construction, node));
      inputs_ += hosts_.back().kernel->num_inputs() - (hosts_.size() > 1);
    }
    return inputs_ <= construction.num_inputs() ? absl::OkStatus()
                                                : absl::InvalidArgumentError("Malformed chain");
  }

  // How many of the op's first inputs are the chain's. A result is the next node's first input.
  int inputs() const { return inputs_; }
  const tf::NodeDef* first() const { return nodes_.empty() ? nullptr : &nodes_[0]; }
  bool has_usual_attributes() const {
    return absl::c_all_of(hosts_, [](const HostKernel& host) { return host.has_usual_attributes; });
  }

  absl::Status Run(tf::OpKernelContext& outer, tf::Tensor& result) const {
    const tf::TensorValue* next = outer.params()->inputs.data();
    for (const HostKernel& host : hosts_) {
      tf::OpKernel* const kernel = host.kernel.get();
      std::vector<tf::TensorValue> inputs;
      if (&host != &hosts_[0]) inputs.emplace_back(&result);
      while (static_cast<int>(inputs.size()) < kernel->num_inputs()) inputs.push_back(*next++);
      const tf::AllocatorAttributes attributes;
      tf::OpKernelContext::Params params = *outer.params();
      params.op_kernel = kernel;
      if (host.twin) params.device = host.twin;
      params.op_device_context = nullptr;
      params.inputs = inputs;
      params.input_alloc_attrs = {};
      params.output_attr_array = &attributes;
      params.forward_from_array = &tf::OpKernelContext::Params::kNeverForward;
      params.outputs_required_array = nullptr;
      params.eigen_gpu_device = nullptr;
      params.track_allocations = false;
      tf::OpKernelContext inner(&params, 1);
      kernel->Compute(&inner);
      TF_RETURN_IF_ERROR(inner.status());
      result = *inner.mutable_output(0);
    }
    return absl::OkStatus();
  }

 private:
  std::vector<tf::NodeDef> nodes_;
  std::vector<HostKernel> hosts_;
  int inputs_ = 0;
};

}  // namespace tenon

#endif  // TENON_PLUGIN_KERNELS_HOST_CHAIN_H_
