// The functions of gemm.h that pack all of B ahead of a product.

#include <atomic>

#include "plugin/compute/gemm.h"
#include "plugin/compute/gemm_panels.h"

namespace tenon {
namespace {

using gemm::kSmallOperand, gemm::Panels;

// Compact panels start with a cache line that holds their type.
constexpr int64_t kHeaderFloats = 16;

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
  const Panels panels(b);
  const int64_t size = PackedSize(b);
  for (const DType type : {DType::kBFloat16, DType::kFloat16, DType::kFloat32}) {
    // Small weights stay in the cache anyway, and one piece rules out most others.
    const bool is_narrow = type != DType::kFloat32;
    if (is_narrow && (size <= kSmallOperand || !PackNarrow(workers, b, type, 1, nullptr))) continue;
    Scratch packed = workers.Allocate(kHeaderFloats + (is_narrow ? size / 2 : size));
    if (!packed) break;
    packed[0] = static_cast<int>(type);
    if (!is_narrow) PackInto(workers, b, &packed[kHeaderFloats]);
    if (!is_narrow ||
        PackNarrow(workers, b, type, panels.slices * panels.count, &packed[kHeaderFloats])) {
      return packed;
    }
  }
  return NoScratch();
}

void UseCompactPanels(const float* packed, Product& product) {
  product.packed_b = packed + kHeaderFloats;
  product.packed_type = static_cast<DType>(static_cast<int>(packed[0]));
}

}  // namespace tenon
