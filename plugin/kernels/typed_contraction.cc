#include "plugin/kernels/typed_contraction.h"

#include "plugin/compute/gemm_types.h"
#include "plugin/compute/isa.h"

namespace tenon::kernels {
namespace {

template <typename T>
MatrixOf<T> At(const Matrix& matrix, const void* data, int64_t offset) {
  return {static_cast<const T*>(data) + offset, matrix.rows, matrix.columns};
}

template <typename Multiply>
void ForEachProduct(const Workers& workers, const ContractionLayout& layout,
                    const Multiply& multiply) {
  const int64_t work = layout.a.rows.size() * layout.b.rows.size() * layout.b.columns.size();
  tenon::ForEachProduct(workers, layout.batches.c.size(), work, std::cref(multiply));
}

}  // namespace

Step ContractDoubles(const Contraction& contraction) {
  const ContractionLayout layout(contraction);
  Step step{DType::kFloat64, contraction.shape};
  step.multiply_adds = contraction.MultiplyAdds();
  step.run = [layout](const Call& call) {
    ForEachProduct(call.workers, layout, [&](const Workers& workers, int64_t i) {
      MultiplyDoubles(
          workers,
          At<double>(layout.a, call.inputs[1 - layout.b_input], layout.batches.a.Offset(i)),
          At<double>(layout.b, call.inputs[layout.b_input], layout.batches.b.Offset(i)),
          call.packed, static_cast<double*>(call.output) + layout.batches.c.Offset(i),
          layout.c_rows);
    });
    return true;
  };
  if (const Matrix& b = layout.b; layout.batches.c.size() == 1) {
    step.packing = {layout.b_input, "doubles" + b.rows.Key() + b.columns.Key(),
                    PackedDoublesSize(b.rows.size(), b.columns.size()),
                    [b](const Workers& workers, const float* data) {
                      return PackDoubles(workers, At<double>(b, data, 0));
                    }};
  }
  step.sliceable = SlicesOf(contraction, DType::kFloat64, ContractDoubles);
  return step;
}

Step ContractIntegers(const Contraction& contraction, DType result) {
  const ContractionLayout layout(contraction);
  const auto pack = [b = layout.b](const Workers& workers, const void* data, int64_t offset = 0) {
    return PackIntegers(workers, At<int8_t>(b, data, offset));
  };
  Step step{result, contraction.shape};
  step.multiply_adds = contraction.MultiplyAdds();
  step.run = [layout, result, pack](const Call& call) {
    ForEachProduct(call.workers, layout, [&](const Workers& workers, int64_t i) {
      const Scratch own =
          call.packed ? NoScratch()
                      : pack(workers, call.inputs[layout.b_input], layout.batches.b.Offset(i));
      if (!call.packed && !own) return;
      MultiplyIntegers(
          workers,
          At<int8_t>(layout.a, call.inputs[1 - layout.b_input], layout.batches.a.Offset(i)),
          own ? own.get() : call.packed, layout.b.columns.size(), result,
          call.floats() + layout.batches.c.Offset(i), layout.c_rows);
    });
    return true;
  };
  if (const Matrix& b = layout.b; layout.batches.c.size() == 1) {
    step.packing = {layout.b_input, "integers" + b.rows.Key() + b.columns.Key(),
                    PackedIntegersSize(b.rows.size(), b.columns.size()), pack};
  }
  step.sliceable = SlicesOf(contraction, DType::kInt8, [result](const Contraction& part) {
    return ContractIntegers(part, result);
  });
  return step;
}

Step ContractStored(const Contraction& contraction, const StoredWeights& weights) {
  const ContractionLayout layout(contraction);
  Step step{DType::kFloat32, contraction.shape};
  step.multiply_adds = contraction.MultiplyAdds();
  step.epilogue_columns = weights.matrix.columns;
  step.takes_addend = true;
  step.reports_finished = true;
  step.run = [layout, weights](const Call& call) {
    const auto input = [&](int index) { return index < 0 ? nullptr : call.inputs[index]; };
    StoredMatrix b = weights.matrix;
    b.codes.data = input(1);
    b.zero.data = input(weights.zero);
    b.scale.data = input(weights.scale);
    b.divisor.data = input(weights.divisor);
    b.groups.data = input(weights.groups);
    Product product = layout.With(call.input(0), nullptr, call.packed, call.output);
    product.epilogue = call.epilogue;
    MultiplyStored(call.workers, product, b);
    return true;
  };
  // Quantized weights stay as they lie, since panels would take several times their memory.
  const StoredMatrix& b = weights.matrix;
  if (!IsFloat(b.codes.type)) return step;
  const std::string name = std::string("stored ") + NameOf(b.codes.type) + NameOf(b.rounding) +
                           layout.b.rows.Key() + layout.b.columns.Key() +
                           Describe(b.codes.type, {b.codes.row_step, b.codes.column_step});
  step.packing = {1, name, PackedSize(layout.b) / 2,
                  [b](const Workers& workers, const float* data) {
                    StoredMatrix stored = b;
                    stored.codes.data = data;
                    const PanelWriter writer = stored.Writer();
                    return PackCompactly(workers, stored.AsOperand(writer));
                  }};
  return step;
}

Step WidenedWeights(DType type, int64_t count, DType rounding) {
  const auto make = [=](const Workers& workers, const float* data) {
    Scratch floats = workers.Allocate(RoundUp(count, kMaxLanes));
    StoredMatrix row{1, count, {type, 0, 1, data}};
    row.rounding = rounding;
    const PanelWriter writer = row.Writer();
    constexpr int64_t kPiece = 4 * kMaxLanes;
    workers.ParallelRanges(floats ? CeilDiv(count, kPiece) : 0, 2 * kPiece,
                           [&](int64_t begin, int64_t end) {
                             for (int64_t at = begin * kPiece; at < end * kPiece; at += kPiece)
                               writer(0, 1, at, std::min(kPiece, count - at), &floats[at]);
                           });
    return floats;
  };
  Step step{DType::kFloat32, {count}};
  step.packing = {0, "widened " + Describe(type, {count}) + NameOf(rounding), count, make};
  return step;
}

}  // namespace tenon::kernels
