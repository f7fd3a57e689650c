#include "plugin/tensorflow/executor.h"

#include <memory>
#include <utility>

#include "plugin/device/memory.h"
#include "plugin/device/names.h"
#include "plugin/ir/ops.h"
#include "tensorflow/core/common_runtime/executor.h"
#include "tensorflow/core/common_runtime/executor_factory.h"
#include "tensorflow/core/framework/device.h"
#include "tensorflow/core/graph/graph.h"
#include "tensorflow/core/platform/denormal.h"
#include "tensorflow/core/platform/setround.h"

namespace tenon {
namespace {

namespace tf = ::tensorflow;

// Such a graph waits for nothing, and has nothing to run side by side.
bool IsOneRegion(const tf::Graph& graph) {
  int regions = 0;
  for (const tf::Node* node : graph.op_nodes()) {
    const std::string& op = node->type_string();
    if (op == ir::kRegionOp || op == ir::kStatefulRegionOp) {
      ++regions;
    } else if (!node->IsArg() && !node->IsRetval() && !node->IsConstant() && !node->IsIdentity() &&
               op != "NoOp") {
      return false;
    }
  }
  return regions == 1;
}

class OnCallingThread : public tf::Executor {
 public:
  explicit OnCallingThread(std::unique_ptr<tf::Executor> executor)
      : executor_(std::move(executor)) {}

 private:
  void RunAsyncInternal(const Args& given, DoneCallback done) override {
    // As on the pool's threads.
    const tf::port::ScopedFlushDenormal flush;
    const tf::port::ScopedSetRound round(FE_TONEAREST);
    Args args = given;
    args.run_all_kernels_inline = true;
    args.runner = [](const Args::Closure& closure) { closure(); };
    executor_->RunAsync(args, std::move(done));
  }

  const std::unique_ptr<tf::Executor> executor_;
};

class Factory : public tf::ExecutorFactory {
  absl::Status NewExecutor(const tf::LocalExecutorParams& params, const tf::Graph& graph,
                           std::unique_ptr<tf::Executor>* executor) override {
    TF_RETURN_IF_ERROR(tf::NewExecutor("", params, graph, executor));
    // The parts of a function on several devices are started one after another.
    if (DeviceCount() == 1 && IsTenon(params.device->name()) && IsOneRegion(graph))
      *executor = std::make_unique<OnCallingThread>(std::move(*executor));
    return absl::OkStatus();
  }
};

}  // namespace

void RegisterExecutor() { tf::ExecutorFactory::Register("TENON", new Factory); }

}  // namespace tenon
