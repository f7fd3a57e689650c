// How each op that Tenon knows becomes values. One file has the rules of one family of ops.

#ifndef TENON_PLUGIN_PLAN_RULES_H_
#define TENON_PLUGIN_PLAN_RULES_H_

#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "plugin/ir/graph.h"
#include "plugin/plan/lowering.h"

namespace tenon::plan {

// One node, as its rule sees it. Every input has a shape.
struct Op {
  const View& in(int index) const { return inputs[index].view; }
  DType type(int index) const { return node.inputs[index].type(); }
  // The same, but for floats of 16 bits that have been widened; see number_types.h.
  DType computed_type(int index) const { return values.Of(in(index)).type; }
  int64_t Int(const char* attribute) const { return node.Get<int64_t>(attribute); }
  float Float(const char* attribute) const;

  // An input that decides a shape. If it comes from outside, the plan holds for this value only.
  std::optional<Shape> Sizes(int index) const { return lowering.Integers(inputs[index]); }
  // An input that only says where to look. It may differ on every call, so no plan is made for one
  // value of it.
  std::optional<Shape> Position(int index) const { return lowering.Position(inputs[index]); }
  // A scalar input that names one of `rank` dimensions, perhaps from the end.
  std::optional<int> Axis(int index, int rank) const;

  bool Return(Operand output) {
    outputs.push_back(std::move(output));
    return true;
  }

  Lowering& lowering;
  Values& values;
  const ir::Node& node;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs = {};
};

struct Rule {
  enum Kind {
    kView,        // Moves nothing, for any type with a size. Inputs may be empty.
    kShape,       // Needs only its inputs' shapes.
    kArithmetic,  // For the types of number_types.h. Only a vector of integers may be empty.
    kList,
    kVariable,
  };

  // Sets the outputs, or returns false. It declines whatever is unusual or wrong, and TensorFlow's
  // kernel then runs as a host step, so that errors are exactly stock's.
  bool (*lower)(Op& op);
  Kind kind;
  bool serves_single_ops = false;   // Whether it also beats TensorFlow's kernel outside a region.
  bool takes_empty_inputs = false;  // Whether an arithmetic rule looks out for them itself.
};

// Returns null if the op has no rule for the node's types.
const Rule* FindRule(const ir::Node& node);
// Whether the op has an arithmetic rule or a view for float32.
bool HasRule(const std::string& op);
// Whether it has a rule for these types.
bool HasRule(const std::string& op, const std::vector<DType>& inputs, DType result);
// The ops that are tuned outside regions too.
std::vector<std::string> SingleOps();

// Rules that serve a whole table.
bool LowerElementwise(Op& op);
bool LowerKernel(Op& op);

// For integer constants with too many elements to fold, which causal masks are made of.
bool LowerLargeIntegerConstants(Op& op);

// For sums, comparisons and choices of int32 indices, which float64 loops compute exactly.
bool LowerIndexArithmetic(Op& op);

// For the bit operations that unpack quantized weights; see byte_rules.cc.
bool MayBeByteTable(const ir::Node& node);
bool LowerByteTable(Op& op);

// pool_rules.cc. If the view is the gradient of a max pool's input, returns that of its output.
std::optional<View> GradientBeforeRouting(const Values& values, const View& view);
// ReluGrad of such a gradient and that input, done on the smaller of the two.
std::optional<View> RoutedReluGradient(Values& values, const View& gradient, const View& relu);

// sums.cc. As Values::Reduce, but a sum over images is done where it costs least.
View SumOf(Values& values, const View& operand, const Shape& kept, double divisor);

// Puts `source` at `corner` of a tensor that is otherwise `filler`.
View Surround(Values& values, const View& source, const Shape& corner, const Shape& shape,
              const View& filler);

// Where in its dense result a StridedSliceGrad puts its last input, with the result's dimensions.
std::optional<View> BoxOfSliceGradient(const Op& op);

bool RegisterRules(std::initializer_list<std::pair<const char*, Rule>> rules);

}  // namespace tenon::plan

#endif  // TENON_PLUGIN_PLAN_RULES_H_
