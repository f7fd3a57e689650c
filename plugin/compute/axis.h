// Matrices laid over memory. An index of one runs through several nested dimensions, so a
// transpose, a convolution's patches and its flipped filter are all views, with nothing copied.

#ifndef TENON_PLUGIN_COMPUTE_AXIS_H_
#define TENON_PLUGIN_COMPUTE_AXIS_H_

#include <algorithm>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>

namespace tenon {

// Maps the indices [0, size) to offsets.
class Axis {
 public:
  static constexpr int kMaxLevels = 8;
  struct Level {
    int64_t size, stride;
  };

  Axis() = default;  // One index, at offset 0.
  Axis(int64_t size, int64_t stride) { Nest(size, stride); }
  // Outermost first.
  Axis(std::initializer_list<Level> levels) {
    for (const Level& level : levels) Nest(level.size, level.stride);
  }

  // Adds a level inside the present ones, of which there must be fewer than kMaxLevels.
  void Nest(int64_t size, int64_t stride) {
    if (size == 1) return;
    Level& inner = levels_[count_ - 1];
    if (inner.size == 1 || inner.stride == size * stride) {
      inner = {inner.size * size, stride};
    } else {
      levels_[count_++] = {size, stride};
    }
    size_ *= size;
  }

  int64_t size() const { return size_; }
  // The distance between neighbours within a run.
  int64_t step() const { return levels_[count_ - 1].stride; }
  int64_t run_length() const { return levels_[count_ - 1].size; }
  bool is_one_run() const { return count_ == 1; }
  // The distance between all neighbours, or 0 if they are not evenly spaced.
  int64_t pitch() const { return is_one_run() ? step() : 0; }
  bool is_constant() const { return size_ == 1 || (count_ == 1 && step() == 0); }
  bool is_contiguous() const { return count_ == 1 && step() == 1; }

  Axis Scaled(int64_t factor) const {
    Axis scaled = *this;
    for (int i = 0; i < count_; ++i) scaled.levels_[i].stride *= factor;
    return scaled;
  }

  // Equal for two axes exactly if their offsets are.
  std::string Key() const {
    return std::to_string(count_) +
           std::string(reinterpret_cast<const char*>(levels_), count_ * sizeof(Level));
  }

  int64_t Offset(int64_t index) const {
    int64_t offset = 0;
    for (int i = count_ - 1; i > 0; --i) {
      offset += index % levels_[i].size * levels_[i].stride;
      index /= levels_[i].size;
    }
    return offset + index * levels_[0].stride;
  }

  // Calls `visit(offset, length)` for each run of evenly spaced indices in [begin, end).
  template <typename Visit>
  void ForEachRun(int64_t begin, int64_t end, const Visit& visit) const {
    const int64_t run = run_length();
    for (int64_t length = run - begin % run; begin < end; begin += length, length = run) {
      visit(Offset(begin), std::min(length, end - begin));
    }
  }

  // Writes the offsets of [begin, end).
  void Offsets(int64_t begin, int64_t end, int64_t* offsets) const {
    ForEachRun(begin, end, [&, step = step()](int64_t offset, int64_t length) {
    // SSE2 has no product of 64-bit integers, which the compiler would piece together.
#pragma clang loop vectorize(disable) unroll_count(4)
      for (; length > 0; --length, offset += step) *offsets++ = offset;
    });
  }

 private:
  Level levels_[kMaxLevels] = {{1, 1}};
  int count_ = 1;
  int64_t size_ = 1;
};

// Writes a block of a matrix as rows of whole vectors, which it pads with zeros.
using PanelWriter =
    std::function<void(int64_t row, int64_t rows, int64_t column, int64_t columns, float* panel)>;

// Element (i, j) is data[rows.Offset(i) + columns.Offset(j)].
struct Matrix {
  static Matrix RowMajor(const float* data, int64_t rows, int64_t columns) {
    return {data, Axis(rows, columns), Axis(columns, 1)};
  }
  Matrix Transposed() const { return {data, columns, rows}; }

  const float* data;
  Axis rows, columns;
  // Only for a GEMM's B, which then needs no data, and of its axes only the sizes.
  const PanelWriter* writer = nullptr;
};

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_AXIS_H_
