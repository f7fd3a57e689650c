// Memory that a thread will need next, for the GEMM's tiles and Winograd's transforms to fetch
// meanwhile. The hardware does not fetch ahead across rows that lie far apart.

#ifndef TENON_PLUGIN_COMPUTE_LOOKAHEAD_H_
#define TENON_PLUGIN_COMPUTE_LOOKAHEAD_H_

#include <cstdint>

namespace tenon {

class Lookahead {
 public:
  // Evenly spaced cache lines.
  struct Column {
    const char* address;
    int64_t step;
  };

  bool is_empty() const { return first_ == count_; }
  void Clear() { first_ = count_ = row_ = line_ = 0; }

  // Adds `rows` runs of `width` floats, `step` floats apart. Nothing is read, so they need not
  // exist.
  void Add(const float* data, int64_t rows, int64_t step, int64_t width) {
    if (count_ == kMostBoxes) return;
    const char* const address = reinterpret_cast<const char*>(data);
    boxes_[count_++] = step == width ? Box{address, (rows * width + 15) / 16, kLine, 1}
                                     : Box{address, rows, step * 4, (width + 15) / 16};
  }

  void Add(const void* data, int64_t bytes) {
    Add(static_cast<const float*>(data), 1, bytes / 4, bytes / 4);
  }

  // Takes the next `count` lines. It must not be empty.
  Column Take(int64_t count) {
    const Box& box = boxes_[first_];
    const Column column{box.address + row_ * box.step + line_ * kLine, box.step};
    row_ += count;
    if (row_ < box.rows) return column;
    row_ = 0;
    if (++line_ < box.lines) return column;
    line_ = 0;
    ++first_;
    return column;
  }

 private:
  static constexpr int64_t kLine = 64;
  static constexpr int kMostBoxes = 12;

  struct Box {
    const char* address;
    int64_t rows, step, lines;
  };

  Box boxes_[kMostBoxes];
  int64_t first_ = 0, count_ = 0, row_ = 0, line_ = 0;
};

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_LOOKAHEAD_H_
