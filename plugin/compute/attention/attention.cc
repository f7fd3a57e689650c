#include "plugin/compute/attention/attention.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "plugin/compute/attention/panels.h"
#include "plugin/compute/gemv.h"
#include "plugin/compute/isa.h"
#include "plugin/compute/rearrange.h"

namespace tenon::attention {
namespace {

// Both are whole tiles of the GEMM. Taller blocks spend less on adding to the sums over queries;
// shorter ones follow a causal mask more closely, and keep long rows in the cache.
constexpr int64_t kTallBlock = 144, kShortBlock = 48;
constexpr int64_t kFewKeys = 160;
// No more queries than this repay packing the keys.
constexpr int64_t kFewQueries = 8;
// With longer sequences the wait for memory hardly counts, and the cache has no room to spare.
constexpr int64_t kMostRowsAhead = 256;

std::vector<int> Sources(const Problem& problem) {
  std::vector<int> sources;
  for (const Output& output : problem.outputs) sources.push_back(output.source);
  return sources;
}

int64_t BlockHeight(const Problem& problem) {
  const auto is_masked_by_query = [](const Op& op) {
    return op.kind == Op::kLoad && op.first.key_step && !op.first.queries.is_constant();
  };
  const bool is_tall = problem.keys <= kFewKeys &&
                       std::none_of(problem.ops.begin(), problem.ops.end(), is_masked_by_query);
  return std::min(problem.queries, is_tall ? kTallBlock : kShortBlock);
}

// Copies `count` rows of sums, `pitch` apart, to the result's rows from `first` on.
void StoreRows(const float* sums, int64_t pitch, int64_t first, int64_t count, const Matrix& to) {
  const int64_t step = to.columns.step(), columns = to.columns.size();
  for (int64_t row = 0; row < count; ++row, sums += pitch) {
    float* const result = const_cast<float*>(to.data) + to.rows.Offset(first + row);
    if (step == 1) std::copy_n(sums, columns, result);
    for (int64_t j = 0; step != 1 && j < columns; ++j) result[j * step] = sums[j];
  }
}

}  // namespace

// One thread's work on some blocks of one member of the batch.
class Attention::Task {
 public:
  Task(const Attention& attention, const Workers& workers, const void* const* inputs,
       void* const* results, float* memory)
      : attention_(attention),
        problem_(attention.problem_),
        workers_(workers),
        inputs_(inputs),
        results_(results),
        memory_(memory) {}

  // Takes the blocks `part`, `part + parts` and so on, which evens out a causal mask's work.
  void Run(int64_t batch, int64_t part, int64_t parts, const Range* ranges, float* sums) {
    const int64_t height = attention_.height_, blocks = CeilDiv(problem_.queries, height);
    const int64_t width = Panels::Width();
    const auto keys_of = [&](int64_t block) -> Range {
      if (!ranges) return {0, problem_.keys};
      const Range keys = attention_.masks_->KeysOf(ranges, batch, block);
      return {keys.begin / width * width, keys.end};
    };
    Range all{problem_.keys, 0};
    bool skips = false;
    for (int64_t block = part; block < blocks; block += parts) {
      const Range keys = keys_of(block);
      all = {std::min(all.begin, keys.begin), std::max(all.end, keys.end)};
      skips |= keys.size() + kMaxLanes <= problem_.keys;
    }
    if (!problem_.trusts_masked_keys &&
        !(skips && attention_.masks_->Holds(problem_, inputs_, batch))) {
      ranges = nullptr;
      all = {0, problem_.keys};
    }
    PackKeys(batch, all);
    std::fill_n(sums, attention_.sums_floats_, 0.f);
    for (int64_t block = part; block < blocks; block += parts) {
      const Range keys = keys_of(block);
      RunBlock({batch,
                {block * height, std::min((block + 1) * height, problem_.queries)},
                keys,
                Scores::Pitch(keys.size(), attention_.sums_queries_)},
               sums);
    }
  }

