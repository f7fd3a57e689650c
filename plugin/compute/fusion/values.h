// A program with its shapes worked out: what is left is element-wise functions, sums and views.

#ifndef TENON_PLUGIN_COMPUTE_FUSION_VALUES_H_
#define TENON_PLUGIN_COMPUTE_FUSION_VALUES_H_

#include <cstdint>
#include <functional>
#include <numeric>
#include <string>
#include <vector>

#include "plugin/compute/fusion/program.h"

namespace tenon::fusion {

using Shape = std::vector<int64_t>;

inline int64_t Count(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

// All that a plan depends on, for one input.
struct Argument {
  enum Type { kFloat, kBool, kIntegers, kVariable };

  bool operator==(const Argument& other) const {
    return shape == other.shape && integers == other.integers && same_as == other.same_as;
  }

  Type type;
  Shape shape;
  std::vector<int64_t> integers = {};
  int same_as = 0;  // Of a variable: the first input that refers to it.
};

struct Value {
  enum Kind {
    kInput,     // Input number `index`, or the value that its variable starts with.
    kConstant,  // The float with the bits `index`.
    kFunction,
    kSum,   // Its operand, broadcast to `domain`, summed down to `kept`, over `divisor`.
    kView,  // Its operand's memory.
    kHead,  // The head's result. Operands, or -1: Epilogue's five terms.
  };

  Kind kind;
  Shape shape;  // With no leading 1, so that shapes which broadcast alike are equal.
  std::vector<int> operands = {};
  std::string function = {};  // For Elementwise::Find; of a head, Relu or Relu6 if it clamps.
  int64_t index = 0;
  bool is_bool = false;  // In memory as bytes.
  Shape domain = {}, kept = {};
  double divisor = 1;
};

// An output, or the final value of a variable.
struct Result {
  int index;  // Of the output, or of the variable's input.
  Shape shape;
  int value = -1;  // If -1, the result is `integers`.
  std::vector<int64_t> integers = {};
};

struct Values {
  // On a shape that TensorFlow's own op would refuse, sets `error`.
  static Values Of(const Program& program, const std::vector<Argument>& arguments,
                   const std::vector<Argument::Type>& output_types);

  // Turns input 0 into a kHead that takes in as much as an epilogue can, for a product with rows
  // of `columns` floats.
  void FoldIntoHead(int64_t columns);
  // Lets one step do the work of two where it can. It comes after FoldIntoHead.
  void JoinPairs();

  std::vector<Value> list;  // Operands come before their users, except those of a head.
  std::vector<Result> outputs, variables;
  std::string error;
};

// Whether a program may hold this op, apart from the questions of types and attributes.
bool IsSupported(const std::string& op);

}  // namespace tenon::fusion

#endif  // TENON_PLUGIN_COMPUTE_FUSION_VALUES_H_
