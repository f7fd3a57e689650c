// An output whose full type is "shape tensor" must be in host memory, which no kernel of this
// device asks for, and TensorFlow refuses to return one that is not. So that an eager `tf.shape`
// can return its result, such a result is called an ordinary tensor.

#include "plugin/placement/steps.h"

namespace tenon::placement {

void ReturnShapesAsTensors(tf::Graph& graph, const Options&) {
  for (const tf::Edge* edge : graph.edges()) {
    if (!edge->dst()->IsRetval() || edge->IsControlEdge()) continue;
    tf::Node& source = *edge->src();
    const int index = edge->src_output();
    const tf::FullTypeDef& outputs = source.def().experimental_type();
    if (index < outputs.args_size() && outputs.args(index).type_id() == tf::TFT_SHAPE_TENSOR &&
        IsTenon(source.assigned_device_name())) {
      source.mutable_def()->mutable_experimental_type()->mutable_args(index)->set_type_id(
          tf::TFT_TENSOR);
    }
  }
}

}  // namespace tenon::placement
