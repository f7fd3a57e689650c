// Ops that a tuned kernel computes.

#include <algorithm>
#include <utility>

#include "plugin/compute/axis.h"
#include "plugin/ir/ops.h"
#include "plugin/plan/dilations.h"
#include "plugin/plan/planned_loop.h"
#include "plugin/plan/rules.h"
#include "plugin/plan/simplify.h"

namespace tenon::plan {
namespace {

bool Lists(const ir::Node& node, const char* attribute, int input) {
  const Shape inputs = node.Get<Shape>(attribute);
  return std::count(inputs.begin(), inputs.end(), input);
}

// A loop that is planned whole packs its weights once, and has no need of the cache.
bool IsSteady(const Op& op, int input) {
  return Lists(op.node, ir::kSteadyAttribute, input) ||
         (!op.lowering.loop && Lists(op.node, ir::kLoopAttribute, input));
}

bool IsSparse(const Values& values, const View& view) {
  const std::optional<View> pooled = GradientBeforeRouting(values, view);
  return pooled && 4 * pooled->count() <= view.count();
}

bool Multiply(Op& op, bool transposes_a, bool transposes_b) {
  View a = op.values.ForMatMul(op.in(0)), b = op.values.ForMatMul(op.in(1));
  if (transposes_a) a = a.Transposed();
  if (transposes_b) b = b.Transposed();
  if (a.shape.back() != b.shape[0] || !IsReasonable({a.count() / b.shape[0], b.shape[1]}))
    return false;
  PlannedLoop* const loop = op.lowering.loop;
  const std::optional<View> hoisted =
      loop ? loop->HoistMatMul(a, b, IsSteady(op, 1)) : std::nullopt;
  return op.Return(hoisted ? *hoisted : op.values.MatMul(a, b, 1, IsSteady(op, 1)));
}

bool MatMul(Op& op) {
  return op.in(0).rank() == 2 && op.in(1).rank() == 2 &&
         Multiply(op, op.Int("transpose_a"), op.Int("transpose_b"));
}

bool BatchMatMul(Op& op) {
  const int rank = op.in(0).rank();
  const bool has_one_matrix =
      op.in(1).rank() == 2 && rank >= 2 && rank + 2 < Axis::kMaxLevels && !op.Int("adj_x");
  return has_one_matrix ? Multiply(op, false, op.Int("adj_y")) : LowerKernel(op);
}

// With no images, a convolution or its gradient is all zeros, in the shape that it has for one.
// oneDNN's kernel would give another shape. TensorFlow's own has no gradients in groups, and leaves
// a depthwise filter's unwritten.
bool Convolution(Op& op) {
  const auto is_empty = [](const Operand& input) { return !input.view.count(); };
  if (std::none_of(op.inputs.begin(), op.inputs.end(), is_empty))
    return (op.node.op.rfind("Conv2D", 0) == 0 && LowerDilatedSignals(op)) || LowerKernel(op);
  bool has_images = false;
  const auto for_one_image = [&](int input, Shape shape) {
    if (input == 1) return shape;  // The filter, or its sizes.
    if (shape.empty() || std::exchange(shape[0], 1)) has_images = true;
    return shape;
  };
  kernels::Request request{op.node, {}, [&](int input) {
                             const std::optional<Shape> sizes = op.Sizes(input);
                             return sizes ? std::optional(for_one_image(input, *sizes))
                                          : std::nullopt;
                           }};
  for (int i = 0; i < static_cast<int>(op.inputs.size()); ++i) {
    const Shape shape = IsIndexType(op.type(i)) ? op.in(i).shape : for_one_image(i, op.in(i).shape);
    request.inputs.push_back({op.computed_type(i), shape, DenseStrides(shape)});
  }
  std::optional<kernels::Step> step = kernels::FindKernel(op.node.op)->prepare(request);
  if (!step || has_images || op.lowering.function().is_single_op) return false;
  if (!IsIndexType(op.type(1))) step->shape[0] = 0;
  return IsReasonable(step->shape) && op.Return(op.values.Zeros(DType::kFloat32, step->shape));
}

constexpr Rule kConvolution{Convolution, Rule::kArithmetic, true, /*takes_empty_inputs=*/true};

[[maybe_unused]] const bool kRegistered = RegisterRules({
    {"Conv2D", kConvolution},
    {"Conv2DBackpropFilter", kConvolution},
    {"Conv2DBackpropInput", kConvolution},
    {"Conv3D", kConvolution},
    {"Conv3DBackpropFilterV2", kConvolution},
    {"Conv3DBackpropInputV2", kConvolution},
    {"DepthwiseConv2dNativeBackpropFilter", kConvolution},
    {"BatchMatMulV2", {BatchMatMul, Rule::kArithmetic, true}},
    {"BatchMatMulV3", {BatchMatMul, Rule::kArithmetic, true}},
    {"MatMul", {MatMul, Rule::kArithmetic, true}},
});

}  // namespace

bool LowerKernel(Op& op) {
  const kernels::Kernel& kernel = *kernels::FindKernel(op.node.op);
  kernels::Request request{op.node,
                           {},
                           [&](int input) { return op.Sizes(input); },
                           op.lowering.function().is_single_op,
                           op.lowering.backend.threads()};
  Value call{Value::kCall};
  for (int i = 0; i < static_cast<int>(op.inputs.size()); ++i) {
    // An empty input is a vector of sizes, which only Prepare reads.
    const View view = !op.in(i).count() ? op.values.Zeros(op.computed_type(i), op.in(i).shape)
                      : kernel.strides == kernels::Kernel::kAnyStrides
                          ? op.values.ForMatMul(op.in(i))
                          : op.values.Dense(op.in(i));
    request.inputs.push_back({op.computed_type(i), view.shape, view.strides, IsSteady(op, i),
                              IsSparse(op.values, view)});
    call.operands.push_back(view);
    if (kernel.strides == kernels::Kernel::kDense)
      call.fallback.push_back({i, op.type(i), view.shape});
  }
  std::optional<kernels::Step> step = kernel.prepare(request);
  if (!step || !IsReasonable(step->shape)) return false;
  call.is_steady = step->packing && IsSteady(op, step->packing->input);
  const size_t position = step->position;
  const View result = op.values.Call(*std::move(step), std::move(call));
  for (const int other : op.values.Of(result).keeps)
    op.Return(View::Dense(other, op.values[other].shape));
  op.outputs.insert(op.outputs.begin() + position, result);
  return true;
}

}  // namespace tenon::plan
