// A program converts narrow weights to floats before each matmul. This follows a matmul's weights
// back through that conversion, and has the matmul read them as they are stored.

#include <algorithm>
#include <utility>

#include "plugin/kernels/byte_table.h"
#include "plugin/kernels/typed_contraction.h"
#include "plugin/plan/number_types.h"
#include "plugin/plan/simplify.h"
#include "plugin/plan/translate.h"

namespace tenon::plan {
namespace {

bool Computes(const Value& value, std::string_view function) {
  return value.kind == Value::kMap && value.function->name == function && !value.home &&
         value.variable < 0;
}

// The same view of the int8 that these floats were cast from.
std::optional<View> IntegersBehind(const Values& values, View view) {
  const Value& value = values.Of(view);
  if (!Computes(value, "Move")) return std::nullopt;
  const View& source = value.operands[0];
  if (values.Of(source).type != DType::kInt8 || !source.is_dense()) return std::nullopt;
  view.value = source.value;
  view.offset += source.offset;
  return view;
}

// Takes a view of [depth, columns] apart, from the last op on it to the first.
class Decoder {
 public:
  Decoder(const Values& values, const Value& call, View weights)
      : values_(values),
        is_short_(IsShortFloat(call.node->output_types[0])),
        view_(std::move(weights)),
        weights_{{view_.shape[0], view_.shape[1]}} {}

  // Returns whether the matmul gains from reading the weights as they are stored.
  bool Decode(const Value& call) {
    StoredMatrix& matrix = weights_.matrix;
    const bool is_hoisted = values_.Of(view_).scope < call.scope;
    view_ = BeforeCopies(view_);
    matrix.rounding = RoundingOf(values_.Of(view_));
    if (matrix.rounding != DType::kFloat32 && !Descend(0)) return false;
    TakeDivisor();
    matrix.divides = Computes(values_.Of(view_), "RealDiv");
    if (matrix.divides
            ? !TakeFactor(1, weights_.scale, matrix.scale)
            : Computes(values_.Of(view_), "Mul") && !TakeFactor(0, weights_.scale, matrix.scale) &&
                  !TakeFactor(1, weights_.scale, matrix.scale))
      return false;
    if (Computes(values_.Of(view_), "Sub") && !TakeFactor(1, weights_.zero, matrix.zero))
      return false;

    const Value& codes = values_.Of(view_);
    matrix.codes = {codes.type, view_.strides[0], view_.strides[1]};
    if (matrix.columns == 1 && matrix.codes.row_step != 1) matrix.codes.column_step = 1;
    if (matrix.codes.row_step != 1 && matrix.codes.column_step != 1) return false;
    if (IsByte(codes.type)) {
      TakeNibbles(codes);
      return is_short_ || matrix.rounding == DType::kFloat32;
    }
    // Weights in training are rounded once, for the matmul and its gradient.
    return arrays_.empty() && !skipped_rounding_ &&
           (IsShortFloat(codes.type) ||
            (codes.type == DType::kFloat32 && matrix.rounding != codes.type)) &&
           ((call.is_steady && codes.is_there_from_the_start()) ||
            (IsShortFloat(codes.type) && !is_hoisted));
  }

  // `call` has A as its only operand.
  View Replace(Values& values, const kernels::Contraction& contraction, Value call) && {
    call.operands.push_back(view_);
    call.operands.insert(call.operands.end(), arrays_.begin(), arrays_.end());
    call.after = std::move(checks_);
    call.absorbed.insert(call.absorbed.end(), absorbed_.begin(), absorbed_.end());
    return values.Call(kernels::ContractStored(contraction, weights_), std::move(call));
  }

 private:
  std::optional<View> OperandOf(const View& view, int index) const {
    const View& operand = values_.Of(view).operands[index];
    std::optional<Cut> unused;
    return Translate(view, LevelsOf(View::Dense(-1, operand.shape), operand), operand, unused);
  }

