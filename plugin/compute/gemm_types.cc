#include "plugin/compute/gemm_types.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "plugin/compute/gemm_words.h"
#include "plugin/compute/gemv.h"
#include "plugin/compute/isa.h"

namespace tenon {
namespace {

constexpr int64_t kLeastDot = 32;  // Terms, for each row or column of the shorter side.

const float* AsWords(const double* data) { return reinterpret_cast<const float*>(data); }

// The GEMM itself copies only words that are contiguous.
PanelWriter WriterOf(const MatrixOf<double>& b) {
  return [&b](int64_t row, int64_t rows, int64_t word, int64_t words, float* panel) {
    const int64_t width = RoundUp(words, GemmTiles::Get().lanes);
    int64_t down[kMaxDepth], across[kWidestPanel];
    b.rows.Offsets(row, row + rows, down);
    b.columns.Offsets(word / 2, (word + words) / 2, across);
    for (int64_t i = 0; i < rows; ++i)
      std::fill(panel + i * width + words, panel + (i + 1) * width, 0.f);
    // As a rule B lies transposed, and four of its columns are as many streams from memory.
    for (int64_t first = 0; first < words / 2; first += 4) {
      for (int64_t i = 0; i < rows; ++i) {
        for (int64_t j = first; j < std::min(first + 4, words / 2); ++j)
          std::memcpy(panel + i * width + 2 * j, b.data + down[i] + across[j], sizeof(double));
      }
    }
  };
}

Matrix WordsOf(const MatrixOf<double>& b, const PanelWriter& writer) {
  return {AsWords(b.data), b.rows.Scaled(2), Axis(2 * b.columns.size(), 1),
          b.columns.is_contiguous() ? nullptr : &writer};
}

// A matrix of words, for its sizes.
Matrix WordsOf(int64_t rows, int64_t columns, int per_word) {
  return Matrix::RowMajor(nullptr, CeilDiv(rows, per_word), columns);
}

// Packed integers start with what each column's sum owes to the offset on A.
int64_t CorrectionFloats(int64_t columns) { return RoundUp(columns, kMaxLanes); }

// Packs the columns [begin, end), which are whole panels of `width`, and sums each of them.
template <int kPerWord>
class IntegerPacker {
 public:
  IntegerPacker(const MatrixOf<int8_t>& b, int64_t width, uint32_t* sums, int8_t* panels)
      : b_(b),
        width_(width),
        depth_(RoundUp(b.rows.size(), kPerWord)),
        sums_(sums),
        panels_(panels) {}

  // Goes through B in the order in which it lies.
  void Pack(int64_t begin, int64_t end) const {
    std::fill(sums_ + begin, sums_ + end, 0);
    if (b_.columns.is_contiguous()) {
      for (int64_t row = 0; row < depth_; row += kPerWord) {
        for (int64_t column = begin; column < end; column += width_)
          PackRows(row, column, std::min(width_, end - column));
      }
    } else {
      for (int64_t column = begin; column < end; column += width_)
        PackColumns(column, std::min(width_, end - column));
    }
  }

 private:
  void PackRows(int64_t row, int64_t column, int64_t columns) const {
    static constexpr int8_t kZeros[kWidestPanel] = {};
    const int64_t padded = RoundUp(columns, lanes_);
    const int8_t* rows[kPerWord];
    for (int i = 0; i < kPerWord; ++i)
      rows[i] = row + i < b_.rows.size() ? b_.data + b_.rows.Offset(row + i) + column : kZeros;
    int8_t* __restrict const to = panels_ + column * depth_ + row * padded;
    uint32_t* __restrict const sums = sums_ + column;
    for (int64_t j = 0; j < columns; ++j) {
      int16_t sum = 0;
      for (int i = 0; i < kPerWord; ++i) sum += to[kPerWord * j + i] = rows[i][j];
      sums[j] += sum;
    }
    std::fill(to + kPerWord * columns, to + kPerWord * padded, 0);
  }

  void PackColumns(int64_t column, int64_t columns) const {
    constexpr int64_t kPiece = 256;  // Rows of a panel that stay in the first-level cache.
    const int64_t padded = RoundUp(columns, lanes_);
    for (int64_t row = 0; row < depth_; row += kPiece) {
      const int64_t count = std::min(kPiece, b_.rows.size() - row);
      for (int64_t j = 0; j < padded; ++j) {
        int8_t piece[kPiece] = {};
        if (j < columns) {
          const int8_t* const from = b_.data + b_.columns.Offset(column + j);
          if (b_.rows.is_contiguous()) {
            std::memcpy(piece, from + row, count);
          } else {
            for (int64_t i = 0; i < count; ++i) piece[i] = from[b_.rows.Offset(row + i)];
          }
          sums_[column + j] += std::accumulate(piece, piece + kPiece, 0);
        }
        int8_t* const to = panels_ + column * depth_ + row * padded + kPerWord * j;
        for (int64_t i = 0; i < count; i += kPerWord)
          std::memcpy(to + i * padded, piece + i, kPerWord);
      }
    }
  }

