#include "plugin/plan/number_types.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "plugin/compute/isa.h"
#include "plugin/ir/ops.h"

namespace tenon::plan {
namespace {

using ir::IsOneOf;

bool ServesFloat64(const std::string& op) {
  return IsOneOf(op, {"AddN", "BatchMatMulV2", "BatchMatMulV3", "BiasAdd", "BiasAddGrad", "Einsum",
                      "L2Loss", "LogSoftmax", "MatMul", "MatrixBandPart", "Max", "Mean", "Min",
                      "OnesLike", "Select", "Sum"});
}

// Each result of these is one of their inputs, a small integer, or the negative of one.
bool NeedsNoRounding(const std::string& op) {
  return IsOneOf(op, {"Abs", "Ceil", "Floor", "MatrixBandPart", "Max", "MaxPool", "MaxPool3D",
                      "Maximum", "Min", "Minimum", "Neg", "Relu6Grad", "ReluGrad", "Rint", "Round",
                      "Select", "SelectV2", "Sign", "TopKV2"});
}

// AMX multiplies many times as fast as the vector units do, and only oneDNN uses it.
bool IsFasterOnOneDnn(const std::string& op, DType type) {
  return Multiplies(op) && kernels::stock_uses_onednn && IsShortFloat(type) &&
         HasExtension(type == DType::kBFloat16 ? Extension::kBFloat16Tiles
                                               : Extension::kFloat16Tiles);
}

bool HasCast(DType from, DType to) {
  if (to == DType::kInt8 || to == DType::kInt32) return IsFloat(from) && from != DType::kFloat64;
  return from <= DType::kInt64 && (IsFloat(to) || (to == DType::kBool && IsFloat(from)));
}

// The float32 view that was narrowed to give this value, if there is one.
const View* SourceOf(const Values& values, const Value& value) {
  const bool is_narrowed = value.kind == Value::kMap && IsShortFloat(value.type) && !value.home &&
                           values.Of(value.operands[0]).type == DType::kFloat32;
  return is_narrowed ? &value.operands[0] : nullptr;
}

// `elements` has those of the value that `view` is of, in their order.
View Through(Values& values, View view, const View& elements) {
  const View dense = values.Dense(elements);
  view.value = dense.value;
  view.offset += dense.offset;
  return view;
}

// A ReLU gives the same before a rounding as after it. And stock too rounds a matmul or convolution
// only after it has added the bias, unless that is a transposed one. Both can then be in the
// epilogue.
bool MaySkipRounding(const Op& op, int input, const Value& source) {
  if (IsOneOf(op.node.op, {"Relu", "Relu6"})) return true;
  if (!IsOneOf(op.node.op, {"Add", "AddV2", "BiasAdd"}) || source.kind != Value::kCall ||
      source.node->output_types[0] != op.type(input) ||
      IsOneOf(source.node->op, {"Conv2DBackpropInput", "Conv3DBackpropInputV2"}))
    return false;
  const View& other = op.in(1 - input);
  return other.count() == source.step->epilogue_columns && other.value != op.in(input).value;
}

}  // namespace

bool Multiplies(const std::string& op) {
  return op.find("MatMul") != op.npos || op.rfind("Conv", 0) == 0 || op == "Einsum";
}

bool OnlyMoves(const std::string& op) {
  return IsOneOf(op, {"BatchToSpaceND", "ConcatV2", "DepthToSpace", "GatherV2", "MirrorPad", "Pack",
                      "Pad", "PadV2", "SpaceToBatchND", "SpaceToDepth", "StridedSliceGrad"});
}

bool HasTunedTypes(const std::string& op, OpFamily family, const std::vector<DType>& inputs,
                   DType result) {
  const auto all_inputs = [&](const auto& test) {
    return std::all_of(inputs.begin(), inputs.end(), test);
  };
  if (inputs.empty() || !SizeOf(result) || !all_inputs(SizeOf)) return false;
  if (op == "Cast") return HasCast(inputs[0], result);
  if (family == OpFamily::kElementwise)
    return all_inputs([](DType type) { return IsFloat(type) || type == DType::kBool; });
  if (OnlyMoves(op)) return IsFloat(result) || (op == "GatherV2" && IsByte(result));
  if (op == "MatrixBandPart" && result == DType::kBool) return true;
  if (op == "BatchMatMulV3") {
    const DType factor = result == DType::kInt32 ? DType::kInt8 : result;
    if (inputs != std::vector{factor, factor}) return false;
    if (result == DType::kInt32) return true;
  }
  // In 16 bits, TensorFlow makes other numbers out of the same random bits.
  if (op.find("Random") != op.npos) return result == DType::kFloat32;
  const DType type = IsFloat(result) || family != OpFamily::kKernel ? result : inputs[0];
  return type == DType::kFloat64 ? ServesFloat64(op) : IsFloat(type) && !IsFasterOnOneDnn(op, type);
}

bool IsNarrowed(const Values& values, const View& view) {
  return SourceOf(values, values.Of(view));
}

DType RoundingOf(const Value& value) {
  const std::string_view name = value.kind == Value::kMap ? value.function->name : "";
  return name == "ToBFloat16"  ? DType::kBFloat16
         : name == "ToFloat16" ? DType::kFloat16
                               : DType::kFloat32;
}

View Widen(Values& values, const View& view) {
  const Value& value = values.Of(view);
  const DType type = value.type;
  if (!IsShortFloat(type)) return view;
  if (!view.count()) return values.Zeros(DType::kFloat32, view.shape);
  View wide;
  if (const std::optional<double> number = values.Number(view)) {
    wide = values.Scalar(*number).Broadcast(view.shape);
  } else if (const View* source = SourceOf(values, value)) {
    const char* const rounding = type == DType::kBFloat16 ? "ToBFloat16" : "ToFloat16";
    wide =
        Through(values, view,
                values.Of(*source).rounded_to == type ? *source : values.Map(rounding, {*source}));
  } else if (value.kind == Value::kCall && value.index == Value::kCopyCall && !value.home) {
    wide = Through(values, view, Widen(values, value.operands[0]));
  } else {
    wide = values.Map("Move", {view});
  }
  values.Of(wide).rounded_to = type;
  return wide;
}

View Narrow(Values& values, const View& view, DType type) {
  if (!IsShortFloat(type)) return view;
  if (!view.count() || (values.IsZero(view) && !std::signbit(*values.Number(view))))
    return values.Zeros(type, view.shape);
  return values.Map("Move", {view}, type);
}

bool LowerWidened(Op& op, const Rule& rule) {
  const auto is_short = [&](const Operand& input) {
    return IsShortFloat(op.values.Of(input.view).type);
  };
  if (op.node.op == "Cast" || OnlyMoves(op.node.op) ||
      std::none_of(op.inputs.begin(), op.inputs.end(), is_short))
    return rule.lower(op);
  Values& values = op.values;
  Op wide{op.lowering, values, op.node};
  for (int i = 0; i < static_cast<int>(op.inputs.size()); ++i) {
    const View* const source = SourceOf(values, values.Of(op.in(i)));
    wide.inputs.push_back(source && MaySkipRounding(op, i, values.Of(*source))
                              ? Through(values, op.in(i), *source)
                              : Widen(values, op.in(i)));
  }
  if (!rule.lower(wide)) return false;
  for (size_t i = 0; i < wide.outputs.size(); ++i) {
    const View& result = wide.outputs[i].view;
    const DType type = op.node.output_types[i];
    if (IsShortFloat(type) && NeedsNoRounding(op.node.op)) values.Of(result).rounded_to = type;
    op.Return(Narrow(values, result, type));
  }
  return true;
}

}  // namespace tenon::plan
