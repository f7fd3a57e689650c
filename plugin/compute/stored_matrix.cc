#include "plugin/compute/stored_matrix.h"

#include <utility>

#include "plugin/compute/gemm_tiles.h"
#include "plugin/compute/gemv_codes.h"
#include "plugin/compute/simd.h"
#include "plugin/compute/tile_functions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugin/compute/stored_matrix.cc"
#include "hwy/foreach_target.h"
#include "plugin/compute/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

constexpr int64_t kLinesAhead = 16;

// Writes up to the end of the last vector.
void LoadRow(const StoredMatrix::Array& array, int64_t row, int64_t column, int64_t count,
             int64_t step, float* to) {
  TileFunctions::Get().load[static_cast<int>(array.type)](array.At(row, column),
                                                          {1, count, 0, step}, to);
}

// Decodes `count` codes of a line.
HWY_INLINE void Decode(const StoredMatrix& m, int64_t line, int64_t place, int64_t count,
                       float* to) {
  const uint8_t* const from = static_cast<const uint8_t*>(m.codes.data) + m.ByteOf(line, place);
  if (!m.nibbles)
    return TileFunctions::Get().load[static_cast<int>(m.codes.type)](from, {1, count, 0, 1}, to);
  const int sign = m.codes.type == DType::kInt8 ? 8 : 0;
  const hn::RebindToSigned<D> di;
  const auto load = [&](int64_t at, int shift) HWY_ATTR {
    const auto bytes = hn::PromoteTo(di, hn::LoadU(hn::Rebind<uint8_t, D>(), from + at));
    const auto nibble = hn::And(hn::ShiftRightSame(bytes, shift), hn::Set(di, 15));
    return hn::ConvertTo(D(), hn::Sub(hn::Xor(nibble, hn::Set(di, sign)), hn::Set(di, sign)));
  };
  const auto one = [&](int64_t at, int shift) { return ((from[at] >> shift & 15) ^ sign) - sign; };
  int64_t i = 0;
  if (m.nibbles == StoredMatrix::kAlongLines) {
    for (; i + 2 * Lanes() <= count; i += 2 * Lanes())
      hn::StoreInterleaved2(load(i / 2, 0), load(i / 2, 4), D(), to + i);
    for (; i < count; ++i) to[i] = one(i / 2, i % 2 * 4);
  } else {
    for (; i + Lanes() <= count; i += Lanes()) Whole().Store(load(i, line % 2 * 4), to + i);
    for (; i < count; ++i) to[i] = one(i, line % 2 * 4);
  }
}

void WriteCodes(const StoredMatrix& m, int64_t row, int64_t rows, int64_t column, int64_t columns,
                float* panel) {
  const int64_t width = RoundUp(columns, Lanes());
  if (m.codes.column_step == 1) {
    const auto codes = reinterpret_cast<uintptr_t>(m.codes.data);
    for (int64_t i = 0; i < rows; ++i, panel += width) {
      const int64_t ahead = m.ByteOf(row + i + kLinesAhead, column);
      for (int64_t at = 0; at < columns * SizeOf(m.codes.type); at += 64)
        __builtin_prefetch(reinterpret_cast<void*>(codes + ahead + at));
      Decode(m, row + i, column, columns, panel);
      std::fill(panel + columns, panel + width, 0.f);
    }
    return;
  }
  constexpr int64_t kStep = kMaxDepth + kMaxLanes;
  alignas(64) float transposed[kWidestPanel * kStep];
  for (int64_t j = 0; j < columns; ++j) Decode(m, column + j, row, rows, transposed + j * kStep);
  GemmTiles::Get().pack({transposed, Axis(rows, 1), Axis(columns, kStep)}, 0, rows, 0, columns,
                        panel);
}

// It takes a copy, which no store to the panel can change.
void WritePanel(const StoredMatrix m, int64_t row, int64_t rows, int64_t column, int64_t columns,
                float* panel) {
  WriteCodes(m, row, rows, column, columns, panel);
  if (!m.zero.data && !m.scale.data && !m.divisor.data && m.rounding == DType::kFloat32) return;
  alignas(64) float zeros[kWidestPanel + kMaxLanes], scales[kWidestPanel + kMaxLanes],
      divisor[kMaxLanes];
  for (int64_t i = 0, loaded = -1; i < rows; ++i, panel += RoundUp(columns, Lanes())) {
    const int64_t group = m.groups.data ? IntegerAt(m.groups.type, m.groups.data, row + i) : 0;
    if (std::exchange(loaded, group) != group) {
      if (m.zero.data) LoadRow(m.zero, group, column, columns, m.zero.column_step, zeros);
      if (m.scale.data) LoadRow(m.scale, group, column, columns, m.scale.column_step, scales);
    }
    if (m.divisor.data) LoadRow(m.divisor, row + i, 0, 1, 0, divisor);
    ForEachVector(columns, [&](int64_t j, auto access) HWY_ATTR {
      V value = access.Load(panel + j);
      if (m.zero.data) value = hn::Sub(value, access.Load(zeros + j));
      if (m.scale.data) {
        const V scale = access.Load(scales + j);
        value = m.divides ? hn::Div(value, scale) : hn::Mul(value, scale);
      }
      if (m.divisor.data) value = hn::Div(value, Splat(divisor[0]));
      if (m.rounding != DType::kFloat32)
        value = m.rounding == DType::kBFloat16 ? RoundToBFloat16(value) : RoundToFloat16(value);
      access.Store(value, panel + j);
    });
  }
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

HWY_EXPORT(WritePanel);

PanelWriter StoredMatrix::Writer() const {
  return [this](int64_t row, int64_t rows, int64_t column, int64_t columns, float* panel) {
    HWY_DYNAMIC_DISPATCH(WritePanel)(*this, row, rows, column, columns, panel);
  };
}

void MultiplyStored(const Workers& workers, Product product, const StoredMatrix& b) {
  if (!product.packed_b.panels && MultiplyByCodes(workers, product, b)) return;
  const PanelWriter writer = b.Writer();
  product.b = b.AsOperand(writer);
  product.may_copy_b = IsFloat(b.codes.type);
  Multiply(workers, product);
}

}  // namespace tenon
#endif