  const MatrixOf<int8_t>& b_;
  const int64_t width_, depth_, lanes_ = GemmTiles::Get().lanes;
  uint32_t* const sums_;
  int8_t* const panels_;
};

// Writes a row of A as the tiles read it, with zeros up to `words`.
void CopyRow(const WordTiles& tiles, const MatrixOf<int8_t>& a, int64_t row, int64_t words,
             float* to) {
  const int64_t depth = a.columns.size(), step = a.columns.step();
  const int64_t size = sizeof(float) / tiles.integers_per_word;
  char* next = reinterpret_cast<char*>(to);
  to[words - 1] = 0;
  a.columns.ForEachRun(0, depth, [&](int64_t start, int64_t length) {
    tiles.copy_integers(a.data + a.rows.Offset(row) + start, step, length, next);
    next += length * size;
  });
}

void ToFloats(const float* data, Runs runs) {
  for (int64_t row = 0; row < runs.rows; ++row) {
    float* const words = const_cast<float*>(data) + row * runs.pitch;
    for (int64_t i = 0; i < runs.columns; ++i) {
      int32_t sum;
      std::memcpy(&sum, words + i, sizeof sum);
      words[i] = static_cast<float>(sum);
    }
  }
}

}  // namespace

Scratch PackDoubles(const Workers& workers, const MatrixOf<double>& b) {
  return Pack(workers, WordsOf(b, WriterOf(b)));
}

int64_t PackedDoublesSize(int64_t rows, int64_t columns) {
  return PackedSize(Matrix::RowMajor(nullptr, rows, 2 * columns));
}

void MultiplyDoubles(const Workers& workers, const MatrixOf<double>& a, const MatrixOf<double>& b,
                     const float* packed_b, double* c, const Axis& c_rows) {
  const int64_t m = a.rows.size(), n = b.columns.size(), k = b.rows.size();
  // Dot products need no transposed copy of B, and fill a vector where few columns would not.
  if (a.columns.is_contiguous() && b.rows.is_contiguous() && k >= kLeastDot * std::min(m, n) &&
      (n == 1 || (m <= kMostDotRows && !packed_b))) {
    const auto dot = WordTiles::Get().dot_doubles;
    return workers.ParallelRanges(n * m, 2 * k, [&](int64_t begin, int64_t end) {
      for (int64_t at = begin; at < end; ++at) {
        const int64_t i = at % m, j = at / m;
        c[c_rows.Offset(i) + j] = dot(a.data + a.rows.Offset(i), b.data + b.columns.Offset(j), k);
      }
    });
  }
  // A transposed A times a column is a row times that matrix, and the result lies in the same
  // place.
  if (n == 1 && m > 1 && a.rows.is_contiguous() && c_rows.is_contiguous())
    return MultiplyDoubles(workers, {b.data, Axis(), b.rows}, {a.data, a.columns, a.rows}, nullptr,
                           c, Axis());
  const PanelWriter writer = WriterOf(b);
  Product product{{AsWords(a.data), a.rows.Scaled(2), a.columns.Scaled(2)},
                  WordsOf(b, writer),
                  reinterpret_cast<float*>(c),
                  c_rows.Scaled(2),
                  packed_b};
  product.sum_type = DType::kFloat64;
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
  const int64_t width = PanelWidth(WordsOf(depth, n, per_word));
  Scratch packed = workers.Allocate(PackedIntegersSize(depth, n));
  if (!packed) return packed;
  int8_t* const panels = reinterpret_cast<int8_t*>(&packed[CorrectionFloats(n)]);
  uint32_t* const sums = reinterpret_cast<uint32_t*>(packed.get());
  const int64_t count = CeilDiv(n, width);
  const int64_t tasks = std::min<int64_t>({count, workers.TasksFor(depth * n), workers.threads()});
  workers.ParallelFor(tasks, [&](int64_t task) {
    const int64_t begin = count * task / tasks * width,
                  end = std::min(n, count * (task + 1) / tasks * width);
    per_word == 4 ? IntegerPacker<4>(b, width, sums, panels).Pack(begin, end)
                  : IntegerPacker<2>(b, width, sums, panels).Pack(begin, end);
    for (int64_t j = begin; j < end; ++j) sums[j] *= -tiles.a_offset;
  });
  return packed;
}

void MultiplyIntegers(const Workers& workers, const MatrixOf<int8_t>& a, const float* packed_b,
                      int64_t columns, DType c_type, void* c, const Axis& c_rows) {
  const WordTiles tiles = WordTiles::Get();
  const int per_word = tiles.integers_per_word;
  const Matrix b = WordsOf(a.columns.size(), columns, per_word);
  const int64_t m = a.rows.size(), depth = b.rows.size(), width = OddLines(depth);
  const Scratch words = workers.Allocate(m * width);
  if (!words) return;
  workers.ParallelRanges(m, 2 * depth, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) CopyRow(tiles, a, row, depth, &words[row * width]);
  });
  Product product{{words.get(), Axis(m, width), Axis(depth, 1)}, b, static_cast<float*>(c), c_rows};
  product.packed_b = packed_b + CorrectionFloats(columns);
  product.packed_b.type = per_word == 4 ? DType::kFloat32 : DType::kInt16;
  product.sum_type = DType::kInt32;
  if (tiles.a_offset) product.epilogue.bias = packed_b;
  const FinishedRuns to_floats = ToFloats;
  if (c_type == DType::kFloat32) product.epilogue.on_finished = &to_floats;
  Multiply(workers, product);
}

}  // namespace tenon
