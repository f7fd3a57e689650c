// How much memory the machine, and the control group that this process is in, can give.

#ifndef TENON_PLUGIN_DEVICE_MACHINE_MEMORY_H_
#define TENON_PLUGIN_DEVICE_MACHINE_MEMORY_H_

#include <cstdint>

namespace tenon {

int64_t TotalMachineMemory();
int64_t TotalSwap();

// Counts swap and reclaimable caches as available. Gives the total if the kernel does not say.
int64_t AvailableMachineMemory();

}  // namespace tenon

#endif  // TENON_PLUGIN_DEVICE_MACHINE_MEMORY_H_
