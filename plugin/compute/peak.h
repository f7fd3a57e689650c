// The yardstick for benchmarks: how fast this CPU multiplies and adds with nothing to load.

#ifndef TENON_PLUGIN_COMPUTE_PEAK_H_
#define TENON_PLUGIN_COMPUTE_PEAK_H_

namespace tenon {

// Returns the floating-point operations per second of `threads` threads over about `seconds`, on
// the selected instruction set.
double MeasurePeak(int threads, double seconds);

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_PEAK_H_
