// A group of TensorFlow ops that runs as one. The graph optimizer writes it knowing no shapes;
// values.h and plan.h turn it into loops once the shapes are there.

#ifndef TENON_PLUGIN_COMPUTE_FUSION_PROGRAM_H_
#define TENON_PLUGIN_COMPUTE_FUSION_PROGRAM_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tenon::fusion {

// Arguments index the slots: first the inputs, then one result for each instruction.
struct Instruction {
  std::string op;  // TensorFlow's name for it.
  std::vector<int> arguments;
  // Its one attribute: keep_dims, validate_shape, squeeze_dims, or the bits of alpha.
  std::vector<int64_t> attribute;
};

struct Program {
  // Returns nothing unless `text` is what Serialize wrote.
  static std::optional<Program> Parse(const std::string& text);
  std::string Serialize() const;

  // Whether input 0 is the result of a head: a product or a convolution in the same op.
  bool has_head = false;
  int inputs = 0;
  std::vector<Instruction> instructions;
  std::vector<int> outputs;  // Slots.
};

}  // namespace tenon::fusion

#endif  // TENON_PLUGIN_COMPUTE_FUSION_PROGRAM_H_
