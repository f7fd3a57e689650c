#include "plugin/device/shape_types.h"

#include <memory>

#include "plugin/device/stream_executor.h"
#include "tensorflow/core/common_runtime/optimization_registry.h"
#include "tensorflow/core/graph/graph.h"

namespace tenon {
namespace {

namespace tf = ::tensorflow;

bool OnDevice(const tf::Node& node) {
  tf::DeviceNameUtils::ParsedName name;
  return tf::DeviceNameUtils::ParseFullName(node.assigned_device_name(), &name) &&
         name.type == kDeviceType;
}

class ShapeTypePass : public tf::GraphOptimizationPass {
 public:
  absl::Status Run(const tf::GraphOptimizationPassOptions& options) override {
    if (!options.graph) return absl::OkStatus();
    for (const tf::Edge* edge : (*options.graph)->edges()) {
      if (!edge->dst()->IsRetval() || edge->IsControlEdge()) continue;
      tf::Node& source = *edge->src();
      const int index = edge->src_output();
      const tf::FullTypeDef& outputs = source.def().experimental_type();
      if (index < outputs.args_size() && outputs.args(index).type_id() == tf::TFT_SHAPE_TENSOR &&
          OnDevice(source)) {
        source.mutable_def()->mutable_experimental_type()->mutable_args(index)->set_type_id(
            tf::TFT_TENSOR);
      }
    }
    return absl::OkStatus();
  }
};

}  // namespace

void RegisterShapeTypePass() {
  constexpr int kAfterTypeInference = 100000;
  tf::optimization_registration::OptimizationPassRegistration(
      tf::OptimizationPassRegistry::POST_REWRITE_FOR_EXEC, kAfterTypeInference,
      std::make_unique<ShapeTypePass>(), "TenonShapeTypePass");
}

}  // namespace tenon
