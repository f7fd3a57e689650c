#include "plugin/compute/gemm_rows.h"

#include <algorithm>
#include <cstring>

#include "plugin/compute/isa.h"

namespace tenon::gemm {
namespace {

// Pairing bfloat16 costs a pass over each operand, which a smaller size would not repay.
constexpr int64_t kLeastPaired = 24;
// Doubles that lie further apart than so many floats are not fetched ahead, and crowd the cache.
constexpr int64_t kWideStep = 64;
// Pairing takes a whole vector of rows at a time.
constexpr int kPairedRows = 16;
constexpr int64_t kLine = 16;
// With fewer panels, rows that share cache sets cost less than a copy of them.
constexpr int64_t kManyUses = 48;

}  // namespace

RowsOfA::RowsOfA(const Workers& workers, const Product& p, const Panels& panels, Range rows,
                 Range columns)
    : a_(p.a), panels_(panels), height_(rows.end - rows.begin) {
  a_.rows.Offsets(rows.begin, rows.end, offsets_);
  // A copy pays if several panels will read it, and A as it lies would evict itself from the
  // cache: it is transposed, or its rows are a multiple of 2 KiB apart and so share few sets.
  const int64_t uses = columns.end - columns.begin, step = a_.columns.step();
  if (p.sum_type == DType::kFloat64) {
    if (uses > 1 && step > kWideStep && height_ > 1)
      PlanRows(workers, Copy::kDoubles, 2 * panels.depth);
    return;
  }
  const bool is_transposed =
      a_.rows.step() == 1 && std::is_sorted(offsets_, offsets_ + height_, std::less_equal<>());
  if (workers.has_bfloat16_operands() && (step == 1 || is_transposed) &&
      std::min({height_, panels.columns, panels.depth}) >= kLeastPaired) {
    words_ = WordTiles::Get();
  }
  if (is_paired() && step == 1) {
    PlanRows(workers, Copy::kPairs, CeilDiv(panels.depth, 2) + kMaxLanes);
  } else if (is_transposed &&
             (is_paired() || (uses > (a_.columns.is_one_run() ? 2 : 1) && step > 2 * kLine))) {
    PlanGroups(workers);
    tiles_copy_ = p.sum_type == DType::kFloat32 && !is_paired() &&
                  panels.tiles.CopyAsTheyGo(height_, panels.width) && a_.columns.is_one_run() &&
                  offsets_[height_ - 1] - offsets_[0] == height_ - 1;
  } else if (uses >= kManyUses && height_ > 64 && a_.columns.is_contiguous() &&
             a_.rows.step() % 512 == 0) {
    PlanRows(workers, Copy::kRows, panels.depth);
  }
  if (!memory_) words_ = {};
}

void RowsOfA::PlanRows(const Workers& workers, Copy copy, int64_t floats) {
  copy_ = copy;
  pitch_ = OddLines(floats);
  step_ = copy == Copy::kDoubles ? 2 : 1;
  memory_ = workers.Allocate(height_ * pitch_);
  Axis(height_, pitch_).Offsets(0, height_, copy_offsets_);
}

// A tile then reads one short stream, which leaves room for the panel in the first-level cache.
void RowsOfA::PlanGroups(const Workers& workers) {
  copy_ = Copy::kGroups;
  step_ = is_paired() ? kPairedRows : kPackedRows;
  pitch_ = OddLines(step_ * panels_.depth);
  const EvenTiles tiles(height_, is_paired() ? kPairedRows : panels_.tiles.tile_rows);
  group_count_ = tiles.count;
  memory_ = workers.Allocate(group_count_ * pitch_);
  for (int64_t i = 0; i < group_count_; ++i) {
    Group& group = groups_[i] = {tiles.Start(i), tiles.Start(i + 1), -1};
    for (const int64_t window : {group.end - step_, group.first}) {
      const int64_t last = window + step_ - 1;
      if (window >= 0 && last < height_ && offsets_[last] - offsets_[window] == step_ - 1)
        group.window = window;
    }
    for (int64_t row = group.first; row < group.end; ++row)
      copy_offsets_[row] = i * pitch_ + row - (group.window < 0 ? group.first : group.window);
  }
}

Strip RowsOfA::Slice(int64_t slice) {
  const int64_t first = slice * panels_.depth, depth = panels_.Rows(slice);
  Strip strip{height_, a_.data, offsets_, runs_, 0, a_.columns.step()};
  a_.columns.ForEachRun(first, first + depth, [&](int64_t offset, int64_t length) {
    runs_[strip.run_count++] = {offset, length};
  });
  strip.depth = depth, strip.a_pitch = a_.rows.pitch();
  if (!memory_) return strip;
  if (copy_ == Copy::kRows) CopyRows(strip);
  if (copy_ == Copy::kPairs) words_.pair_columns(strip, pitch_, memory_.get());
  if (copy_ == Copy::kDoubles) CopyDoubles(strip);
  Strip::Source source;
  if (tiles_copy_) {
    source = {a_.data + offsets_[0] + runs_[0].offset, strip.a_step};
  } else if (copy_ == Copy::kGroups) {
    is_paired() ? CopyGroups<kPairedRows>(strip) : CopyGroups<kPackedRows>(strip);
  }
  runs_[0] = {0, is_paired() ? CeilDiv(depth, 2) : depth};
  strip = {height_, memory_.get(), copy_offsets_, runs_, 1, step_};
  strip.depth = runs_[0].length, strip.a_source = source;
  strip.a_pitch = copy_ == Copy::kGroups ? 1 : pitch_;
  return strip;
}

void RowsOfA::FetchNext(int64_t row, int64_t slice, Strip& strip) {
  if (!a_.columns.is_one_run() || !a_.rows.is_contiguous()) return;
  const int64_t step = a_.columns.step();
  lookahead_.Clear();
  lookahead_.Add(a_.data + row + slice * panels_.depth * step, panels_.Rows(slice), step, height_);
  strip.lookahead = &lookahead_;
}

void RowsOfA::CopyRows(const Strip& strip) {
  const float* const from = a_.data + runs_[0].offset;
  for (int64_t i = 0; i < height_; ++i) {
    for (int64_t j = 0; j < strip.depth && i + 2 < height_; j += kLine)
      __builtin_prefetch(from + offsets_[i + 2] + j, 0, 2);
    std::copy_n(from + offsets_[i], strip.depth, &memory_[copy_offsets_[i]]);
  }
}

void RowsOfA::CopyDoubles(const Strip& strip) {
  float* to = memory_.get();
  for (const Strip::Run* run = runs_; run != runs_ + strip.run_count; ++run) {
    for (int64_t j = 0; j < run->length; ++j, to += 2) {
      const float* const from = a_.data + run->offset + j * strip.a_step;
      for (int64_t i = 0; i < height_ && j + 4 < run->length; i += 8)
        __builtin_prefetch(from + 4 * strip.a_step + offsets_[i]);
      for (int64_t i = 0; i < height_; ++i)
        std::memcpy(to + i * pitch_, from + offsets_[i], sizeof(double));
    }
  }
}

template <int kWidth>
void RowsOfA::CopyGroups(const Strip& strip) {
  constexpr int64_t kSteps = 4;  // Of the depth, at a time.
  const int64_t a_step = strip.a_step;
  float* start = memory_.get();
  for (const Strip::Run* run = runs_; run != runs_ + strip.run_count; ++run) {
    for (int64_t at = 0; at < run->length; at += kSteps) {
      const int64_t steps = std::min(kSteps, run->length - at);
      const float* const column = a_.data + run->offset + at * a_step;
      float* to = start;
      for (const Group* group = groups_; group != groups_ + group_count_; ++group, to += pitch_) {
        if (group->window >= 0 && steps == kSteps) {
          const float* const from = column + offsets_[group->window];
          for (int64_t i = 0; i < kSteps; ++i) {
            __builtin_prefetch(from + (i + 2 * kSteps) * a_step);
            std::memcpy(to + i * kWidth, from + i * a_step, kWidth * sizeof(float));
          }
          continue;
        }
        for (int64_t row = group->first; row < group->end; ++row) {
          float* const place = start + copy_offsets_[row];
          for (int64_t i = 0; i < steps; ++i)
            place[i * kWidth] = column[offsets_[row] + i * a_step];
        }
      }
      start += steps * kWidth;
    }
  }
  for (int64_t i = 0; i < group_count_ && is_paired(); ++i)
    words_.pair_rows(&memory_[i * pitch_], kWidth, strip.depth, kWidth, &memory_[i * pitch_]);
}

}  // namespace tenon::gemm
