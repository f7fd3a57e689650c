// Graph passes that make the CPU and the device act as the one machine that they are.

#ifndef TENON_PLUGIN_PLACEMENT_PASSES_H_
#define TENON_PLUGIN_PLACEMENT_PASSES_H_

namespace tenon::placement {

// Call it once. The passes leave alone any graph that has no node on a TENON device.
void RegisterPasses();

}  // namespace tenon::placement

#endif  // TENON_PLUGIN_PLACEMENT_PASSES_H_
