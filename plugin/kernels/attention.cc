// softmax(scale * scores(a, b)) times the values, a block of queries at a time, so that the
// scores never leave the cache. passes/fuse_attention.cc gives both matmuls as equations.

#include "plugin/compute/softmax.h"
#include "plugin/ir/ops.h"
#include "plugin/kernels/equation.h"
#include "plugin/kernels/kernel.h"

namespace tenon::kernels {
namespace {

constexpr int64_t kScoresInCache = 32 << 10;

// Whether the second matmul reads the first's result as it was written: one dense matrix for
// each batch, summed along its rows.
bool Chains(const Contraction& first, const Contraction& second) {
  const int64_t keys = first.shape.back();
  const Axis dense_rows(first.a.rows.size(), keys);
  return first.b.columns.size() == keys && first.c_rows.Key() == dense_rows.Key() &&
         second.b_input == 1 && second.a.rows.Key() == dense_rows.Key() &&
         second.a.columns.Key() == Axis(keys, 1).Key() &&
         first.batches.c.Key() == second.batches.a.Key() && first.a.rows.is_one_run() &&
         second.c_rows.is_one_run();
}

void Attend(const Contraction& first, const Contraction& second, bool is_scaled, const Call& call) {
  const float scale = is_scaled ? *call.input(2) : 1;
  const int64_t queries = first.a.rows.size(), keys = first.shape.back();
  const int64_t batches = first.batches.c.size();
  const int64_t wanted = std::max(CeilDiv(queries * keys, kScoresInCache),
                                  CeilDiv(call.workers.most_tasks() / 4, batches));
  const int64_t blocks = std::min(wanted, CeilDiv(queries, 48)), height = CeilDiv(queries, blocks);
  const Workers serial = call.workers.Serial();
  call.workers.ParallelRanges(batches * blocks, 8 * height * keys, [&](int64_t begin, int64_t end) {
    const Scratch scores = serial.Allocate(height * keys);
    for (int64_t task = begin; task < end && scores; ++task) {
      const int64_t batch = task / blocks, row = queries * (task % blocks) / blocks;
      const int64_t rows = queries * (task % blocks + 1) / blocks - row;
      const Matrix a{
          call.input(1 - first.b_input) + first.batches.a.Offset(batch) + first.a.rows.Offset(row),
          Axis(rows, first.a.rows.step()), first.a.columns};
      const Matrix b = WithData(first.b, call.input(first.b_input) + first.batches.b.Offset(batch));
      const Matrix values =
          WithData(second.b, call.input(2 + is_scaled) + second.batches.b.Offset(batch));
      Multiply(serial, {a, b, scores.get(), Axis(rows, keys)});
      Softmax(serial, scores.get(), rows, keys, scores.get(), scale);
      Multiply(serial, {Matrix::RowMajor(scores.get(), rows, keys), values,
                        call.floats() + second.batches.c.Offset(batch) + second.c_rows.Offset(row),
                        Axis(rows, second.c_rows.step())});
    }
  });
}

std::optional<Step> Attention(const Request& request) {
  const std::vector<Input>& inputs = request.inputs;
  const bool is_scaled = inputs.size() == 4;
  const auto first = ReadEquation(request.node.Get<std::string>("scores"), inputs[0], inputs[1]);
  if (!first || (is_scaled && inputs[2].rank() != 0)) return std::nullopt;
  const auto second =
      ReadEquation(request.node.Get<std::string>("values"),
                   {DType::kFloat32, first->shape, DenseStrides(first->shape)}, inputs.back());
  if (!second || !Chains(*first, *second)) return std::nullopt;
  return StepOf(second->shape, [first = *first, second = *second, is_scaled](const Call& call) {
    Attend(first, second, is_scaled, call);
    return true;
  });
}

TENON_KERNEL(ir::kAttentionOp, Attention, Kernel::kAnyStrides);

}  // namespace
}  // namespace tenon::kernels
