#include "plugin/plan/patches.h"

#include <algorithm>
#include <utility>

#include "plugin/kernels/patch.h"
#include "plugin/plan/rules.h"

namespace tenon::plan {
namespace {

// The indices that the view covers in each dimension of a dense tensor, if they are ranges.
std::optional<Box> BoxOf(const View& view, const Shape& shape) {
  const Shape strides = DenseStrides(shape);
  Box box;
  for (size_t i = 0; i < shape.size(); ++i) {
    const int64_t begin = strides[i] ? view.offset / strides[i] % shape[i] : 0;
    box.emplace_back(begin, begin + 1);
  }
  for (int i = 0; i < view.rank(); ++i) {
    if (view.shape[i] == 1) continue;
    const size_t axis =
        std::find(strides.begin(), strides.end(), view.strides[i]) - strides.begin();
    if (!view.strides[i] || axis == shape.size() || box[axis].second > box[axis].first + 1)
      return std::nullopt;
    box[axis].second += view.shape[i] - 1;
    if (box[axis].second > shape[axis]) return std::nullopt;
  }
  return box;
}

bool Overlap(const Box& a, const Box& b) {
  return std::equal(a.begin(), a.end(), b.begin(), [](const auto& one, const auto& other) {
    return one.first < other.second && other.first < one.second;
  });
}

int AddClone(Values& values, const View& dense, int scope) {
  Value clone{Value::kCall, values.Of(dense).type, dense.shape, {dense}};
  clone.step = std::make_shared<const kernels::Step>(kernels::CloneStep(clone.type, clone.shape));
  clone.index = Value::kHelperCall;
  clone.scope = scope;
  return values.Add(std::move(clone));
}

// The same window, in a clone where nothing else will write it.
View WindowInClone(Values& values, View window, int scope) {
  const Value& tensor = values.Of(window);
  const bool is_state =
      tensor.kind == Value::kInput || (tensor.kind == Value::kItem && tensor.base.value < 0);
  if (const std::optional<Box> box = is_state ? BoxOf(window, tensor.shape) : std::nullopt) {
    const auto [entry, is_new] = values.clones.try_emplace({window.value, scope});
    Clone& clone = entry->second;
    if (is_new) clone.value = AddClone(values, View::Dense(window.value, tensor.shape), scope);
    if (std::none_of(clone.patched.begin(), clone.patched.end(),
                     [&](const Box& other) { return Overlap(*box, other); })) {
      clone.patched.push_back(*box);
      window.value = clone.value;
      return window;
    }
  }
  return View::Dense(AddClone(values, values.Dense(window), scope), window.shape);
}

// A value that stands for the clone's memory, once what it comes after has been written.
View AddAlias(Values& values, Value alias, View window) {
  const Value& clone = values.Of(window);
  alias.type = clone.type;
  alias.shape = clone.shape;
  alias.home = View::Dense(window.value, clone.shape);
  alias.is_patch = true;
  window.value = values.Add(std::move(alias));
  return window;
}

bool UpdateSlice(Op& op) {
  const View &input = op.in(0), &update = op.in(1), &start = op.in(2);
  if (!update.count() || update.rank() != input.rank() || !input.rank() ||
      start.shape != Shape{input.rank()} || !IsIndexType(op.type(2)) ||
      !std::equal(update.shape.begin(), update.shape.end(), input.shape.begin(),
                  std::less_equal<>())) {
    return false;
  }
  if (update.shape == input.shape) return op.Return(update);
  Values& values = op.values;
  const int scope =
      std::max({values.Of(input).scope, values.Of(update).scope, values.Of(start).scope});
  Value patch{Value::kCall, {}, {}, {values.Dense(update), values.Dense(start)}};
  const View window = WindowInClone(values, input, scope);
  patch.after = {window.value};
  patch.step = std::make_shared<const kernels::Step>(kernels::PatchStep(
      {op.type(0), window.shape, window.strides}, window.offset, update.shape, op.type(2)));
  return op.Return(AddAlias(values, std::move(patch), window));
}

[[maybe_unused]] const bool kRegistered = RegisterRules({
    {"XlaDynamicUpdateSlice", {UpdateSlice, Rule::kView}},
});

}  // namespace

int CloneOrSelf(const Values& values, int id) {
  return values[id].is_patch ? values[id].home->value : id;
}

std::optional<View> JoinPatches(Values& values, const std::vector<View>& sources, int axis) {
  const View& first = sources[0];
  if (sources.size() < 2 || !values.Of(first).is_patch) return std::nullopt;
  const int64_t distance = sources[1].offset - first.offset;
  if (distance <= 0 ||
      (first.shape[axis] > 1 && distance != first.shape[axis] * first.strides[axis]))
    return std::nullopt;
  Value join{Value::kAssembly};
  View next = first, whole = first;
  whole.value = CloneOrSelf(values, first.value);
  for (const View& source : sources) {
    next.value = source.value;
    if (!(source == next) || CloneOrSelf(values, source.value) != whole.value) return std::nullopt;
    join.after.push_back(source.value);
    next.offset += distance;
  }
  if (first.shape[axis] == 1) whole.strides[axis] = distance;
  whole.shape[axis] *= sources.size();
  return AddAlias(values, std::move(join), whole);
}

}  // namespace tenon::plan
