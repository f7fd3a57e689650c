// Tenon's pass in Grappler, TensorFlow's graph optimizer.

#ifndef TENON_PLUGIN_GRAPH_OPTIMIZER_H_
#define TENON_PLUGIN_GRAPH_OPTIMIZER_H_

#include "tensorflow/c/experimental/grappler/grappler.h"

namespace tenon {

// Fills in the optimizer, as TF_InitGraph must.
void InitOptimizer(TP_OptimizerRegistrationParams* params, TF_Status* status);

}  // namespace tenon

#endif  // TENON_PLUGIN_GRAPH_OPTIMIZER_H_
