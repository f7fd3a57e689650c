// The functions of gemm.h that pack all of B ahead of a product.

#include <atomic>

#include "plugin/compute/gemm.h"
#include "plugin/compute/gemm_inner.h"
#include "plugin/compute/gemm_inner_columns.h"
#include "plugin/compute/gemm_panels.h"

namespace tenon {
namespace {

using gemm::kSmallOperand, gemm::Panels;

// Compact panels start with a cache line that holds their type.
constexpr int64_t kHeaderFloats = 16;
constexpr float kScaled = -1;  // In place of a type.

// Returns false, perhaps after some of the work, if a bit would be lost.
bool PackNarrow(const Workers& workers, const Matrix& b, DType type, int64_t pieces,
                float* packed) {
  const Panels panels(b);
  std::atomic<bool> fits{true};
  workers.ParallelRanges(pieces, 2 * panels.depth * panels.width, [&](int64_t begin, int64_t end) {
    alignas(64) float wide[kMaxDepth * kWidestPanel];
    for (int64_t i = begin; i < end && fits; ++i) {
      const int64_t panel = i % panels.count, slice = i / panels.count;
      panels.Pack(b, panel, slice, wide);
      float* const to = packed ? packed + panels.PackedOffset(panel, slice) / 2 : wide;
      if (!panels.tiles.narrow(wide, panels.Rows(slice) * panels.PaddedColumns(panel), type, to))
        fits = false;
    }
  });
  return fits;
}

Scratch PackWithHeader(const Workers& workers, const Matrix& b, bool may_scale) {
  const auto allocate = [&](float kind, int64_t floats) {
    Scratch packed = workers.Allocate(kHeaderFloats + floats);
    if (packed) packed[0] = kind;
    return packed;
  };
  const Panels panels(b);
  const int64_t size = PackedSize(b);
  for (const DType type : {DType::kBFloat16, DType::kFloat16}) {
    // Small weights stay in the cache anyway, and one piece rules out most others.
    if (size <= kSmallOperand || !PackNarrow(workers, b, type, 1, nullptr)) continue;
    Scratch packed = allocate(static_cast<int>(type), size / 2);
    if (!packed ||
        PackNarrow(workers, b, type, panels.slices * panels.count, &packed[kHeaderFloats])) {
      return packed;
    }
  }
  const Product product{{}, b};
  if (const gemm::InnerPanels inner(product); may_scale && inner.ValuesSuit()) {
    Scratch packed = allocate(kScaled, inner.scaled_floats());
    if (packed) inner.ScaleAll(workers, &packed[kHeaderFloats]);
    return packed;
  }
  Scratch packed = allocate(static_cast<int>(DType::kFloat32), size);
  if (packed) PackInto(workers, b, &packed[kHeaderFloats]);
  return packed;
}

}  // namespace

int64_t PackedSize(const Matrix& b) {
  return b.rows.size() * RoundUp(b.columns.size(), GemmTiles::Get().lanes);
}

int64_t PanelWidth(const Matrix& b) { return Panels(b).width; }

Scratch Pack(const Workers& workers, const Matrix& b) {
  Scratch packed = workers.Allocate(PackedSize(b));
  if (packed) PackInto(workers, b, packed.get());
  return packed;
}

void PackInto(const Workers& workers, const Matrix& b, float* packed) {
  const Panels panels(b);
  const int64_t cost = 2 * panels.depth * panels.width;
  workers.ParallelRanges(panels.slices * panels.count, cost, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t panel = i % panels.count, slice = i / panels.count;
      panels.Pack(b, panel, slice, &packed[panels.PackedOffset(panel, slice)]);
    }
  });
}

Scratch PackCompactly(const Workers& workers, const Matrix& b) {
  return PackWithHeader(workers, b, /*may_scale=*/false);
}

bool PrefersScaled(const Matrix& a, const Matrix& b) { return gemm::InnerProductSuits(a, b); }

Scratch PackScaled(const Workers& workers, const Matrix& b) {
  return PackWithHeader(workers, b, /*may_scale=*/true);
}

int64_t ScaledSize(const Matrix& b) {
  const Product product{{}, b};
  return gemm::InnerPanels(product).scaled_floats();
}

void ScaleInto(const Workers& workers, const Matrix& b, float* scaled) {
  const Product product{{}, b};
  gemm::InnerPanels(product).ScaleAll(workers, scaled);
}

PackedMatrix ReadPacking(const float* packed) {
  PackedMatrix matrix;
  if (!packed) return matrix;
  if (packed[0] == kScaled) {
    matrix.scaled = packed + kHeaderFloats;
  } else {
    matrix.panels = packed + kHeaderFloats;
    matrix.type = static_cast<DType>(static_cast<int>(packed[0]));
  }
  return matrix;
}

}  // namespace tenon
