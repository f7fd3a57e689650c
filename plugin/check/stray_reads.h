// Finds reads just outside an input. TensorFlow aligns a tensor to 64 bytes, so a guard page cannot
// touch both of its ends, and such a read shows only in what the kernel makes of it.

#ifndef TENON_PLUGIN_CHECK_STRAY_READS_H_
#define TENON_PLUGIN_CHECK_STRAY_READS_H_

#include <functional>
#include <string>
#include <vector>

#include "plugin/check/run.h"

namespace tenon::check {

// Fills the memory on both sides of each input with a NaN that nothing else makes. Each input is a
// whole block of the heap.
void SurroundWithNaNs(const std::vector<View>& inputs);

// Both return the problem, or "".

// Looks for that NaN among the outputs.
std::string FindSurroundingNaN(const std::vector<View>& outputs);

// Runs the kernel again with other numbers around the inputs, and compares with its first `result`.
// A kernel that does not repeat its results anyway is not blamed.
std::string FindReadThatChangesResult(const std::vector<View>& inputs, const std::string& result,
                                      const std::function<std::string()>& run_again);

}  // namespace tenon::check

#endif  // TENON_PLUGIN_CHECK_STRAY_READS_H_
