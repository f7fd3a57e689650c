#include "plugin/tensorflow/kernels.h"

#include <memory>
#include <mutex>
#include <utility>

#include "plugin/device/shared_inputs.h"
#include "plugin/host/kernels.h"
#include "plugin/plan/number_types.h"
#include "plugin/runtime/executable.h"
#include "plugin/tensorflow/backend.h"
#include "plugin/tensorflow/eager_const.h"
#include "plugin/tensorflow/nodes.h"
#include "plugin/tensorflow/region_op.h"
#include "plugin/trace/trace.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/util/util.h"

namespace tenon {
namespace {

// One node, with an argument for each input and a result for each output.
std::unique_ptr<ir::Graph> GraphOf(const tf::OpKernelConstruction& construction,
                                   const tf::OpDef& op, tf::OpKernel& host) {
  auto graph = std::make_unique<ir::Graph>();
  ir::Node& node = AddNode(*graph, construction.def(), op, host.output_types());
  node.host = std::make_shared<HostNode>(host, construction.graph_def_version());
  for (int i = 0; i < host.num_inputs(); ++i)
    node.inputs.push_back({&graph->AddArgument(i, DTypeOf(host.input_type(i)))});
  for (int i = 0; i < host.num_outputs(); ++i) graph->AddResult(i, {&node, i});
  return graph;
}

class TunedOp final : public tf::OpKernel, public TunedFront {
 public:
  TunedOp(tf::OpKernelConstruction* construction, std::unique_ptr<ir::Graph> graph,
          std::unique_ptr<tf::OpKernel> host)
      : OpKernel(construction),
        host_(std::move(host)),
        graph_(std::move(graph)),
        function_(*graph_),
        executable_(function_, "") {
    function_.is_single_op = true;
  }

  void Compute(tf::OpKernelContext* context) override {
    // A collective adds with such a kernel, and counts on its writing over a given input.
    const int* const reserved = context->params()->forward_from_array;
    if (!reserved || !num_outputs() || reserved[0] == tf::OpKernelContext::Params::kNoReservation) {
      std::vector<TensorPtr> arguments(num_inputs()), results;
      for (int i = 0; i < num_inputs(); ++i) {
        const bool is_free = context->input(i).RefCountIsOne();
        const std::shared_ptr<HostTensor> input = Wrap(context->input(i));
        input->is_lent = is_free;
        arguments[i] = input;
      }
      KernelBackend backend(*context, /*is_region=*/false);
      const bool is_done = executable_.RunIfTuned(backend, arguments, results);
      for (int i = 0; is_done && i < num_outputs(); ++i)
        context->set_output(i, Release(std::move(results[i])));
      if (is_done && !backend.has_used_host()) trace::SetRoute(trace::Route::kTuned);
      if (is_done || backend.has_failed()) return;
    }
    host_->Compute(context);
  }

  bool IsExpensive() override { return host_->IsExpensive(); }
  tf::OpKernel& host() const override { return *host_; }

 private:
  const std::unique_ptr<tf::OpKernel> host_;
  const std::unique_ptr<ir::Graph> graph_;
  plan::Function function_;
  Executable executable_;
};

std::unique_ptr<tf::OpKernel> PreferOwnKernel(tf::OpKernelConstruction* construction,
                                              std::unique_ptr<tf::OpKernel> host) {
  const std::string& name = construction->def().op();
  if (name == "_EagerConst" && MayBeWeights(host->output_type(0)))
    return std::make_unique<EagerConstOp>(construction);
  const tf::OpDef* op = nullptr;
  if (!plan::HasRule(name) || !tf::OpRegistry::Global()->LookUpOpDef(name, &op).ok()) return host;
  std::unique_ptr<ir::Graph> graph = GraphOf(*construction, *op, *host);
  const ir::Node& node = graph->nodes[0];
  const plan::Rule* rule = plan::FindRule(node);
  if (!rule || !rule->serves_single_ops) return host;
  const DType type = node.output_types.empty() ? node.inputs.back().type() : node.output_types[0];
  const bool computes = rule->kind == plan::Rule::kArithmetic && !plan::OnlyMoves(name);
  if (!computes && type != DType::kFloat32) return host;
  return std::make_unique<TunedOp>(construction, std::move(graph), std::move(host));
}

}  // namespace

void RegisterKernels() {
  AdoptCpuKernels(PreferOwnKernel);
  static std::once_flag once;
  std::call_once(once, [] {
    kernels::stock_uses_onednn = tf::IsMKLEnabled();
    RegisterRegionOps();
  });
}

}  // namespace tenon
