#include "plugin/compute/rearrange.h"

#include "plugin/compute/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugin/compute/rearrange.cc"
#include "hwy/foreach_target.h"
#include "plugin/compute/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

constexpr int64_t kBlock = 64;   // A square of this side stays in the first-level cache.
constexpr int64_t kAhead = 512;  // The floats that are copied while memory answers.

// The three planes of an image become its pixels.
void Interleave3(const Matrix& from, float* to, int64_t begin, int64_t end) {
  const int64_t second = from.columns.Offset(1), third = from.columns.Offset(2);
  to += 3 * begin;
  from.rows.ForEachRun(begin, end, [&](int64_t offset, int64_t length) HWY_ATTR {
    const float* first = from.data + offset;
    for (; length >= Lanes(); length -= Lanes(), first += Lanes(), to += 3 * Lanes()) {
      hn::StoreInterleaved3(Whole().Load(first), Whole().Load(first + second),
                            Whole().Load(first + third), D(), to);
    }
    for (; length > 0; --length, ++first) {
      for (const int64_t plane : {int64_t{0}, second, third}) *to++ = first[plane];
    }
  });
}

// The source's rows that one transpose takes.
constexpr int kAtOnce = HWY_ARCH_X86 ? hn::MaxLanes(D()) : 4;

// Transposes a block's whole fours of rows in the source's order, and returns how many columns it
// has done. That scatters the stores and not the loads, which is faster unless the result's rows
// share few sets of the cache.
int64_t TransposeInOrder(const float* from, const int64_t* offsets, int64_t rows, int64_t width,
                         float* to, int64_t step) {
  if (step % 256 == 0) return 0;
  int64_t j = 0;
  for (; j + kAtOnce <= width; j += kAtOnce) {
    for (int64_t i = 0; i + 4 <= rows; i += 4)
      Transpose4<kAtOnce>(from + i, offsets + j, to + i * step + j, step);
  }
  return j;
}

void CopyRows(const Matrix& from, float* to, const Axis& to_rows, int64_t begin, int64_t end) {
  const int64_t columns = from.columns.size();
  if (columns == 3 && from.rows.step() == 1 && to_rows.is_one_run() && to_rows.step() == 3)
    return Interleave3(from, to, begin, end);
  int64_t sources[kBlock], targets[kBlock], offsets[kBlock];
  for (int64_t row = begin; row < end; row += kBlock) {
    const int64_t rows = std::min(kBlock, end - row);
    from.rows.Offsets(row, row + rows, sources);
    to_rows.Offsets(row, row + rows, targets);
    if (from.columns.is_contiguous() || columns == 1) {
      for (int64_t i = 0; i < rows; ++i) {
        const float* a = from.data + sources[i];
        float* b = to + targets[i];
        const auto copy = [&](int64_t j, auto access) HWY_ATTR {
          Prefetch(a, j + kAhead), Prefetch(b, j + kAhead);
          access.Store(access.Load(a + j), b + j);
        };
        columns < Lanes() ? ForEachVector(columns, copy) : ForEachWholeVector(columns, copy);
      }
      continue;
    }
    for (int64_t column = 0; column < columns; column += kBlock) {
      const int64_t width = std::min(kBlock, columns - column);
      from.columns.Offsets(column, column + width, offsets);
      const int64_t done = from.rows.is_contiguous() && to_rows.is_one_run()
                               ? TransposeInOrder(from.data + sources[0], offsets, rows, width,
                                                  to + targets[0] + column, to_rows.step())
                               : 0;
      for (int64_t i = 0, height; i < rows; i += height) {
        const auto is_even = [&](const int64_t* at, int64_t step) {
          return at[i + 1] == at[i] + step && at[i + 2] == at[i] + 2 * step &&
                 at[i + 3] == at[i] + 3 * step;
        };
        height = i + 4 <= rows && is_even(sources, 1) && is_even(targets, to_rows.step()) ? 4 : 1;
        int64_t j = 0;
        if (height == 4) {
          const float* const source = from.data + sources[i];
          float* const target = to + targets[i] + column;
          for (j = done; j + kAtOnce <= width; j += kAtOnce)
            Transpose4<kAtOnce>(source, offsets + j, target + j, to_rows.step());
          for (; j + 4 <= width; j += 4)
            Transpose4(source, offsets + j, target + j, to_rows.step());
        }
        for (int64_t r = i; r < i + height; ++r) {
          for (int64_t k = j; k < width; ++k)
            to[targets[r] + column + k] = from.data[sources[r] + offsets[k]];
        }
      }
    }
  }
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

HWY_EXPORT(CopyRows);

void CopyMatrix(const Workers& workers, const Matrix& from, float* to, const Axis& to_rows) {
  workers.ParallelRanges(from.rows.size(), 2 * from.columns.size(),
                         [&](int64_t begin, int64_t end) {
                           HWY_DYNAMIC_DISPATCH(CopyRows)(from, to, to_rows, begin, end);
                         });
}

}  // namespace tenon
#endif
