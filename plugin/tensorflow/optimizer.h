// The pass that cuts a device's graph into regions.

#ifndef TENON_PLUGIN_TENSORFLOW_OPTIMIZER_H_
#define TENON_PLUGIN_TENSORFLOW_OPTIMIZER_H_

namespace tenon {

// It runs last of all, on each partition that is about to be executed. By then Grappler and the
// oneDNN pass have seen every op, and no graph can be on its way to a file.
void RegisterOptimizer();

}  // namespace tenon

#endif  // TENON_PLUGIN_TENSORFLOW_OPTIMIZER_H_
