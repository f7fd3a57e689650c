// GatherV2 and UnsortedSegmentSum: embeddings, message passing, and the gradients of both.

#include <algorithm>

#include "plugin/kernels/byte_table.h"
#include "plugin/kernels/rows.h"
#include "plugin/plan/rules.h"

namespace tenon::plan {
namespace {

// A sum into this many times more segments than it has rows is mostly zeros, which are not stored.
constexpr int64_t kSparseRatio = 4;
// Narrower rows than this are not worth looking up one by one.
constexpr int64_t kLeastLookedUp = 8;

// Indices are checked in a step of their own, which stays if the op is merged into another. If it
// declines, TensorFlow's kernel raises the error. Input 1 has them, and input 2 is `third`.
int CheckIndices(Op& op, const View& indices, int64_t begin, int64_t end, int64_t third) {
  Value check{Value::kCall, DType::kBool, {}, {indices}};
  check.step = std::make_shared<const kernels::Step>(
      kernels::CheckIndicesStep({op.type(1), indices.count()}, begin, end));
  check.index = Value::kCheckCall;
  const TensorPtr constant = op.values.Of(op.values.Integers(op.type(2), {}, {third})).constant;
  check.fallback = {{-1, op.type(0), op.in(0).shape},
                    {0, op.type(1), op.in(1).shape},
                    {-1, op.type(2), {}, constant}};
  return op.lowering.AddEffect(std::move(check), false);
}

// An embedding that is stored in another type is often converted whole before a few rows are taken.
// This takes the stored rows, and converts only those.
std::optional<View> GatherThenConvert(Values& values, const View& rows, const View& indices,
                                      Value call) {
  const Value& table = values.Of(rows);
  const bool is_cast = table.kind == Value::kMap && table.function->name == "Move";
  const bool is_unpacked = table.kind == Value::kCall && table.step->byte_table;
  if ((!is_cast && !is_unpacked) || table.home || table.variable >= 0 || rows.offset ||
      indices.count() >= rows.shape[0] || rows.strides[1] != 1 ||
      rows.shape[0] * rows.strides[0] != ElementCount(table.shape))
    return std::nullopt;
  const View source = table.operands[0];
  const int64_t count = rows.shape[0], width = source.count() / count;
  if (!source.is_dense() || source.count() % count) return std::nullopt;
  call.operands = {*source.Reshape({count, width}), indices};
  const kernels::Indices numbers{values.Of(indices).type, indices.count()};
  const View stored = values.Call(
      kernels::GatherStep(numbers, {1, 1, count, width}, values.Of(source).type), std::move(call));
  View converted;
  if (is_cast) {
    converted = values.Map(*table.function, {stored}, table.type);
  } else {
    kernels::Step step = kernels::LookUpStep(*table.step->byte_table, stored.count(), table.type);
    step.name = table.step->name;
    converted = values.Call(std::move(step), {*stored.Reshape({stored.count()})});
  }
  return converted.Reshape({indices.count(), rows.strides[0]})->Slice(1, 0, rows.shape[1]);
}

bool Gather(Op& op) {
  const View& table = op.in(0);
  const std::optional<int> axis = op.Axis(2, table.rank());
  const Shape& index_shape = op.in(1).shape;
  const int64_t batch_rank = op.Int("batch_dims");
  if (!axis || !IsIndexType(op.type(1)) || !op.in(1).count() || batch_rank < 0 ||
      batch_rank > std::min(*axis, op.in(1).rank()) ||
      !std::equal(index_shape.begin(), index_shape.begin() + batch_rank, table.shape.begin())) {
    return false;
  }
  const bool is_volatile = op.values.Of(table).is_volatile;
  if (const auto index = op.in(1).rank() == 0 && !is_volatile ? op.Position(1) : std::nullopt)
    return (*index)[0] >= 0 && (*index)[0] < table.shape[*axis] &&
           op.Return(table.At(*axis, (*index)[0]));
  const auto count = [&](int begin, int end) {
    return ElementCount(Shape(table.shape.begin() + begin, table.shape.begin() + end));
  };
  const kernels::Table sizes{count(0, batch_rank), count(batch_rank, *axis), table.shape[*axis],
                             count(*axis + 1, table.rank())};
  Shape shape = table.shape;
  shape.insert(shape.erase(shape.begin() + *axis), index_shape.begin() + batch_rank,
               index_shape.end());
  if (!IsReasonable(shape)) return false;

  const View indices = op.values.Reshape(op.values.Dense(op.in(1)), {op.in(1).count()});
  Value call{Value::kCall};
  call.after = {CheckIndices(op, indices, 0, sizes.rows, *axis)};
  if (*axis == 0 && table.rank() == 2) {
    if (const std::optional<View> rows = GatherThenConvert(op.values, table, indices, call))
      return op.Return(op.values.Reshape(*rows, shape));
  }
  call.operands = {op.values.Reshape(op.values.Dense(table), {count(0, *axis + 1), sizes.width}),
                   indices};
  call.is_gather = !is_volatile && *axis == 0;
  const View result = op.values.Call(
      kernels::GatherStep({op.type(1), indices.count()}, sizes, op.type(0)), std::move(call));
  // Nothing else keeps a scatter from running first.
  if (is_volatile)
    op.lowering.AddEffect({Value::kNothing, DType::kOther, {}, {}, {result.value}}, true);
  return op.Return(*result.Reshape(shape));
}

// Where the rows of a segment sum come from.
class RowSource {
 public:
  RowSource(Values& values, const View& rows) : values_(values), shape_(rows.shape), rows_(rows) {
    while (PeelMap()) {
    }
    if (const Value& value = values.Of(rows_);
        value.is_gather && IsAllOf(rows_) && value.shape == shape_) {
      gather_ = &value;
      rows_ = value.operands[0];
    }
  }

