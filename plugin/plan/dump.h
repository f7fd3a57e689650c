// A plan as text, for TENON_DUMP. docs/fusion.md explains how to read it.

#ifndef TENON_PLUGIN_PLAN_DUMP_H_
#define TENON_PLUGIN_PLAN_DUMP_H_

#include <cstdint>
#include <map>
#include <string>

#include "plugin/plan/plan.h"

namespace tenon::plan {

// What a step took in one run. In a loop, that is all iterations of the first task.
struct Measurement {
  double seconds = 0;
  int64_t tasks = 1;  // The most that it shared out at once.
};

using Measurements = std::map<const Step*, Measurement>;

std::string Dump(const Plan& plan, const Measurements& measurements);

}  // namespace tenon::plan

#endif  // TENON_PLUGIN_PLAN_DUMP_H_
