// Checked mode for a tuned step of a region, which has no kernel of TensorFlow's.

#ifndef TENON_PLUGIN_CHECK_STEP_H_
#define TENON_PLUGIN_CHECK_STEP_H_

#include <functional>
#include <string>

namespace tenon::check {

// Runs the step as an op of that type and name. Returns the first report, or "".
std::string RunStep(const std::string& type, const std::string& node,
                    const std::function<void()>& step);

}  // namespace tenon::check

#endif  // TENON_PLUGIN_CHECK_STEP_H_
