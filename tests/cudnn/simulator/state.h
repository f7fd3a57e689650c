// A simulated GPU and cuDNN, on the driver of the minimal device: a thread for each stream, and
// memory that the host cannot touch. This is what their parts share, and what tests steer.

#ifndef TENON_TESTS_CUDNN_SIMULATOR_STATE_H_
#define TENON_TESTS_CUDNN_SIMULATOR_STATE_H_

#include <cstdint>
#include <optional>
#include <string>

#include "examples/minimal_device/driver.h"

namespace simulator {

namespace driver = ::mini::driver;

// A cudaStream_t is a driver::Stream*. cuDNN accepts only those that are declared here.
void AddComputeStream(driver::Stream* stream, int gpu);
std::optional<int> GpuOf(void* stream);

// Named numbers, 0 until they are set: both the tests' settings and the simulator's counters.
int64_t Get(const std::string& name);
void Add(const std::string& name, int64_t amount);

// Counts a call under the function's name, and returns the result that a test has injected, or 0.
int Enter(const std::string& function);

}  // namespace simulator

// For tests, through ctypes.
extern "C" {
int64_t simulator_get(const char* name);
void simulator_set(const char* name, int64_t value);
// Makes one call of `function` return `result`: the one after the next `skip`.
void simulator_inject(const char* function, int result, int skip);
// Stops the GPU's compute stream at this point of its work, until it is released.
void simulator_hold(int gpu);
void simulator_release();
// Queues an illegal access on the GPU's compute stream, as a faulty op would.
void simulator_fault(int gpu);
}

#endif  // TENON_TESTS_CUDNN_SIMULATOR_STATE_H_
