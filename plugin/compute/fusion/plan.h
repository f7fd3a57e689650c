// Orders a program's values into as few loops as it can, and gives each stored value a buffer.

#ifndef TENON_PLUGIN_COMPUTE_FUSION_PLAN_H_
#define TENON_PLUGIN_COMPUTE_FUSION_PLAN_H_

#include <cstdint>
#include <string>
#include <vector>

#include "plugin/compute/epilogue.h"
#include "plugin/compute/fusion/loop.h"
#include "plugin/compute/fusion/values.h"

namespace tenon::fusion {

struct Buffer {
  enum Kind {
    kInput,     // Input number `index`, or its variable's present buffer.
    kConstant,  // One float, with the bits `index`.
    kScratch,
    kOutput,    // Output number `index`.
    kVariable,  // The next buffer of the variable that is input number `index`.
  };

  Kind kind;
  int64_t index = 0;
  Shape shape = {};
  // Inputs that are read for the last time, element by element, before this is written. For the
  // head's result: its residual, if the head can add to that.
  std::vector<int> may_overwrite = {};
  // The passes that write it first and use it last. The head is a pass like any loop.
  int first_pass = -1, last_pass = -1;
};

struct Plan {
  static Plan Of(const Values& values);

  // Returns the head's epilogue, given the buffers' addresses.
  Epilogue HeadEpilogue(void* const* addresses) const;

  struct Output {
    Result result;
    int buffer;  // -1 for integers. An input's or another output's if the output is a view of it.
  };

  std::vector<Buffer> buffers;
  std::vector<Output> outputs;
  std::vector<Loop> passes;  // The head's is empty.
  int head_pass = -1, head_buffer = -1;
  std::vector<int> head_operands;  // Buffers, or -1.
  std::string head_clamp;
};

}  // namespace tenon::fusion

#endif  // TENON_PLUGIN_COMPUTE_FUSION_PLAN_H_
