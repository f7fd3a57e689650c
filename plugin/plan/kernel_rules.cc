// Ops that a tuned kernel computes.

#include <algorithm>

#include "plugin/compute/axis.h"
#include "plugin/ir/ops.h"
#include "plugin/plan/planned_loop.h"
#include "plugin/plan/rules.h"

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

[[maybe_unused]] const bool kRegistered = RegisterRules({
    {"BatchMatMulV2", {BatchMatMul, Rule::kArithmetic, true}},
    {"MatMul", {MatMul, Rule::kArithmetic, true}},
});

}  // namespace

bool LowerKernel(Op& op) {
  const kernels::Kernel& kernel = *kernels::FindKernel(op.node.op);
  kernels::Request request{
      op.node, {}, [&](int input) { return op.Sizes(input); }, op.lowering.function().is_single_op};
  Value call{Value::kCall};
  for (int i = 0; i < static_cast<int>(op.inputs.size()); ++i) {
    // An empty input is a vector of sizes, which only Prepare reads.
    const View view = !op.in(i).count() ? op.values.Zeros(op.type(i), op.in(i).shape)
                      : kernel.strides == kernels::Kernel::kAnyStrides
                          ? op.values.ForMatMul(op.in(i))
                          : op.values.Dense(op.in(i));
    request.inputs.push_back({op.type(i), view.shape, view.strides, IsSteady(op, i)});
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
