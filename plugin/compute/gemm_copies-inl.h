// Copies B into the GEMM's panels, and converts them. Included once for each Highway target.

#if defined(TENON_PLUGIN_COMPUTE_GEMM_COPIES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_PLUGIN_COMPUTE_GEMM_COPIES_INL_H_
#undef TENON_PLUGIN_COMPUTE_GEMM_COPIES_INL_H_
#else
#define TENON_PLUGIN_COMPUTE_GEMM_COPIES_INL_H_
#endif

#include "plugin/compute/gemm_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {

namespace {

void Pack(const Matrix& b, int64_t row, int64_t rows, int64_t column, int64_t columns,
          float* panel) {
  const int64_t width = RoundUp(columns, Lanes()), step = b.rows.step();
  int64_t offsets[kWidestPanel];
  b.columns.Offsets(column, column + columns, offsets);
  b.rows.ForEachRun(row, row + rows, [&](int64_t offset, int64_t length) HWY_ATTR {
    const float* from = b.data + offset;
    if (b.columns.is_contiguous()) {
      for (int64_t i = 0; i < length; ++i) {
        ForEachVector(columns, [&](int64_t j, auto access) HWY_ATTR {
          // Rows lie too far apart for the hardware to fetch ahead.
          __builtin_prefetch(from + (i + 8) * step + column + j);
          Whole().Store(access.Load(from + i * step + column + j), panel + i * width + j);
        });
      }
    } else {
      constexpr int kAtOnce = HWY_ARCH_X86 ? hn::MaxLanes(D()) : 4;
      const int64_t block_rows = step == 1 ? length / 4 * 4 : 0, block_columns = columns / 4 * 4;
      int64_t done = 0;
      for (; done + kAtOnce <= block_columns; done += kAtOnce) {
        for (int64_t i = 0; i < block_rows; i += 4)
          Transpose4<kAtOnce>(from + i, offsets + done, panel + i * width + done, width);
      }
      for (int64_t j = done; j < block_columns; j += 4) {
        for (int64_t i = 0; i < block_rows; i += 4) {
          Transpose4(from + i, offsets + j, panel + i * width + j, width);
        }
      }
      for (int64_t i = block_columns == width ? block_rows : 0; i < length; ++i) {
        for (int64_t j = i < block_rows ? block_columns : 0; j < width; ++j) {
          panel[i * width + j] = j < columns ? from[i * step + offsets[j]] : 0;
        }
      }
    }
    panel += length * width;
  });
}

void PackGroup(const float* from, int64_t rows, int64_t step, int64_t count, float* to,
               int64_t pitch) {
  const int64_t width = kPanelVectors * Lanes();
  for (int64_t i = 0; i < rows; ++i, from += step, to += width) {
#pragma clang loop unroll(disable)
    for (int64_t panel = 0; panel < count; ++panel) {
      Prefetch(from, 6 * step + panel * width);
      for (int v = 0; v < kPanelVectors; ++v)
        Whole().Store(LoadB<float>(from + panel * width, v), to + panel * pitch + v * Lanes());
    }
  }
}

template <typename T>
bool NarrowTo(const float* from, int64_t count, float* to) {
  const hn::RebindToSigned<D> bits;
  auto lost = hn::Zero(bits);
  for (int64_t v = 0; v < count / Lanes(); ++v) {
    const V value = LoadB<float>(from, v);
    const hn::Rebind<T, D> narrow;
    hn::StoreU(hn::DemoteTo(narrow, value), narrow, reinterpret_cast<T*>(to) + v * Lanes());
    lost = hn::Or(lost, hn::BitCast(bits, hn::Xor(value, LoadB<T>(to, v))));
  }
  return hn::AllTrue(bits, hn::Eq(lost, hn::Zero(bits)));
}

bool Narrow(const float* from, int64_t count, DType type, float* to) {
  return type == DType::kBFloat16 ? NarrowTo<hwy::bfloat16_t>(from, count, to)
                                  : NarrowTo<hwy::float16_t>(from, count, to);
}

void Widen(const float* from, int64_t count, DType type, float* to) {
  for (int64_t v = 0; v < count / Lanes(); ++v) {
    Whole().Store(
        type == DType::kBFloat16 ? LoadB<hwy::bfloat16_t>(from, v) : LoadB<hwy::float16_t>(from, v),
        to + v * Lanes());
  }
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TENON_PLUGIN_COMPUTE_GEMM_COPIES_INL_H_