  // Has the matmuls fetch the arrays of the member that is to come after the one they work on.
  void FetchMeanwhile(int64_t batch) {
    lookahead_.Clear();
    if (batch == problem_.batches || problem_.queries <= kFewQueries ||
        std::max(problem_.queries, problem_.keys) > kMostRowsAhead) {
      return;
    }
    const auto add = [&](const Matrix& array) {
      if (array.columns.is_contiguous() && array.rows.is_one_run())
        lookahead_.Add(array.data, array.rows.size(), array.rows.step(), array.columns.size());
    };
    for (const Matmul& matmul : attention_.dots_) {
      add(problem_.ops[matmul.index].second.ByKey(inputs_, batch, problem_.keys));
      add(problem_.ops[matmul.index].first.ByQuery(inputs_, batch));
    }
    for (const Output& output : problem_.outputs) {
      if (output.kind == Output::kSumOverKeys) {
        if (!attention_.sums_queries_) add(output.factor.ByKey(inputs_, batch, problem_.keys));
        add(output.result.ByQuery(results_, batch));
      }
      if (output.kind == Output::kSumOverQueries)
        add(output.result.ByKey(results_, batch, problem_.keys));
    }
  }

  void StoreSums(int64_t batch, const float* sums) const {
    for (const Matmul& matmul : attention_.outputs_) {
      const Output& output = problem_.outputs[matmul.index];
      if (output.kind != Output::kSumOverQueries || matmul.sums < 0) continue;
      const Matrix result = output.result.ByKey(results_, batch, problem_.keys);
      const int64_t features = result.columns.size(), pitch = Panels::Floats(1, features);
      if (!result.rows.is_contiguous()) {
        StoreRows(sums + matmul.sums, pitch, 0, problem_.keys, result);
        continue;
      }
      CopyMatrix(workers_, {sums + matmul.sums, Axis(features, 1), Axis(problem_.keys, pitch)},
                 output.result.At(results_, batch), result.columns);
    }
  }

 private:
  bool MultipliesInPlace(const Op& dot) const {
    return problem_.queries <= kFewQueries && dot.first.features.is_contiguous() &&
           dot.second.features.is_contiguous();
  }

  void PackKeys(int64_t batch, Range keys) {
    Panels* panels = panels_;
    for (const Matmul& matmul : attention_.dots_) {
      const Op& dot = problem_.ops[matmul.index];
      if (!MultipliesInPlace(dot)) {
        *panels = Panels(dot.second.ByKey(inputs_, batch, problem_.keys).Transposed(),
                         {0, dot.second.features.size()}, keys, memory_ + matmul.panels,
                         problem_.queries <= kFewQueries);
      }
      ++panels;
    }
    for (const Matmul& matmul : attention_.outputs_) {
      const Output& output = problem_.outputs[matmul.index];
      if (output.kind == Output::kSumOverKeys) {
        *panels = Panels(output.factor.ByKey(inputs_, batch, problem_.keys), keys,
                         {0, output.factor.features.size()}, memory_ + matmul.panels,
                         problem_.queries <= kFewQueries);
      }
      ++panels;
    }
  }

  void RunBlock(const Block& block, float* sums) {
    for (int64_t row = 0; row < block.queries.size(); ++row) score_rows_[row] = row * block.pitch;
    const Panels* panels = panels_;
    for (const Matmul& matmul : attention_.dots_) MultiplyDot(matmul.index, block, *panels++);
    attention_.scores_.Run(inputs_, block, memory_);
    for (const Matmul& matmul : attention_.outputs_) {
      const Output& output = problem_.outputs[matmul.index];
      const float* const source = attention_.scores_.MatrixOf(output.source, memory_);
      if (output.kind == Output::kSumOverKeys) SumOverKeys(matmul, source, block, *panels);
      if (output.kind == Output::kSumOverQueries) SumOverQueries(matmul, source, block, sums);
      if (output.kind == Output::kWhole) StoreWhole(output.result, source, block);
      ++panels;
    }
  }