  // Goes back through copies and exact conversions. An op of 16 bits loses nothing if its weights
  // are rounded only at the end, so for one it goes through roundings too.
  View BeforeCopies(View view, bool skips_roundings = false) {
    for (;;) {
      const Value& value = values_.Of(view);
      const bool is_move = Computes(value, "Move");
      const bool rounds =
          RoundingOf(value) != DType::kFloat32 || (is_move && IsShortFloat(value.type));
      const bool is_copy =
          (value.kind == Value::kCall && value.index == Value::kCopyCall && !value.home) ||
          (is_move && value.type == DType::kFloat32 && value.precision() == value.type);
      const std::optional<View> before =
          is_copy || (rounds && skips_roundings) ? OperandOf(view, 0) : std::nullopt;
      if (!before || values_.Of(*before).is_volatile) return view;
      skipped_rounding_ |= rounds;
      view = *before;
    }
  }

  bool Descend(int index) {
    const std::optional<View> operand = OperandOf(view_, index);
    if (!operand) return false;
    absorbed_.push_back(values_.Of(view_).node);
    view_ = BeforeCopies(*operand, is_short_ && weights_.matrix.rounding != DType::kFloat32);
    return true;
  }

  int AddArray(const View& view, StoredMatrix::Array& array) {
    array = {values_.Of(view).type, view.strides[0], view.strides.back()};
    arrays_.push_back(view);
    return static_cast<int>(arrays_.size()) + 1;
  }

  // AWQ divides each row by a number of its own.
  void TakeDivisor() {
    const std::optional<View> divisor =
        Computes(values_.Of(view_), "RealDiv") ? OperandOf(view_, 1) : std::nullopt;
    if (divisor && divisor->strides[0] && !divisor->strides[1] && Descend(0))
      weights_.divisor = AddArray(*divisor, weights_.matrix.divisor);
  }

  // Takes an operand that has a number for each column, or for each column and group of rows.
  bool TakeFactor(int index, int& input, StoredMatrix::Array& array) {
    const std::optional<View> operand = OperandOf(view_, index);
    if (!operand) return false;
    View factor = BeforeCopies(*operand, is_short_ && operand->strides[0]);
    const Value& gather = values_.Of(factor);
    const bool has_groups = factor.strides[0];
    if (has_groups) {
      if (!gather.is_gather || factor.offset || gather.shape[0] != factor.shape[0] ||
          !(factor == View::Dense(factor.value, gather.shape).Slice(1, 0, factor.shape[1])) ||
          (weights_.groups >= 0 && !(arrays_[weights_.groups - 2] == gather.operands[1])))
        return false;
      factor = BeforeCopies(gather.operands[0]);
    }
    if (values_.Of(factor).type > DType::kInt64 || !Descend(1 - index)) return false;
    // Without groups an array's row step is 0, so it may stand beside one that has them.
    input = AddArray(factor, array);
    if (!has_groups) return true;
    if (weights_.groups < 0) weights_.groups = AddArray(gather.operands[1], weights_.matrix.groups);
    checks_.insert(checks_.end(), gather.after.begin(), gather.after.end());
    absorbed_.push_back(gather.node);
    return true;
  }

  // Nibbles that were stacked along another dimension than the last have been copied since.
  void TakeNibbles(const Value& codes) {
    StoredMatrix& matrix = weights_.matrix;
    const bool is_by_rows = matrix.codes.column_step == 1;
    const int64_t step = is_by_rows ? matrix.codes.row_step : matrix.codes.column_step;
    const bool is_copy =
        codes.kind == Value::kCall && codes.index == Value::kCopyCall && !codes.home;
    const Value& table = is_copy ? values_.Of(codes.operands[0]) : codes;
    if (view_.offset || table.kind != Value::kCall || !table.step->byte_table ||
        !table.step->byte_table->UnpacksNibbles(table.type))
      return;
    if (is_copy) {
      const View stacked = codes.operands[0].Squeezed();
      if (stacked.offset || stacked.strides != Shape{2 * step, 1, 2} || stacked.shape[1] != 2 ||
          stacked.shape[2] != step || (is_by_rows ? matrix.columns : matrix.rows) > step)
        return;
    } else if (step % 2) {
      return;
    }
    matrix.nibbles = is_copy ? StoredMatrix::kAcrossLines : StoredMatrix::kAlongLines;
    absorbed_.push_back(table.node);
    view_ = table.operands[0];
  }

