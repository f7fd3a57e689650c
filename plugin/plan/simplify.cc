#include "plugin/plan/simplify.h"

#include <algorithm>
#include <utility>

namespace tenon::plan {
namespace {

// Whether the view gives each element of a dense matrix the float for its column.
bool IsPerColumn(const View& view, int64_t columns) {
  int64_t width = 1;
  for (int i = view.rank(); i-- > 0;) {
    if (view.shape[i] != 1 && view.strides[i] != (width < columns ? width : 0)) return false;
    if (width < columns) width *= view.shape[i];
  }
  return width == columns;
}

// A constant factor, such as the one on attention's queries, with a float for each column.
std::optional<View> SpreadOverColumns(Values& values, const View& view, int64_t columns) {
  constexpr int64_t kMostColumns = 1 << 12;
  if (values.Of(view).kind != Value::kConstant || !view.is_uniform() || columns > kMostColumns)
    return std::nullopt;
  return values.Constant(
      values.Extract(values.Of(view).constant, {view.value, {columns}, {0}, view.offset}));
}

// Makes `user` a part of the epilogue, if that has room for it from term `next` on.
bool Absorb(Values& values, int id, const Value& user, int& next) {
  Value& call = values[id];
  const std::string_view function = user.function->name;
  const int side = user.operands[0].value != id;
  if (!IsAllOf(user.operands[side], call)) return false;
  if (function == "Relu" || function == "Relu6") {
    call.high = function == "Relu6" ? 6 : Epilogue::kInfinity;
    next = kTermCount + 1;
    return true;
  }
  if (user.operands.size() != 2) return false;
  View other = user.operands[1 - side];
  const int64_t columns = call.step->epilogue_columns;
  if (function == "Mul" && next <= kScale && call.step->contraction)
    other = SpreadOverColumns(values, other, columns).value_or(other);
  const bool is_per_column = IsPerColumn(other, columns);
  // Two terms are never added to each other first, which would round differently.
  int term = -1;
  if (function == "AddV2" && is_per_column && next <= kShift) {
    term = next <= kBias ? kBias : kShift;
  } else if (function == "AddV2" && other.is_dense()) {
    term = next == kAddend ? kAddend : kResidual;
  } else if (is_per_column) {
    term = function == "Mul" ? kScale : function == "Sub" && side == 0 ? kCenter : -1;
  }
  // Grappler moves a batch norm's shift behind the residual. This moves it back.
  const bool is_moved_shift = function == "AddV2" && is_per_column && next == kTermCount &&
                              call.terms[kScale] >= 0 && call.terms[kShift] < 0;
  if (is_moved_shift) term = kShift;
  if (term < next && !is_moved_shift) return false;
  call.terms[term] = static_cast<int>(call.operands.size());
  call.operands.push_back(other);
  next = std::max(next, term + 1);
  return true;
}

}  // namespace

std::vector<bool> FindLiveValues(const Values& values) {
  std::vector<bool> is_live(values.size());
  std::vector<int> unvisited;
  const auto keep = [&](int id) {
    if (!is_live[id]) unvisited.push_back(id);
    is_live[id] = true;
  };
  for (int id = 0; id < values.size(); ++id) {
    if (values[id].is_sink && values[id].scope == 0) keep(id);
  }
  while (!unvisited.empty()) {
    const Value& value = values[unvisited.back()];
    unvisited.pop_back();
    for (const View& operand : value.operands) keep(operand.value);
    for (const int id : value.after) keep(id);
    for (const int id : value.keeps) keep(id);
  }
  return is_live;
}

Users FindUsers(const Values& values, const std::vector<bool>& is_live) {
  Users users(values.size());
  for (int id = 0; id < values.size(); ++id) {
    const auto add = [&](int used) {
      if (users[used].empty() || users[used].back() != id) users[used].push_back(id);
    };
    if (!is_live[id]) continue;
    for (const View& operand : values[id].operands) add(operand.value);
    for (const int earlier : values[id].after) add(earlier);
  }
  return users;
}

void FoldEpilogues(Values& values, std::vector<bool>& is_live) {
  std::vector<int> uses(values.size()), user(values.size());
  for (int id = 0; id < values.size(); ++id) {
    if (!is_live[id]) continue;
    for (const View& operand : values[id].operands) {
      ++uses[operand.value];
      user[operand.value] = id;
    }
    for (const int earlier : values[id].after) uses[earlier] += 2;
    if (values[id].is_sink) uses[id] += 2;
  }
  // Of two calls, as at the end of a residual block, the later one takes the sum.
  for (int first = values.size(); first-- > 0;) {
    if (!is_live[first] || values[first].kind != Value::kCall ||
        !values[first].step->epilogue_columns)
      continue;
    int next = values[first].step->takes_addend ? kAddend : kBias;
    // The call takes the place of each value that it absorbs.
    for (int id = first; next <= kTermCount && uses[id] == 1; id = user[id]) {
      Value &call = values[id], &map = values[user[id]];
      if (map.kind != Value::kMap || map.type != DType::kFloat32 || map.scope != call.scope ||
          map.variable >= 0 || map.home || !Absorb(values, id, map, next)) {
        break;
      }
      call.absorbed.push_back(map.node);
      call.shape = map.shape;
      call.is_tensor = map.is_tensor;
      call.is_sink = map.is_sink;
      map = std::exchange(call, Value{Value::kNothing});
      is_live[id] = false;
    }
  }
  is_live.resize(values.size(), true);
}

}  // namespace tenon::plan
