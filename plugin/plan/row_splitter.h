// Makes a loop's body again for some rows of its batch, so that a thread can take those through
// every iteration without waiting for the others.

#ifndef TENON_PLUGIN_PLAN_ROW_SPLITTER_H_
#define TENON_PLUGIN_PLAN_ROW_SPLITTER_H_

#include <map>
#include <optional>

#include "plugin/plan/values.h"

namespace tenon::plan {

// Each method returns nothing if the view mixes the rows in a way that it cannot follow.
class RowSplitter {
 public:
  // The values of scope `from` are for `batch` rows, and the new ones, in `to`, for `rows`.
  RowSplitter(Values& values, int from, int to, int64_t batch, int64_t rows)
      : values_(values), from_(from), to_(to), batch_(batch), rows_(rows) {}

  // The task's part of the view's first dimension.
  std::optional<View> Rows(const View& view);
  // The task's term of a sum over the rows. The sum may also take in `accumulator`, a variable of
  // which each task then has a term too.
  std::optional<View> Partial(const View& view, int accumulator);

 private:
  std::optional<View> Whole(const View& view);
  int RowsOfValue(int id);
  int PartialOfValue(int id, int accumulator);
  int WholeOfValue(int id);
  int Add(Value value);
  bool StaysInRow(const View& view, int64_t row_size) const;
  template <typename Split>
  int SplitOperands(Value value, const Split& split);
  template <typename Split>
  int SplitAssembly(Value assembly, const Split& split);

  Values& values_;
  const int from_, to_;
  const int64_t batch_, rows_;
  std::map<int, int> rows_of_, whole_of_;  // The new value, or -1.
  std::map<std::pair<int, int>, int> partial_of_;
};

}  // namespace tenon::plan

#endif  // TENON_PLUGIN_PLAN_ROW_SPLITTER_H_
