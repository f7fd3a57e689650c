#include "plugin/plan/row_splitter.h"

#include <algorithm>
#include <utility>

#include "plugin/plan/number_types.h"

namespace tenon::plan {
namespace {

std::optional<View> Through(View view, int value) {
  view.value = value;
  return value < 0 ? std::nullopt : std::optional(std::move(view));
}

template <typename Memo, typename Key, typename Make>
int Remember(Memo& memo, const Key& key, const Make& make) {
  if (const auto found = memo.find(key); found != memo.end()) return found->second;
  const int value = make();
  memo[key] = value;
  return value;
}

bool IsCarried(const Value& value) { return value.kind == Value::kItem && value.base.value < 0; }

}  // namespace

int RowSplitter::Add(Value value) {
  value.scope = to_;
  return values_.Add(std::move(value));
}

template <typename Split>
int RowSplitter::SplitOperands(Value value, const Split& split) {
  for (View& operand : value.operands) {
    const std::optional<View> part = split(operand);
    if (!part) return -1;
    operand = *part;
  }
  return Add(std::move(value));
}

template <typename Split>
int RowSplitter::SplitAssembly(Value assembly, const Split& split) {
  for (int& part : assembly.after) {
    part = split(part);
    if (part < 0) return -1;
  }
  const int id = Add(std::move(assembly));
  for (const int part : values_[id].after) values_[part].home->value = id;
  return id;
}

bool RowSplitter::StaysInRow(const View& view, int64_t row_size) const {
  int64_t low = view.offset, high = view.offset;
  for (int i = 1; i < view.rank(); ++i)
    (view.strides[i] < 0 ? low : high) += (view.shape[i] - 1) * view.strides[i];
  return view.rank() > 0 && view.shape[0] == batch_ && view.strides[0] == row_size && low >= 0 &&
         high < row_size;
}

std::optional<View> RowSplitter::Rows(const View& view) {
  if (view.rank() == 0 || view.shape[0] != batch_) return std::nullopt;
  const View part = view.Slice(0, 0, rows_);
  if (view.strides[0] == 0) return Whole(part);
  const Value& value = values_.Of(view);
  if (value.scope != from_ || (value.kind == Value::kItem && !IsCarried(value))) {
    // What lies outside the loop can be cut along any dimension.
    Value item = value.scope == from_
                     ? value
                     : Value{Value::kItem, value.type, value.shape, {}, {view.value}};
    if (value.scope != from_) item.base = {view.value};
    item.row_step = view.strides[0];
    item.scope = to_;
    return Through(part, values_.Intern(std::move(item)));
  }
  const int64_t count = ElementCount(value.shape);
  if (count % batch_ || !StaysInRow(view, count / batch_)) return std::nullopt;
  return Through(part, Remember(rows_of_, view.value, [&] { return RowsOfValue(view.value); }));
}

int RowSplitter::RowsOfValue(int id) {
  Value value = values_[id];
  const auto rows = [&](const View& operand) { return Rows(operand); };
  if (value.matmul_depth_rank == 1) {
    const std::optional<View> a = Rows(value.operands[0]), b = Whole(value.operands[1]);
    values_.node = value.node;
    return a && b ? values_.MatMul(*a, *b, 1, value.is_steady).value : -1;
  }
  const int64_t row_size = ElementCount(value.shape) / batch_;
  value.shape = {rows_, row_size};
  if (IsCarried(value)) return Add(std::move(value));
  if (value.kind == Value::kAssembly) {
    return SplitAssembly(std::move(value), [&](int part) {
      return values_[part].kind == Value::kMap && StaysInRow(*values_[part].home, row_size)
                 ? RowsOfValue(part)
                 : -1;
    });
  }
  const bool keeps_rows =
      value.kind == Value::kMap || (value.kind == Value::kReduce && value.kept_strides[0]);
  if (!keeps_rows || value.domain.empty() || value.domain[0] != batch_) return -1;
  value.domain[0] = rows_;
  if (value.home) value.home = value.home->Slice(0, 0, rows_);
  return SplitOperands(std::move(value), rows);
}

std::optional<View> RowSplitter::Whole(const View& view) {
  if (values_.Of(view).scope != from_) return view;
  return Through(view, Remember(whole_of_, view.value, [&] { return WholeOfValue(view.value); }));
}

// What does not depend on the rows, each task computes for itself.
int RowSplitter::WholeOfValue(int id) {
  const Value& value = values_[id];
  if (IsCarried(value) ||
      (value.kind != Value::kItem && value.kind != Value::kMap && value.kind != Value::kReduce))
    return -1;
  return SplitOperands(value, [&](const View& operand) { return Whole(operand); });
}

std::optional<View> RowSplitter::Partial(const View& view, int accumulator) {
  if (values_.IsZero(view)) return view;
  if (values_.Of(view).scope != from_) return std::nullopt;
  return Through(view, Remember(partial_of_, std::pair(view.value, accumulator),
                                [&] { return PartialOfValue(view.value, accumulator); }));
}

int RowSplitter::PartialOfValue(int id, int accumulator) {
  Value value = values_[id];
  if (id == accumulator) return Add(std::move(value));
  if (value.matmul_depth_rank == 1 && value.operands[0].rank() == 2) {
    const std::optional<View> a = Rows(value.operands[0].Transposed()), b = Rows(value.operands[1]);
    values_.node = value.node;
    return a && b ? values_.MatMul(a->Transposed(), *b, 1, false).value : -1;
  }
  if (value.kind == Value::kAssembly)
    return SplitAssembly(std::move(value),
                         [&](int part) { return PartialOfValue(part, accumulator); });
  if (value.kind == Value::kReduce && value.reduction == FusedLoop::Reduction::kSum &&
      value.domain[0] == batch_ && !value.kept_strides[0]) {
    value.domain[0] = rows_;
    return SplitOperands(std::move(value), [&](const View& operand) { return Rows(operand); });
  }
  const std::string_view name =
      value.kind == Value::kMap && value.type == value.precision() ? value.function->name : "";
  if (name != "AddV2" && name != "Move" && name != "Neg" && name != "Sub" &&
      RoundingOf(value) == DType::kFloat32)
    return -1;
  return SplitOperands(std::move(value),
                       [&](const View& operand) { return Partial(operand, accumulator); });
}

}  // namespace tenon::plan
