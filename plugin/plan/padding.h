// Finds images behind the zeros that a Pad or a SpaceToBatchND has put around them, for kernels
// that can do without that copy.

#ifndef TENON_PLUGIN_PLAN_PADDING_H_
#define TENON_PLUGIN_PLAN_PADDING_H_

#include "plugin/plan/values.h"

namespace tenon::plan {

// Images, and how many rows and columns of zeros come before them.
struct Padded {
  View images;
  int64_t top = 0, left = 0;
};

// Returns the images themselves if there are no such zeros.
Padded WithoutPadding(const Values& values, const View& images);

}  // namespace tenon::plan

#endif  // TENON_PLUGIN_PLAN_PADDING_H_