  // `call` has what must come first.
  View Sum(kernels::SegmentSum sum, const View& segments, Value call) {
    call.operands = {values_.Dense(rows_), segments};
    if (gather_) {
      sum.sources = {values_.Of(gather_->operands[1]).type, shape_[0]};
      call.operands.push_back(gather_->operands[1]);
      call.after.insert(call.after.end(), gather_->after.begin(), gather_->after.end());
      call.absorbed = {gather_->node};
    }
    sum.is_masked = mask_.has_value();
    sum.is_weighted = weights_.has_value();
    if (mask_) call.operands.push_back(values_.Dense(*mask_));
    if (weights_) call.operands.push_back(values_.Dense(*weights_));
    return values_.Call(kernels::SegmentSumStep(sum), std::move(call));
  }

 private:
  bool IsAllOf(const View& view) const {
    return view.offset == 0 && view.is_dense() &&
           view.count() == ElementCount(values_.Of(view).shape);
  }

  // Takes off a mask and then a weight that are the same along each row.
  bool PeelMap() {
    const Value& value = values_.Of(rows_);
    if (weights_ || value.kind != Value::kMap || value.variable >= 0 || !IsAllOf(rows_) ||
        value.domain != shape_)
      return false;
    const std::vector<View>& operands = value.operands;
    const auto is_per_row = [](const View& view) { return view.strides[1] == 0; };
    if (value.function->name == "SelectV2" && !mask_ && is_per_row(operands[0]) &&
        values_.IsZero(operands[2])) {
      mask_ = operands[0].At(1, 0);
      rows_ = operands[1];
      return true;
    }
    if (value.function->name != "Mul" || is_per_row(operands[0]) == is_per_row(operands[1]))
      return false;
    const int factor = is_per_row(operands[1]);
    weights_ = operands[factor].At(1, 0);
    rows_ = operands[1 - factor];
    return true;
  }

  Values& values_;
  const Shape shape_;
  View rows_;
  std::optional<View> mask_, weights_;
  const Value* gather_ = nullptr;
};

bool SegmentSum(Op& op) {
  const View& data = op.in(0);
  const Shape& outer = op.in(1).shape;
  const std::optional<Shape> count = op.in(2).rank() == 0 ? op.Sizes(2) : std::nullopt;
  if (!count || (*count)[0] < 1 || !IsIndexType(op.type(1)) || outer.size() > data.shape.size() ||
      !std::equal(outer.begin(), outer.end(), data.shape.begin())) {
    return false;
  }
  const int64_t segments = (*count)[0], rows = ElementCount(outer), width = data.count() / rows;
  Shape shape(data.shape.begin() + outer.size(), data.shape.end());
  shape.insert(shape.begin(), segments);
  if (!IsReasonable(shape)) return false;

  Values& values = op.values;
  const View ids = values.Reshape(values.Dense(op.in(1)), {rows}),
             matrix = values.Reshape(data, {rows, width});
  const kernels::Indices indices{op.type(1), rows};
  Value call{Value::kCall};
  call.after = {CheckIndices(op, ids, INT64_MIN, segments, segments)};
  if (segments < kSparseRatio * rows || width < kLeastLookedUp || rows >= INT32_MAX ||
      op.lowering.function().is_single_op) {
    const View sums =
        RowSource(values, matrix).Sum({indices, segments, width}, ids, std::move(call));
    return op.Return(*sums.Reshape(shape));
  }
  // Whatever reads the result, such as an optimizer's update, looks its rows up.
  call.operands = {ids};
  call.index = Value::kNumberingCall;
  const View numbers = values.Call(kernels::NumberSegmentsStep(indices, segments), std::move(call));
  const View sums =
      values.Call(kernels::NumberedSumStep(indices, width), {values.Dense(matrix), ids, numbers});
  return op.Return(*values.Lookup(sums, numbers).Reshape(shape));
}

[[maybe_unused]] const bool kRegistered = RegisterRules({
    {"GatherV2", {Gather, Rule::kArithmetic}},
    {"UnsortedSegmentSum", {SegmentSum, Rule::kArithmetic, true}},
});

}  // namespace
}  // namespace tenon::plan
