// The steps that passes.cc registers, and what they share.

#ifndef TENON_PLUGIN_PLACEMENT_STEPS_H_
#define TENON_PLUGIN_PLACEMENT_STEPS_H_

#include <string>

#include "plugin/device/names.h"
#include "tensorflow/core/common_runtime/optimization_registry.h"
#include "tensorflow/core/graph/graph.h"

namespace tenon::placement {

namespace tf = ::tensorflow;

using Options = tf::GraphOptimizationPassOptions;
using Step = void(tf::Graph& graph, const Options& options);

Step HideConflicts, RestoreHiddenDevices;  // conflicts.cc
Step ShowHostOpsAsCpu, ResolveAliases;     // cpu_rules.cc
Step ShowGuestsAsCpu, ReturnToPartition;   // cpu_rules.cc
Step PutChannelsLast;                      // layouts.cc
Step HideMasks, RestoreMasks;              // masks.cc
Step JoinPartitions;                       // one_partition.cc
Step RestoreBatchNorms;                    // batch_norms.cc
Step RestoreSums;                          // sums.cc
Step ReturnShapesAsTensors;                // shape_types.cc

// Sets the assigned device, and the requested one, which is all that a GraphDef keeps of it.
void Place(tf::Node& node, const std::string& device);

bool HasTenonKernel(const tf::Node& node);
bool CallsFunction(const tf::Node& node);
// Whether the node only carries values or control, which is the same work on either device.
bool IsPlumbing(const tf::Node& node);

// Gives a node on a TENON device its CPU kernel; see plugin/host/kernels.h.
void MakeGuest(tf::Node& node, bool is_placed_on_cpu);
// Moves a node of the CPU's to a TENON device, as a guest unless it is plumbing.
void MoveFromCpu(tf::Node& node, const std::string& device);

}  // namespace tenon::placement

#endif  // TENON_PLUGIN_PLACEMENT_STEPS_H_
