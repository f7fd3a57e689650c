// The values of one plan, and the ways to make them. Asking twice for the same gives one value.

#ifndef TENON_PLUGIN_PLAN_VALUES_H_
#define TENON_PLUGIN_PLAN_VALUES_H_

#include <deque>
#include <map>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "plugin/plan/value.h"

namespace tenon::plan {

// By value, those that read it or come after it.
using Users = std::vector<std::vector<int>>;

// A range of indices in each dimension.
using Box = std::vector<std::pair<int64_t, int64_t>>;

// If one of these views is a large transposed tensor, and the order of dimensions in which it lies
// in memory suits them all, returns that. An op that works in this order needs no copy, and its
// result is a transposed view in turn, so that transposes between two layouts cancel.
std::optional<Shape> OrderInMemory(const std::vector<View>& views);

// See patches.h.
struct Clone {
  int value;
  std::vector<Box> patched;
};

// A value belongs to the innermost loop that one of its operands does, so what does not change from
// one iteration to the next leaves the loop by itself. Unless a method says otherwise, views have
// elements.
class Values {
 public:
  explicit Values(Backend& backend) : backend_(backend) {}

  Value& operator[](int id) { return list_[id]; }
  const Value& operator[](int id) const { return list_[id]; }
  Value& Of(const View& view) { return list_[view.value]; }
  const Value& Of(const View& view) const { return list_[view.value]; }
  int size() const { return static_cast<int>(list_.size()); }

  int Add(Value value);
  // As Add, unless an equal value exists.
  int Intern(Value value);
  // Forgets the values from `size` on.
  void Truncate(int size);

  int AddScope(int parent);
  int ParentOf(int scope) const { return parents_[scope]; }
  int scopes() const { return static_cast<int>(parents_.size()); }

  // Any tensor, even an empty one.
  View Constant(TensorPtr tensor, bool is_uniform = false);
  View Scalar(double number, DType type = DType::kFloat32);  // Or float64.
  View Zeros(DType type, const Shape& shape);
  View Integers(DType type, const Shape& shape, const Shape& elements);
  // What a constant view of floats repeats.
  std::optional<double> Number(const View& view) const;
  bool IsZero(const View& view) const { return Number(view) == 0.0; }
  // The view's elements as a tensor of its own, given the tensor that it is a view of.
  TensorPtr Extract(const TensorPtr& whole, const View& view);

  // The operands have one shape. `function` names a row of the element-wise table. It is computed
  // in float64 if an operand or the result has that type, and the result by default has the type
  // that it is computed in.
  View Map(std::string_view function, std::vector<View> operands, std::optional<DType> type = {});
  View Map(const Elementwise& function, std::vector<View> operands, DType type);
  // `kept` is the operand's shape with a 1 for each dimension that is reduced, and the result's.
  View Reduce(FusedLoop::Reduction::Kind kind, const View& operand, const Shape& kept,
              double divisor);
  View Lookup(const View& table, const View& row_numbers);

  // `call` has its operands. Adds the packing, if that is steady or can leave a loop.
  View Call(kernels::Step step, Value call);
  View Call(kernels::Step step, std::vector<View> operands);
  // Has one call compute all of these values, the first as its own result. Its operands must not
  // depend on any of them.
  void ReplaceByCall(const std::vector<int>& ids, Value call);
  // [rows..., depth...] times [depth..., columns]; see kernels::MatMulStep.
  View MatMul(const View& a, const View& b, int depth_rank, bool is_steady);

  // One part of an assembly of floats: `place` is a view of it, whose value does not matter.
  struct Part {
    View source, place;
  };
  // The parts cover the result, and do not overlap. Some may be empty.
  View Assemble(const Shape& shape, const std::vector<Part>& parts);
  // Returns the value that copies `source` to `home`, which is dense unless the type is a float.
  int Place(const View& source, const View& home, int scope);

  // These return the view itself if it already is what is asked for, and otherwise a copy.
  View Dense(const View& view);
  View Reshape(const View& view, const Shape& shape);
  View ForLoop(const View& view);    // With strides that a fused loop reads well.
  View ForMatMul(const View& view);  // With strides that a GEMM reads well.
  // A view that can be handed to TensorFlow without a further copy. It may be empty.
  View Escape(const View& view);

  const ir::Node* node = nullptr;               // The one that new values are put down to.
  std::map<std::pair<int, int>, Clone> clones;  // By the original and the scope.

 private:
  View Copy(const View& view);
  Value CopyValue(const View& source, bool has_dense_home = true);

  Backend& backend_;
  std::deque<Value> list_;
  std::vector<int> parents_ = {-1};
  std::unordered_multimap<size_t, int> interned_;
};

}  // namespace tenon::plan

#endif  // TENON_PLUGIN_PLAN_VALUES_H_
