// A tuned step of a region, as a trace, a profile and checked mode show it.

#ifndef TENON_PLUGIN_TRACE_STEP_LABEL_H_
#define TENON_PLUGIN_TRACE_STEP_LABEL_H_

#include <cstdint>
#include <string>

namespace tenon {

struct StepLabel {
  std::string op, node;
  std::string parts;  // The nodes that it stands for, unless that is only its own.
  std::string inputs, outputs;
  int64_t multiply_adds = 0;
  int threads = 0;  // That it may use.
};

}  // namespace tenon

#endif  // TENON_PLUGIN_TRACE_STEP_LABEL_H_
