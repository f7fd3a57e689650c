#include "plugin/kernels/rows.h"

#include <algorithm>
#include <cstring>

#include "plugin/compute/row_sums.h"

namespace tenon::kernels {
namespace {

// Rows lie anywhere in a table, so the hardware cannot fetch them ahead.
constexpr int64_t kRowsAhead = 8;

template <typename Index>
bool AllWithin(const Index* indices, int64_t count, int64_t begin, int64_t end) {
  Index least = indices[0], most = indices[0];
  for (int64_t i = 0; i < count; ++i) {
    least = std::min(least, indices[i]);
    most = std::max(most, indices[i]);
  }
  return least >= begin && most < end;
}

// A row has `bytes` bytes.
void GatherRows(const char* table, int64_t bytes, const Indices& indices, const void* numbers,
                char* to) {
  const auto row = [&](int64_t i) { return table + IntegerAt(indices.type, numbers, i) * bytes; };
  for (int64_t i = 0; i < indices.count; ++i) {
    __builtin_prefetch(row(std::min(i + kRowsAhead, indices.count - 1)));
    if (bytes == sizeof(float)) {
      std::memcpy(to + i * sizeof(float), row(i), sizeof(float));
    } else if (bytes == 1) {
      to[i] = *row(i);
    } else {
      std::memcpy(to + i * bytes, row(i), bytes);
    }
  }
}

// Adds the rows that belong to the segments [begin, end).
void SumSegments(const SegmentSum& sum, const Call& call, int64_t begin, int64_t end) {
  int next_input = 2;
  const void* sources = sum.sources ? call.inputs[next_input++] : nullptr;
  const bool* mask = sum.is_masked ? call.input<bool>(next_input++) : nullptr;
  const float* weights = sum.is_weighted ? call.input(next_input) : nullptr;
  std::fill(call.floats() + begin * sum.width, call.floats() + end * sum.width, 0.f);
  constexpr int64_t kBatch = 512;
  RowTerm terms[kBatch];
  for (int64_t first = 0; first < sum.segments.count; first += kBatch) {
    // Whether a row is this task's cannot be predicted, so the choice is made without a branch.
    int64_t count = 0;
    for (int64_t i = first; i < std::min(first + kBatch, sum.segments.count); ++i) {
      const int64_t segment = IntegerAt(sum.segments.type, call.inputs[1], i);
      terms[count] = {sources ? IntegerAt(sum.sources->type, sources, i) : i, segment,
                      weights ? weights[i] : 1};
      count += (segment >= begin) & (segment < end) & (!mask || mask[i]);
    }
    AddRows(call.input(0), terms, count, sum.width, call.floats());
  }
}

}  // namespace

Step CheckIndicesStep(const Indices& indices, int64_t begin, int64_t end) {
  return {DType::kBool, {}, [=](const Call& call) {
            return indices.type == DType::kInt32
                       ? AllWithin(call.input<int32_t>(0), indices.count, begin, end)
                       : AllWithin(call.input<int64_t>(0), indices.count, begin, end);
          }};
}

Step GatherStep(const Indices& indices, const Table& table, DType type) {
  const int64_t bytes = table.width * SizeOf(type);
  const int64_t count = indices.count / table.batches, total = table.outer * indices.count;
  return {type, {total, table.width}, [=](const Call& call) {
            call.workers.ParallelRanges(total, bytes / 2 + 8, [&](int64_t begin, int64_t end) {
              for (int64_t slab = begin / count; slab * count < end; ++slab) {
                const int64_t first = std::max(begin, slab * count);
                GatherRows(call.input<char>(0) + slab * table.rows * bytes, bytes,
                           {indices.type, std::min(end, (slab + 1) * count) - first},
                           call.input<char>(1) +
                               (slab / table.outer * count + first % count) * SizeOf(indices.type),
                           static_cast<char*>(call.output) + first * bytes);
              }
            });
            return true;
          }};
}

Step SegmentSumStep(const SegmentSum& sum) {
  return {DType::kFloat32, {sum.segment_count, sum.width}, [sum](const Call& call) {
            // A task owns a range of segments, and reads all of the indices.
            const int64_t cost = (sum.segments.count + sum.segment_count) * sum.width;
            const int64_t tasks = std::min(
                {call.workers.TasksFor(cost), int64_t{call.workers.threads()}, sum.segment_count});
            call.workers.ParallelFor(tasks, [&](int64_t task) {
              SumSegments(sum, call, sum.segment_count * task / tasks,
                          sum.segment_count * (task + 1) / tasks);
            });
            return true;
          }};
}

Step NumberSegmentsStep(const Indices& segments, int64_t segment_count) {
  return {DType::kInt32, {segment_count}, [=](const Call& call) {
            auto* numbers = static_cast<int32_t*>(call.output);
            std::fill_n(numbers, segment_count, 0);
            for (int64_t i = 0; i < segments.count; ++i) {
              const int64_t segment = IntegerAt(segments.type, call.inputs[0], i);
              if (segment >= 0) numbers[segment] = static_cast<int32_t>(i + 1);
            }
            return true;
          }};
}

Step NumberedSumStep(const Indices& segments, int64_t width) {
  return {DType::kFloat32, {segments.count + 1, width}, [=](const Call& call) {
            const int64_t rows = segments.count + 1;
            const int64_t tasks = std::min(
                {call.workers.TasksFor(2 * rows * width), int64_t{call.workers.threads()}, rows});
            call.workers.ParallelFor(tasks, [&](int64_t task) {
              const int64_t begin = rows * task / tasks, end = rows * (task + 1) / tasks;
              std::fill(call.floats() + begin * width, call.floats() + end * width, 0.f);
              for (int64_t i = 0; i < segments.count; ++i) {
                const int64_t segment = IntegerAt(segments.type, call.inputs[1], i);
                const RowTerm term{i, segment < 0 ? -1 : call.input<int32_t>(2)[segment], 1};
                if (term.to >= begin && term.to < end)
                  AddRows(call.input(0), &term, 1, width, call.floats());
              }
            });
            return true;
          }};
}

}  // namespace tenon::kernels
