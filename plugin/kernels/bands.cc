#include "plugin/kernels/bands.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "plugin/kernels/windows.h"

namespace tenon::kernels {
namespace {

// The floats of a band's intermediates. With the weights, they fit a cache of 512 KiB.
constexpr int64_t kBandFloats = 80 << 10;
// A thread's share of an intermediate that is no larger stays in the cache anyway.
constexpr int64_t kSmallShare = 128 << 10;
// Each band reads all weights again.
constexpr int64_t kMostWeights = 48 << 10;
// A task computes again the rows that it shares with the one above, so it takes at least this many.
constexpr int64_t kFewRows = 7;

struct Rows {
  int64_t begin, end;
};

Rows InputsOf(const Extent& e, Rows outputs) {
  return {std::max<int64_t>(0, e.First(outputs.begin)),
          std::min(e.input, e.First(outputs.end - 1) + (e.taps - 1) * e.dilation + 1)};
}

int64_t RowFloats(const Banded& stage) { return stage.window.x.output * stage.features; }

class Chain {
 public:
  explicit Chain(std::vector<Stage> stages)
      : stages_(std::move(stages)), height_(last().window.y.output) {
    while (height_ > 1 && PlaceBands() > kBandFloats) --height_;
    const int64_t rows = last().window.y.output;
    height_ = CeilDiv(rows, CeilDiv(rows, height_));
    floats_ = PlaceBands();
  }

  void Run(const Call& call) const {
    const int64_t batch = last().window.batch, rows = last().window.y.output;
    const int threads = call.workers.threads();
    const int64_t parts = threads == 1 ? 1
                                       : std::clamp<int64_t>(CeilDiv(4 * threads, batch), 1,
                                                             std::max<int64_t>(1, rows / kFewRows));
    call.workers.ParallelFor(batch * parts, [&](int64_t task) {
      const Scratch memory = call.workers.Allocate(floats_);
      if (!memory) return;
      Task state{call, task / parts, memory.get()};
      const int64_t end = rows * (task % parts + 1) / parts;
      for (int64_t top = rows * (task % parts) / parts; top < end; top += height_) {
        float* const to = call.floats() + (state.image * rows + top) * RowFloats(last());
        Compute(state, stages_.size() - 1, {top, std::min(top + height_, end)}, to);
      }
    });
  }

 private:
  struct Task {
    const Call& call;
    int64_t image;
    float* memory;
    Rows held[kMostStages] = {};  // By stage, the rows of its result that its band has.
  };

  const Banded& last() const { return *stages_.back().banded; }

  // Gives each intermediate a place for the rows that one band needs. Returns their floats.
  int64_t PlaceBands() {
    int64_t floats = 0, rows = height_;
    for (size_t i = stages_.size() - 1; i-- > 0;) {
      const Extent& e = stages_[i + 1].banded->window.y;
      rows = std::min(e.input, (rows - 1) * e.stride + (e.taps - 1) * e.dilation + 1);
      offsets_[i] =
          std::exchange(floats, floats + RoundUp(rows * RowFloats(*stages_[i].banded), 16));
    }
    return floats;
  }

  // Returns these rows of a stage's result. Those that the band before had too are moved up.
  const float* Provide(Task& task, size_t index, Rows rows) const {
    float* const band = task.memory + offsets_[index];
    const int64_t width = RowFloats(*stages_[index].banded);
    const Rows old = std::exchange(task.held[index], rows);
    const int64_t kept = std::max<int64_t>(0, old.end - rows.begin);
    if (kept)
      std::memmove(band, band + (rows.begin - old.begin) * width, kept * width * sizeof(float));
    if (rows.begin + kept < rows.end)
      Compute(task, index, {rows.begin + kept, rows.end}, band + kept * width);
    return band;
  }

  void Compute(Task& task, size_t index, Rows rows, float* to) const {
    const Stage& stage = stages_[index];
    const Window& whole = stage.banded->window;
    const Rows needed = InputsOf(whole.y, rows);
    Window band = whole;
    band.batch = 1;
    band.y.input = needed.end - needed.begin;
    band.y.output = rows.end - rows.begin;
    band.y.before = needed.begin - whole.y.First(rows.begin);

    const auto input = [&](int number) { return number < 0 ? nullptr : task.call.input(number); };
    const void* const inputs[] = {index ? Provide(task, index - 1, needed)
                                        : input(0) + (task.image * whole.y.input + needed.begin) *
                                                         whole.x.input * whole.channels,
                                  input(stage.filter)};
    const Epilogue epilogue{input(stage.bias),  input(stage.center),   input(stage.scale),
                            input(stage.shift), input(stage.residual), stage.high};
    const int64_t offset = (task.image * whole.y.output + rows.begin) * RowFloats(*stage.banded);
    stage.banded->run(
        {task.call.workers.Serial(), inputs, to, input(stage.packed), epilogue.At(offset, 0)},
        band);
    if (!stage.activation) return;
    void* const buffers[] = {to, const_cast<float*>(stage.activation->numbers.data())};
    stage.activation->loop.RunSome(task.call.workers, buffers, 0,
                                   {band.y.output * RowFloats(*stage.banded)});
  }

  const std::vector<Stage> stages_;
  int64_t height_;  // Of the last stage's bands.
  int64_t offsets_[kMostStages] = {}, floats_;
};

// Whether each row of the result sees some input, and there are few weights.
bool SuitsBands(const Banded& stage) {
  const Window& w = stage.window;
  return w.is_flat() && !w.y.has_empty_window() &&
         w.taps() * w.channels / w.groups * stage.features <= kMostWeights;
}

}  // namespace

Step BandedStep(Banded banded) {
  Step step{DType::kFloat32, OutputShape(banded.window, banded.features)};
  step.epilogue_columns = banded.features;
  step.banded = std::make_shared<const Banded>(std::move(banded));
  step.run = [banded = step.banded](const Call& call) {
    banded->run(call, banded->window);
    return true;
  };
  return step;
}

bool GainsFromBands(const Banded& first, const Banded& second, int threads) {
  const Window &w = first.window, &next = second.window;
  const int64_t tasks = next.batch * (next.y.output / kFewRows);
  return SuitsBands(first) && SuitsBands(second) &&
         OutputShape(w, first.features) ==
             Shape{next.batch, next.y.input, next.x.input, next.channels} &&
         w.batch * w.y.output * RowFloats(first) > threads * kSmallShare &&
         next.y.taps * next.y.dilation * RowFloats(first) <= kBandFloats &&
         (threads == 1 || tasks >= 2 * threads);
}

Step ChainInBands(std::vector<Stage> stages) {
  const Banded& last = *stages.back().banded;
  Step step{DType::kFloat32, OutputShape(last.window, last.features)};
  step.run = [chain = std::make_shared<const Chain>(std::move(stages))](const Call& call) {
    chain->Run(call);
    return true;
  };
  return step;
}

}  // namespace tenon::kernels
