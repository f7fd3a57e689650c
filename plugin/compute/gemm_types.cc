#include "plugin/compute/gemm_types.h"

#include <algorithm>
#include <cstring>

#include "plugin/compute/gemm_words.h"
#include "plugin/compute/isa.h"

namespace tenon {
namespace {

constexpr int64_t kWidestPanel = kMaxPanelVectors * kMaxLanes;

void WriteDoubles(const MatrixOf<double>& b, int64_t row, int64_t rows, int64_t column,
                  int64_t columns, int64_t width, float* panel) {
  int64_t down[kMaxDepth], across[kWidestPanel];
  b.rows.Offsets(row, row + rows, down);
  b.columns.Offsets(column, column + columns, across);
  for (int64_t i = 0; i < rows; ++i, panel += 2 * width) {
    for (int64_t j = 0; j < columns; ++j)
      std::memcpy(panel + 2 * j, b.data + down[i] + across[j], sizeof(double));
    std::fill(panel + 2 * columns, panel + 2 * width, 0.f);
  }
}

// A matrix of words, for its sizes.
Matrix WordsOf(int64_t rows, int64_t columns, int per_word) {
  return Matrix::RowMajor(nullptr, CeilDiv(rows, per_word), columns);
}

// Packed integers start with what each column's sum owes to the offset on A.
int64_t CorrectionFloats(int64_t columns) { return RoundUp(columns, kMaxLanes); }

template <int kPerWord>
void PackPanel(const MatrixOf<int8_t>& b, int64_t column, int64_t columns, int64_t width,
               uint32_t* __restrict sums, int8_t* __restrict panel) {
  int64_t across[kWidestPanel];
  b.columns.Offsets(column, column + columns, across);
  for (int64_t row = 0; row < b.rows.size(); row += kPerWord, panel += kPerWord * width) {
    int8_t group[kPerWord][kWidestPanel] = {};
    for (int64_t i = 0; i < std::min<int64_t>(kPerWord, b.rows.size() - row); ++i) {
      const int8_t* const from = b.data + b.rows.Offset(row + i);
      if (b.columns.is_contiguous()) {
        std::memcpy(group[i], from + column, columns);
      } else {
        for (int64_t j = 0; j < columns; ++j) group[i][j] = from[across[j]];
      }
    }
    for (int64_t j = 0; j < width; ++j) {
      for (int i = 0; i < kPerWord; ++i) {
        panel[kPerWord * j + i] = group[i][j];
        sums[j] += group[i][j];
      }
    }
  }
}

// Writes a row of A with `offset` added, and zeros up to `width` elements.
template <typename T>
void CopyRow(const MatrixOf<int8_t>& a, int64_t row, int offset, int64_t width, T* __restrict to) {
  const int64_t depth = a.columns.size(), step = a.columns.step();
  std::fill(to + depth, to + width, 0);
  a.columns.ForEachRun(0, depth, [&](int64_t start, int64_t length) {
    const int8_t* const from = a.data + a.rows.Offset(row) + start;
    T* const run = to;
    if (step == 1) {
      for (int64_t i = 0; i < length; ++i) run[i] = static_cast<T>(from[i] + offset);
    } else {
      for (int64_t i = 0; i < length; ++i) run[i] = static_cast<T>(from[i * step] + offset);
    }
    to += length;
  });
}

void ToFloats(const float* data, int64_t count) {
  float* const words = const_cast<float*>(data);
  for (int64_t i = 0; i < count; ++i) {
    int32_t sum;
    std::memcpy(&sum, words + i, sizeof sum);
    words[i] = static_cast<float>(sum);
  }
}

}  // namespace

void MultiplyDoubles(const Workers& workers, const MatrixOf<double>& a, const MatrixOf<double>& b,
                     double* c, const Axis& c_rows) {
  const int64_t n = b.columns.size();
  // One row times a transposed B is that matrix times a column, which needs no copy of it.
  if (a.rows.size() == 1 && !b.columns.is_contiguous() && n > 1) {
    return MultiplyDoubles(workers, {b.data, b.columns, b.rows}, {a.data, a.columns, Axis()}, c,
                           Axis(n, 1));
  }
  const auto words = [](const double* data) { return reinterpret_cast<const float*>(data); };
  Product product{{words(a.data), a.rows.Scaled(2), a.columns.Scaled(2)},
                  {words(b.data), b.rows.Scaled(2), Axis(2 * n, 1)},
                  reinterpret_cast<float*>(c),
                  c_rows.Scaled(2)};
  product.sum_type = DType::kFloat64;
  const PanelWriter writer = [&](int64_t row, int64_t rows, int64_t column, int64_t columns,
                                 float* panel) {
    WriteDoubles(b, row, rows, column / 2, columns / 2,
                 RoundUp(columns, GemmTiles::Get().lanes) / 2, panel);
  };
  if (!b.columns.is_contiguous()) product.b.writer = &writer;
  Multiply(workers, product);
}

int64_t PackedIntegersSize(int64_t rows, int64_t columns) {
  const int per_word = WordTiles::Get().integers_per_word;
  return CorrectionFloats(columns) + PackedSize(WordsOf(rows, columns, per_word)) * per_word / 4;
}

Scratch PackIntegers(const Workers& workers, const MatrixOf<int8_t>& b) {
  const WordTiles tiles = WordTiles::Get();
  const int per_word = tiles.integers_per_word;
  const int64_t n = b.columns.size(), depth = RoundUp(b.rows.size(), per_word);
  const int64_t width = PanelWidth(WordsOf(depth, n, per_word)), lanes = GemmTiles::Get().lanes;
  Scratch packed = workers.Allocate(PackedIntegersSize(depth, n));
  if (!packed) return packed;
  int8_t* const panels = reinterpret_cast<int8_t*>(&packed[CorrectionFloats(n)]);
  workers.ParallelRanges(CeilDiv(n, width), depth * width, [&](int64_t begin, int64_t end) {
    for (int64_t column = begin * width; column < std::min(n, end * width); column += width) {
      const int64_t columns = std::min(width, n - column);
      uint32_t sums[kWidestPanel] = {};
      (per_word == 4 ? PackPanel<4> : PackPanel<2>)(b, column, columns, RoundUp(columns, lanes),
                                                    sums, panels + column * depth);
      for (uint32_t& sum : sums) sum *= -tiles.a_offset;
      std::memcpy(&packed[column], sums, columns * sizeof *sums);
    }
  });
  return packed;
}

void MultiplyIntegers(const Workers& workers, const MatrixOf<int8_t>& a, const float* packed_b,
                      int64_t columns, DType c_type, void* c, const Axis& c_rows) {
  const WordTiles tiles = WordTiles::Get();
  const int per_word = tiles.integers_per_word;
  const Matrix b = WordsOf(a.columns.size(), columns, per_word);
  const int64_t m = a.rows.size(), depth = b.rows.size(), width = RoundUp(depth, 16) | 16;
  const Scratch words = workers.Allocate(m * width);
  if (!words) return;
  workers.ParallelRanges(m, 2 * depth, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      float* const to = &words[row * width];
      per_word == 4 ? CopyRow(a, row, tiles.a_offset, 4 * depth, reinterpret_cast<uint8_t*>(to))
                    : CopyRow(a, row, 0, 2 * depth, reinterpret_cast<int16_t*>(to));
    }
  });
  Product product{{words.get(), Axis(m, width), Axis(depth, 1)}, b, static_cast<float*>(c), c_rows};
  product.packed_b = packed_b + CorrectionFloats(columns);
  product.packed_type = per_word == 4 ? DType::kFloat32 : DType::kInt16;
  product.sum_type = DType::kInt32;
  if (tiles.a_offset) product.epilogue.bias = packed_b;
  const FinishedRun to_floats = ToFloats;
  if (c_type == DType::kFloat32) product.epilogue.on_finished = &to_floats;
  Multiply(workers, product);
}

}  // namespace tenon