  void MultiplyDot(int index, const Block& block, const Panels& keys) {
    const Op& dot = problem_.ops[index];
    const int64_t features = dot.first.features.size(), height = block.queries.size();
    const float* const queries = dot.first.At(inputs_, block.batch);
    float* const scores = attention_.scores_.MatrixOf(index, memory_);
    dot.first.queries.Offsets(block.queries.begin, block.queries.end, offsets_);
    if (!MultipliesInPlace(dot)) {
      return keys.Multiply({queries, offsets_, dot.first.features.step()}, height, {0, features},
                           block.keys, {scores, score_rows_}, {false, true, &lookahead_});
    }
    const int64_t step = dot.second.key_step;
    DotRows({queries, offsets_, height,
             dot.second.At(inputs_, block.batch) + block.keys.begin * step, step, block.keys.size(),
             features, scores, block.pitch});
  }

  void SumOverKeys(const Matmul& matmul, const float* source, const Block& block,
                   const Panels& factor) {
    const Array& array = problem_.outputs[matmul.index].result;
    const int64_t features = array.features.size(), height = block.queries.size();
    if (array.features.is_contiguous()) {
      array.queries.Offsets(block.queries.begin, block.queries.end, offsets_);
      return factor.Multiply({source, score_rows_}, height, block.keys, {0, features},
                             {array.At(results_, block.batch), offsets_},
                             {false, false, &lookahead_});
    }
    float* const sums = memory_ + matmul.sums;
    factor.Multiply({source, score_rows_}, height, block.keys, {0, features},
                    {sums, matmul.sum_rows.data()}, {false, true, &lookahead_});
    StoreRows(sums, Panels::Floats(1, features), block.queries.begin, height,
              array.ByQuery(results_, block.batch));
  }

  void SumOverQueries(const Matmul& matmul, const float* source, const Block& block, float* sums) {
    const Output& output = problem_.outputs[matmul.index];
    const Matrix factor = output.factor.ByQuery(inputs_, block.batch);
    const Range features{0, factor.columns.size()};
    const bool adds = matmul.sums >= 0;
    float* const to = adds ? sums + matmul.sums : output.result.At(results_, block.batch);
    for (const Range skipped : {Range{0, block.keys.begin}, Range{block.keys.end, problem_.keys}}) {
      for (int64_t key = skipped.begin; key < skipped.end && !adds; ++key)
        std::fill_n(to + matmul.sum_rows[key], features.size(), 0.f);
    }
    Panels(factor, block.queries, features, memory_ + matmul.panels, false)
        .Multiply({source, attention_.key_numbers_.data(), block.pitch}, block.keys.size(),
                  block.queries, features, {to, matmul.sum_rows.data() + block.keys.begin},
                  {adds, adds, &lookahead_});
  }

  void StoreWhole(const Array& array, const float* source, const Block& block) const {
    const int64_t step = array.key_step;
    for (int64_t row = block.queries.begin; row < block.queries.end; ++row, source += block.pitch) {
      float* const to = array.At(results_, block.batch) + array.queries.Offset(row);
      for (int64_t j = 0; j < block.keys.begin; ++j) to[j * step] = 0;
      for (int64_t j = 0; j < block.keys.size(); ++j) to[(block.keys.begin + j) * step] = source[j];
      for (int64_t j = block.keys.end; j < problem_.keys; ++j) to[j * step] = 0;
    }
  }

