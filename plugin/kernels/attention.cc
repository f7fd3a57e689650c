// softmax(scale * scores(a, b)) times the values, a block of queries at a time, so that the
// scores never leave the cache. The graph optimizer gives both products as equations.

#include "plugin/compute/softmax.h"
#include "plugin/kernels/equation.h"
#include "plugin/kernels/kernel.h"
#include "plugin/kernels/private_ops.h"

namespace tenon {
namespace {

constexpr int64_t kScoresInCache = 32 << 10;

// Whether the second product reads the first's result as it was written: one dense matrix for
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

struct Attention : Kernel {
  explicit Attention(const Attributes& attributes)
      : scores_equation(attributes.String(kScoresAttribute)),
        values_equation(attributes.String(kValuesAttribute)) {}

  Outcome Compute(Context& context) const override {
    const bool is_scaled = context.input_count() == 4;
    const auto first = ReadEquation(scores_equation, context.input(0), context.input(1));
    if (!first || (is_scaled && context.InputRank(2) != 0)) return Outcome::kDeclined;
    const auto second = ReadEquation(values_equation, {nullptr, first->shape},
                                     context.input(context.input_count() - 1));
    if (!second || !Chains(*first, *second)) return Outcome::kDeclined;
    float* output = context.Output(0, second->shape);
    if (!output) return Outcome::kDone;

    const float scale = is_scaled ? *context.input(2).data : 1;
    const int64_t queries = first->a.rows.size(), keys = first->shape.back(),
                  batches = first->batches.c.size();
    const int64_t wanted = std::max(CeilDiv(queries * keys, kScoresInCache),
                                    CeilDiv(context.runtime().most_tasks() / 4, batches));
    const int64_t blocks = std::min(wanted, CeilDiv(queries, 48)),
                  height = CeilDiv(queries, blocks);
    const Runtime serial = context.runtime().Serial();
    context.runtime().ParallelRanges(
        batches * blocks, 8 * height * keys, [&](int64_t begin, int64_t end) {
          const Scratch scores = serial.Allocate(height * keys);
          for (int64_t task = begin; task < end && scores; ++task) {
            const int64_t batch = task / blocks, row = queries * (task % blocks) / blocks;
            const int64_t rows = queries * (task % blocks + 1) / blocks - row;
            Matrix a = first->a, b = first->b, values = second->b;
            a.data += first->batches.a.Offset(batch) + a.rows.Offset(row);
            a.rows = Axis(rows, a.rows.step());
            b.data += first->batches.b.Offset(batch),
                values.data += second->batches.b.Offset(batch);
            Multiply(serial, {a, b, scores.get(), Axis(rows, keys)});
            Softmax(serial, scores.get(), rows, keys, scores.get(), scale);
            Multiply(serial, {Matrix::RowMajor(scores.get(), rows, keys), values,
                              output + second->batches.c.Offset(batch) + second->c_rows.Offset(row),
                              Axis(rows, second->c_rows.step())});
          }
        });
    return Outcome::kDone;
  }

  const std::string scores_equation, values_equation;
};

TENON_KERNEL(Attention, kAttentionOp);

}  // namespace
}  // namespace tenon