  const Values& values_;
  const bool is_short_;
  View view_;
  kernels::StoredWeights weights_;
  std::vector<View> arrays_;  // The step's inputs from 2 on.
  std::vector<int> checks_;   // Of the groups.
  std::vector<const ir::Node*> absorbed_;
  bool skipped_rounding_ = false;
};

// `call` is a copy of the value, with no packing.
std::optional<View> WithStoredMatrix(Values& values, Value call) {
  const kernels::Contraction& contraction = *call.step->contraction;
  if (IsIntegerProduct(values, call)) {
    for (View& operand : call.operands) operand = *IntegersBehind(values, operand);
    return values.Call(kernels::ContractIntegers(contraction, DType::kFloat32), call);
  }
  const kernels::ContractionLayout layout(contraction);
  const Axis &rows = layout.b.rows, &columns = layout.b.columns;
  if (layout.batches.c.size() > 1 || !rows.is_one_run() || !columns.is_one_run())
    return std::nullopt;
  const View& b = call.operands[layout.b_input];
  const View matrix = View{b.value, {}, {}, b.offset}
                          .Insert(0, rows.size(), rows.step())
                          .Insert(1, columns.size(), columns.step());
  Decoder decoder(values, call, matrix);
  if (!decoder.Decode(call)) return std::nullopt;
  call.operands = {call.operands[1 - layout.b_input]};
  return std::move(decoder).Replace(values, contraction, call);
}

// Any other kernel takes floats, so the converted weights are cached as packed ones are.
std::optional<View> WithCachedFloats(Values& values, Value call) {
  View& weights = call.operands[call.step->packing->input];
  const Value& converted = values.Of(weights);
  const DType rounding = RoundingOf(converted);
  if (!call.is_steady || (rounding == DType::kFloat32 && !Computes(converted, "Move")))
    return std::nullopt;
  const View source = converted.operands[0];
  const DType type = values.Of(source).type;
  if (!values.Of(source).is_there_from_the_start() || !source.is_dense() ||
      (rounding == DType::kFloat32 && !IsShortFloat(type)))
    return std::nullopt;
  Value floats{Value::kPack, DType::kFloat32, {source.count()}, {source}};
  floats.step = std::make_shared<const kernels::Step>(
      kernels::WidenedWeights(type, source.count(), rounding));
  floats.is_steady = true;
  floats.index = 1;  // It is made even if it is not cached.
  floats.node = converted.node;
  weights.value = values.Intern(std::move(floats));
  return values.Call(*call.step, call);
}

}  // namespace

bool IsIntegerProduct(const Values& values, const Value& value) {
  constexpr int64_t kDeepest = 1 << 16;  // No sum overflows.
  return value.kind == Value::kCall && value.step->contraction &&
         IntegersBehind(values, value.operands[0]) && IntegersBehind(values, value.operands[1]) &&
         kernels::ContractionLayout(*value.step->contraction).b.rows.size() <= kDeepest;
}

void UseStoredWeights(Values& values, std::vector<bool>& is_live) {
  const int size = values.size();
  const auto is_narrow = [&](int id) {
    const DType type = values[id].type;
    return IsShortFloat(type) || IsByte(type);
  };
  int first = 0;
  while (first < size && !is_narrow(first)) ++first;
  for (int id = first; id < size; ++id) {
    const Value& value = values[id];
    if (!is_live[id] || value.kind != Value::kCall ||
        (!value.step->contraction && !value.step->packing))
      continue;
    Value call{Value::kCall, {}, {}, value.operands};
    call.scope = value.scope;
    call.node = value.node;
    call.step = value.step;
    call.is_steady = value.is_steady;
    call.fallback = value.fallback;
    call.absorbed = value.absorbed;
    values.node = value.node;
    std::optional<View> better =
        value.step->contraction ? WithStoredMatrix(values, call) : std::nullopt;
    if (!better && value.step->packing) better = WithCachedFloats(values, call);
    if (better) values.ReplaceByCall({id}, values.Of(*better));
  }
  if (values.size() > size) is_live = FindLiveValues(values);
}

}  // namespace tenon::plan