  const Attention& attention_;
  const Problem& problem_;
  const Workers workers_;
  const void* const* const inputs_;
  void* const* const results_;
  float* const memory_;
  Panels panels_[kMostMatmuls];  // The dots', and then the outputs'.
  Lookahead lookahead_;
  int64_t score_rows_[kTallBlock], offsets_[kTallBlock];
};

Attention::Attention(Problem problem)
    : problem_(std::move(problem)),
      sums_queries_(
          std::any_of(problem_.outputs.begin(), problem_.outputs.end(),
                      [](const Output& output) { return output.kind == Output::kSumOverQueries; })),
      height_(BlockHeight(problem_)),
      masks_(Masks::Of(problem_, height_)),
      scores_(problem_.ops, Sources(problem_), height_, problem_.keys),
      task_floats_(scores_.floats()) {
  const auto add = [](int64_t& total, int64_t floats) {
    return std::exchange(total, total + RoundUp(floats, kMaxLanes));
  };
  const int64_t keys = problem_.keys;
  for (int i = 0; i < static_cast<int>(problem_.ops.size()); ++i) {
    const Op& op = problem_.ops[i];
    if (op.kind == Op::kDot)
      dots_.push_back({i, add(task_floats_, Panels::Floats(op.second.features.size(), keys))});
  }
  for (int i = 0; i < static_cast<int>(problem_.outputs.size()); ++i) {
    const Output& output = problem_.outputs[i];
    Matmul& matmul = outputs_.emplace_back(Matmul{i});
    if (output.kind == Output::kWhole) continue;
    const bool sums_keys = output.kind == Output::kSumOverKeys;
    const int64_t pitch = Panels::Floats(1, output.result.features.size());
    const int64_t rows = sums_keys ? height_ : keys;
    matmul.panels = add(task_floats_, (sums_keys ? keys : problem_.queries) * pitch);
    // With one block, there is nothing to add up.
    const bool is_direct =
        !sums_keys && height_ == problem_.queries && output.result.features.is_contiguous();
    if (!is_direct) matmul.sums = add(sums_keys ? task_floats_ : sums_floats_, rows * pitch);
    for (int64_t row = 0; row < rows; ++row)
      matmul.sum_rows.push_back(row * (is_direct ? output.result.key_step : pitch));
  }
  key_numbers_.resize(sums_queries_ ? keys : 0);
  std::iota(key_numbers_.begin(), key_numbers_.end(), 0);
}

void Attention::Run(const Workers& workers, const void* const* inputs, void* const* results) const {
  const Scratch range_memory =
      masks_ ? workers.Allocate(masks_->range_count() * sizeof(Range) / sizeof(float))
             : NoScratch();
  Range* const ranges = reinterpret_cast<Range*>(range_memory.get());
  if (masks_ && !(ranges && masks_->FindRanges(workers, inputs, ranges))) return;

  // A member of the batch is shared out only if there are too few, since each part packs the keys,
  // and has sums of its own.
  const int64_t batches = problem_.batches, blocks = CeilDiv(problem_.queries, height_);
  const int64_t parts =
      workers.threads() == 1 ? 1 : std::min(blocks, CeilDiv(3 * workers.threads(), batches));
  const bool shares_sums = parts > 1 && sums_queries_;
  const Scratch shared =
      shares_sums ? workers.Allocate(batches * parts * sums_floats_) : NoScratch();
  if (shares_sums && !shared) return;
  const int64_t keys = masks_ && problem_.trusts_masked_keys ? ranges[0].size() : problem_.keys;
  const int64_t cost = 16 * (problem_.queries / parts + kFewQueries) * keys;
  workers.ParallelRanges(batches * parts, cost, [&](int64_t begin, int64_t end) {
    const Scratch memory = workers.Allocate(task_floats_ + (shares_sums ? 0 : sums_floats_));
    Task task(*this, workers.Serial(), inputs, results, memory.get());
    for (int64_t i = begin; i < end && memory; ++i) {
      float* const sums = shares_sums ? &shared[i * sums_floats_] : memory.get() + task_floats_;
      if (parts == 1) task.FetchMeanwhile(i + 1);
      task.Run(i / parts, i % parts, parts, ranges, sums);
      if (!shares_sums) task.StoreSums(i / parts, sums);
    }
  });
  if (!shares_sums) return;
  workers.ParallelFor(batches, [&](int64_t batch) {
    float* const sums = &shared[batch * parts * sums_floats_];
    for (int64_t part = 1; part < parts; ++part) {
      for (int64_t i = 0; i < sums_floats_; ++i) sums[i] += sums[part * sums_floats_ + i];
    }
    Task(*this, workers.Serial(), inputs, results, nullptr).StoreSums(batch, sums);
  });
}

}  // namespace tenon::attention
