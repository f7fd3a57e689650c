#include "plugin/plan/loop_bodies.h"

#include <algorithm>

#include "plugin/plan/row_splitter.h"

namespace tenon::plan {
namespace {

// Each task reads all of the weights in every iteration, which is cheap while they fit its cache,
// or while it has many rows to multiply by them.
constexpr int64_t kCachedWeights = 512 << 10;
constexpr int64_t kAmpleRows = 32;
// Splitting recurses through the body.
constexpr int kLargestSplitBody = 2000;

}  // namespace

LoopBodies::LoopBodies(Values& values, int scope, int first_value, int64_t iterations,
                       std::vector<PlannedLoop::Carried>& carried,
                       std::vector<PlannedLoop::Stored>& stored)
    : values_(values),
      scope_(scope),
      first_value_(first_value),
      iterations_(iterations),
      stored_(stored) {
  for (PlannedLoop::Carried& each : carried) {
    if (!each.is_batched) carried_.push_back(&each);
  }
}

// The first dimension of what the loop carries, apart from the sums that it only adds to.
int64_t LoopBodies::BatchSize() const {
  for (const PlannedLoop::Carried* carried : carried_) {
    if (!carried->is_accumulator && carried->initial.rank() > 0) return carried->initial.shape[0];
  }
  return 0;
}

bool LoopBodies::IsWorthSplitting(int64_t rows_per_task) const {
  int64_t weights = 0;
  double work = 0;
  for (int id = first_value_; id < values_.size(); ++id) {
    const Value& value = values_[id];
    if (value.scope != scope_) continue;
    work += ElementCount(value.shape);
    if (value.packed >= 0) weights += value.operands[1].count();
  }
  return values_.size() - first_value_ <= kLargestSplitBody &&
         work * iterations_ >= 2 * Workers::kFloatsPerTask &&
         (weights <= kCachedWeights || rows_per_task >= kAmpleRows);
}

std::optional<LoopBodies::Outputs> LoopBodies::Split(int scope, int64_t rows) {
  RowSplitter splitter(values_, scope_, scope, batch_, rows);
  Outputs outputs;
  for (const PlannedLoop::Carried* carried : carried_) {
    const View in = View::Dense(carried->in, carried->initial.shape);
    std::optional<View> next =
        carried->is_accumulator ? splitter.Partial(carried->next, carried->in) : std::nullopt;
    const bool is_partial = next.has_value();
    if (!next) next = splitter.Rows(carried->next);
    const std::optional<View> own =
        is_partial ? splitter.Partial(in, carried->in) : splitter.Rows(in);
    if (!next || !own) return std::nullopt;
    outputs.carried.push_back({own->value, -1, carried->initial, -1, is_partial});
    outputs.next.push_back(*next);
  }
  for (const PlannedLoop::Stored& stored : stored_) {
    const std::optional<View> item = splitter.Rows(stored.item);
    if (!item) return std::nullopt;
    outputs.stored.push_back(*item);
  }
  return outputs;
}

LoopBodies::Write LoopBodies::AddWrite(const View& view, int scope) {
  Value item{Value::kItem, values_.Of(view).type, view.shape};
  item.scope = scope;
  const int home = values_.Add(std::move(item));
  const int write = values_.Place(view, View::Dense(home, view.shape), scope);
  values_[write].keeps = {home};
  values_[write].is_sink = true;
  return {write, home};
}

LoopBody LoopBodies::AddBody(int scope, Outputs outputs) {
  std::vector<Write>& carried = carried_writes_.emplace_back();
  std::vector<Write>& stored = stored_writes_.emplace_back();
  for (const View& item : outputs.stored) stored.push_back(AddWrite(item, scope));
  for (size_t i = 0; i < outputs.carried.size(); ++i) {
    carried.push_back(AddWrite(outputs.next[i], scope));
    outputs.carried[i].out = carried.back().item;
  }
  return {scope, 1, 0, std::move(outputs.carried)};
}

std::vector<LoopBody> LoopBodies::Build(int threads) {
  batch_ = BatchSize();
  const int64_t tasks = std::min<int64_t>(threads, batch_);
  std::vector<LoopBody> bodies;
  if (tasks > 1 && IsWorthSplitting(batch_ / tasks)) {
    // Both bodies are split in the same way, so if the first can be made, so can the second.
    for (const int64_t count : {tasks - batch_ % tasks, batch_ % tasks}) {
      const int64_t rows = batch_ / tasks + bodies.size();
      const int scope = values_.AddScope(values_.ParentOf(scope_));
      const std::optional<Outputs> outputs = count ? Split(scope, rows) : std::nullopt;
      if (!outputs) break;
      bodies.push_back(AddBody(scope, *outputs));
      bodies.back().tasks = count;
      bodies.back().rows = rows;
    }
    if (!bodies.empty()) return bodies;
  }
  batch_ = 0;
  Outputs whole;
  for (const PlannedLoop::Carried* carried : carried_) {
    whole.carried.push_back({carried->in, -1, carried->initial});
    whole.next.push_back(carried->next);
  }
  for (const PlannedLoop::Stored& stored : stored_) whole.stored.push_back(stored.item);
  return {AddBody(scope_, whole)};
}

void LoopBodies::AddResults(int loop) {
  std::vector<LoopBody>& bodies = values_[loop].bodies;
  const auto add_result = [&](const View& like, int64_t count) {
    Shape shape = like.shape;
    shape.insert(shape.begin(), count);
    return View::Dense(values_.Add({Value::kResult, values_.Of(like).type, shape, {}, {loop}}),
                       shape);
  };
  for (size_t i = 0; i < stored_.size(); ++i) {
    PlannedLoop::Stored& stored = stored_[i];
    const View buffer = add_result(stored.item, stored.step ? iterations_ : 1);
    stored.sequence = stored.step > 0   ? buffer
                      : stored.step < 0 ? buffer.Reversed()
                                        : buffer.At(0, 0).Insert(0, iterations_);
    for (const std::vector<Write>& writes : stored_writes_) {
      Value& item = values_[writes[i].item];
      item.base = {buffer.value, {}, {}, stored.sequence->offset};
      item.iteration_step = stored.sequence->strides[0];
      item.row_step = batch_ ? stored.item.count() / batch_ : 0;
      values_.Of(buffer).keeps.push_back(writes[i].value);
    }
  }
  for (size_t i = 0; i < carried_.size(); ++i) {
    const View& initial = carried_[i]->initial;
    const int64_t parts = bodies[0].carried[i].is_partial
                              ? bodies[0].tasks + (bodies.size() > 1 ? bodies[1].tasks : 0)
                              : 1;
    const View buffer = add_result(initial, parts);
    for (size_t b = 0; b < bodies.size(); ++b) {
      bodies[b].carried[i].result = buffer.value;
      values_.Of(buffer).keeps.push_back(carried_writes_[b][i].value);
      values_[bodies[b].carried[i].in].keeps.push_back(buffer.value);
    }
    Shape kept = buffer.shape;
    kept[0] = 1;
    carried_[i]->final = values_.Reduce(FusedLoop::Reduction::kSum, buffer, kept, 1).At(0, 0);
  }
}

}  // namespace tenon::plan
