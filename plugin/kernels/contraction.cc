#include "plugin/kernels/contraction.h"

#include <algorithm>
#include <utility>

#include "plugin/compute/gemv.h"
#include "plugin/kernels/typed_contraction.h"

namespace tenon::kernels {
namespace {

using Layout = ContractionLayout;

void Run(const Layout& layout, const Call& call) {
  const Product product = layout.Of(call);
  if (layout.batches.c.size() == 1 && SuitsDots(product))
    return MultiplyByDots(call.workers, product);
  layout.batches.c.size() == 1 ? Multiply(call.workers, product)
                               : MultiplyBatches(call.workers, product, layout.batches);
}

// The GEMM needs about this many rows to make up for reading B.
constexpr int64_t kLeastRows = 64;
// With this many, packing B takes under a tenth of the time.
constexpr int64_t kManyRows = 128;

}  // namespace

std::shared_ptr<const Sliceable> SlicesOf(const Contraction& contraction, DType type,
                                          std::function<Step(const Contraction&)> make) {
  const auto whole = std::make_shared<const Contraction>(contraction);
  const std::vector<Contraction::Dimension>& all = whole->dimensions;
  const auto outer = std::find_if(all.begin(), all.end(), [](const auto& dimension) {
    return dimension.role == Contraction::kRow && dimension.size > 1;
  });
  if (outer == all.end() || outer->c * outer->size != ElementCount(whole->shape)) return nullptr;
  int64_t span = 1, rows = 1, weights = 1;
  for (const Contraction::Dimension& dimension : all) {
    if (&dimension == &*outer || dimension.size == 1) continue;
    if (dimension.role == Contraction::kBatch || dimension.a < 0) return nullptr;
    span += (dimension.size - 1) * dimension.a;
    (dimension.role == Contraction::kRow ? rows : weights) *= dimension.size;
  }
  const int64_t size = SizeOf(type), word = sizeof(float);
  if (span > outer->a || outer->a * size % word) return nullptr;
  Sliceable slices{{0, 0}, weights * size / word, false, CeilDiv(kLeastRows, rows), outer->size};
  slices.input_floats[1 - whole->b_input] = outer->a * size / word;
  slices.streams_weights = true;
  slices.prepare = [whole, make, index = outer - all.begin()](int64_t count) {
    Contraction part = *whole;
    part.dimensions[index].size = count;
    part.shape = {count, part.dimensions[index].c};
    return make(part);
  };
  return std::make_shared<const Sliceable>(std::move(slices));
}

ContractionLayout::ContractionLayout(const Contraction& contraction)
    : b_input(contraction.b_input) {
  for (const auto& [role, size, a_stride, b_stride, c_stride] : contraction.dimensions) {
    if (role == Contraction::kBatch) batches.Nest(size, a_stride, b_stride, c_stride);
    if (role == Contraction::kColumn) b.columns.Nest(size, b_stride);
    if (role == Contraction::kRow) {
      a.rows.Nest(size, a_stride);
      c_rows.Nest(size, c_stride);
    }
    if (role == Contraction::kDepth) {
      a.columns.Nest(size, a_stride);
      b.rows.Nest(size, b_stride);
    }
  }
}

Product ContractionLayout::With(const float* a_data, const float* b_data, const float* packed,
                                void* c) const {
  return {WithData(a, a_data), WithData(b, b_data), static_cast<float*>(c), c_rows,
          ReadPacking(packed)};
}

Product ContractionLayout::Of(const Call& call) const {
  Product product = With(call.input(1 - b_input), call.input(b_input), call.packed, call.output);
  product.epilogue = call.epilogue;
  return product;
}

Packing PanelsOf(int input, const Matrix& b, bool is_scaled) {
  return {
      input, (is_scaled ? "scaled panels" : "panels") + b.rows.Key() + b.columns.Key(),
      is_scaled ? ScaledSize(b) : PackedSize(b),
      [b, pack = is_scaled ? PackScaled : PackCompactly](
          const Workers& workers, const float* data) { return pack(workers, WithData(b, data)); }};
}

Step Contract(const Contraction& contraction, DType type) {
  if (type == DType::kFloat64) return ContractDoubles(contraction);
  if (type == DType::kInt8) return ContractIntegers(contraction, DType::kInt32);
  const Layout layout(contraction);
  Step step{DType::kFloat32, contraction.shape};
  step.multiply_adds = contraction.MultiplyAdds();
  step.contraction = std::make_shared<const Contraction>(contraction);
  step.epilogue_columns = layout.b.columns.size();
  if (step.epilogue_columns == 1 && SuitsColumn(layout.a, layout.b, layout.c_rows)) {
    step.run = [layout](const Call& call) {
      MultiplyByColumn(call.workers, layout.Of(call), layout.batches);
      return true;
    };
    return step;
  }
  step.run = [layout](const Call& call) {
    Run(layout, call);
    return true;
  };
  if (const Matrix& b = layout.b; layout.batches.c.size() == 1) {
    const bool saves_little = layout.a.rows.size() >= kManyRows && !MaySplitDepth(layout.a, b);
    // Few rows need the usual panels. A model that meets both few and many, as in generation, must
    // not keep all its weights in both forms, so only those that the cache may refuse are scaled.
    step.packing = PanelsOf(layout.b_input, b, saves_little && PrefersScaled(layout.a, b));
    step.packing->saves_little = saves_little;
  }
  step.sliceable =
      SlicesOf(contraction, type, [](const Contraction& part) { return Contract(part); });
  step.takes_addend = true;
  step.reports_finished = true;
  return step;
}

Step MatMulStep(const Input& a, const Input& b, int depth_rank) {
  Contraction c;
  const int row_rank = a.rank() - depth_rank;
  c.shape.assign(a.shape.begin(), a.shape.begin() + row_rank);
  c.shape.push_back(b.shape.back());
  const Shape strides = DenseStrides(c.shape);
  for (int i = 0; i < row_rank; ++i)
    c.dimensions.push_back({Contraction::kRow, a.shape[i], a.strides[i], 0, strides[i]});
  for (int i = 0; i < depth_rank; ++i)
    c.dimensions.push_back(
        {Contraction::kDepth, b.shape[i], a.strides[row_rank + i], b.strides[i]});
  c.dimensions.push_back({Contraction::kColumn, b.shape.back(), 0, b.strides.back(), 1});
  return Contract(c, a.type);
}

bool AreSiblings(const Contraction& first, const Contraction& second) {
  const Layout one(first), other(second);
  return one.batches.c.size() == 1 && other.batches.c.size() == 1 &&
         one.a.rows.Key() == other.a.rows.Key() && one.a.columns.Key() == other.a.columns.Key();
}

Step ContractSiblings(std::vector<Sibling> siblings) {
  Step step{DType::kFloat32, siblings[0].contraction->shape};
  std::vector<Layout> layouts;
  for (const Sibling& sibling : siblings) layouts.emplace_back(*sibling.contraction);
  step.run = [siblings = std::move(siblings), layouts = std::move(layouts)](const Call& call) {
    const auto input = [&](int index) { return index < 0 ? nullptr : call.input(index); };
    Product products[kMostSiblings];
    for (size_t i = 0; i < siblings.size(); ++i) {
      const Sibling& sibling = siblings[i];
      products[i] =
          layouts[i].With(input(0), input(sibling.b), input(sibling.packed), call.results[i]);
      products[i].epilogue.bias = input(sibling.bias);
      products[i].epilogue.scale = input(sibling.scale);
    }
    MultiplyTogether(call.workers, products, siblings.size());
    return true;
  };
  return step;
}

}  // namespace tenon::kernels
