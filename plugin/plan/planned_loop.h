// A loop that is planned whole. That takes a number of iterations which follows from its counters,
// variables that keep their shapes, and lists that are walked from one end to the other. Its lists
// are then buffers of [iterations, ...], and nothing of the loop's bookkeeping is left to run. Any
// other loop is a host step, whose iterations runtime/executable.cc plans one by one.

#ifndef TENON_PLUGIN_PLAN_PLANNED_LOOP_H_
#define TENON_PLUGIN_PLAN_PLANNED_LOOP_H_

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "plugin/plan/rules.h"

namespace tenon::plan {

class PlannedLoop {
 public:
  explicit PlannedLoop(Op& op);
  ~PlannedLoop();

  // Sets the op's outputs, or returns false.
  bool Lower();

  int scope() const { return scope_; }
  const Function& function() const { return function_; }
  int64_t iterations() const { return iterations_; }  // -1 until the test has been lowered.

  // loop_counters.cc. Lowers an op on counters, if that gives a counter, a test or a moving view.
  bool LowerCounting(Op& op, const Rule* rule);
  bool TakeTest(Op& loop_cond);
  static Op InIteration(const Op& op, int64_t iteration);  // With its counters as constants.
  View Table(const Operand& counter);                      // Its values in all iterations.

  // A sequence is a view from outside the loop, with a first dimension of iterations().
  View Item(const View& sequence);
  Operand Element(const View& sequence);  // As Item, but it sees a counter in a constant.

  // For the rules of lists that are the loop's variables.
  void NoteLengthRead(int variable) { lists_[variable].is_length_read = true; }
  bool NoteItemRead(int variable, const ListIndex& index);
  View CarryItem(int variable, const View& initial);

  // loop_matmuls.cc. If `a` is an item of a sequence, multiplies all of that ahead of the loop.
  std::optional<View> HoistMatMul(const View& a, const View& b, bool is_steady);

  // A value that goes from one iteration to the next.
  struct Carried {
    int in;
    View given, initial;  // The second is the first, made dense.
    View next = {};
    std::optional<View> final = {};  // Set once the loop is there.
    bool is_accumulator = false;     // Whether the loop only adds to it.
    bool is_batched = false;         // Whether a matmul after the loop computes it instead.
  };

  // What each iteration leaves behind in a buffer.
  struct Stored {
    View item;
    int64_t step;                       // Through the buffer: 1, -1, or 0 to keep only the last.
    std::optional<View> sequence = {};  // Set once the loop is there.
  };

 private:
  struct ListUse {
    bool is_length_read = false;
    std::optional<ListIndex> read_at;
    int carried = -1;
  };

  // What a StridedSliceGrad puts at one index of one dimension.
  struct SliceGradient {
    View slice;
    Shape shape;
    int axis;
    ListIndex index;
  };

  // Gives a result, once the loop is there.
  template <typename T>
  using Later = std::function<T()>;

  std::optional<int64_t> Increment(int variable);
  std::optional<Operand> Enter(int variable);
  int Carry(const View& initial);
  Later<std::optional<Operand>> Leave(int variable, const Operand& first, const Operand& next);
  Later<std::optional<Operand>> LeaveList(int variable, const Operand& next);
  std::optional<View> SequenceOf(const View& item) const;
  Later<View> Collect(const Operand& item, int64_t step);
  int UsesInBody(int value) const;
  void FindAccumulators();
  void AddLoop();

  // loop_matmuls.cc
  bool IsWorthBatching(int64_t rows, const View& weights) const;
  bool IsWorthStoring(const View& rows, const View& weights) const;
  Later<View> CollectOperand(const View& matrix, int64_t step);
  Later<View> BatchItems(const View& item, int64_t step, int uses = 0);
  std::vector<int> TermsToBatch(const Carried& carried) const;
  Later<View> SumOfMatMuls(const Value& matmul);
  void BatchAccumulators();

  // loop_slices.cc
  // The sequence of the views that `cut` gives, if they move evenly.
  std::optional<View> MovingView(const Op& op, const std::function<std::optional<View>(Op&)>& cut);
  bool LowerSlice(Op& op, const Rule& rule);
  bool LowerSliceGradient(Op& op);
  Later<View> SumOfSlices(const SliceGradient& gradient);

  Op& op_;
  Lowering& lowering_;
  Values& values_;
  const ir::Loop& loop_;
  const Function& function_;
  PlannedLoop* const outer_;
  const int scope_, first_value_;
  int64_t iterations_ = -1;
  std::map<int, ListUse> lists_;                  // By variable.
  std::map<int, int> carried_index_;              // By variable.
  std::map<int, SliceGradient> slice_gradients_;  // By value.
  std::vector<Carried> carried_;
  std::vector<Stored> stored_;
  std::vector<Later<void>> after_loop_;
};

}  // namespace tenon::plan

#endif  // TENON_PLUGIN_PLAN_PLANNED_LOOP_H_
