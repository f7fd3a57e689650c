#include "plugin/compute/fusion/plan.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace tenon::fusion {
namespace {

// What moving an element to or from memory costs, in additions.
constexpr int kMemoryCost = 4;

// The strides of a dense array of `shape`, broadcast to `domain`.
std::vector<int64_t> Strides(const Shape& shape, const Shape& domain) {
  std::vector<int64_t> strides(domain.size());
  int64_t stride = 1;
  for (size_t i = 1; i <= shape.size(); stride *= shape.end()[-i++]) {
    if (shape.end()[-i] != 1) strides.end()[-i] = stride;
  }
  return strides;
}

// Joins the dimensions that every access walks as one.
void Collapse(Loop& loop) {
  std::vector<std::vector<int64_t>*> all;
  for (auto* accesses : {&loop.loads, &loop.stores}) {
    for (Loop::Access& access : *accesses) all.push_back(&access.strides);
  }
  for (Loop::Sum& sum : loop.sums) all.push_back(&sum.to.strides);
  for (size_t i = loop.sizes.size(); i-- > 1;) {
    const bool is_one = loop.sizes[i] == 1;
    const auto joins = [&](auto* strides) {
      return (*strides)[i - 1] == (*strides)[i] * loop.sizes[i];
    };
    if (!is_one && loop.sizes[i - 1] != 1 && !std::all_of(all.begin(), all.end(), joins)) continue;
    loop.sizes[i - 1] *= loop.sizes[i];
    loop.sizes.erase(loop.sizes.begin() + i);
    for (auto* strides : all) strides->erase(strides->begin() + i - !is_one);
  }
  while (loop.sizes.size() < 2) {
    loop.sizes.insert(loop.sizes.begin(), 1);
    for (auto* strides : all) strides->insert(strides->begin(), 0);
  }
}

// Gives each step's result a tile, reusing those whose value has had its last use.
void AssignTiles(Loop& loop) {
  const int first = static_cast<int>(loop.loads.size()),
            count = static_cast<int>(loop.steps.size());
  std::vector<int> last_use(first + count), free;
  for (int i = 0; i < count; ++i) {
    for (const int lane : loop.steps[i].lanes) last_use[lane] = i;
  }
  for (int i = 0; i < count; ++i) {
    Loop::Step& step = loop.steps[i];
    for (const int lane : std::set(step.lanes.begin(), step.lanes.end())) {
      const int tile = lane >= first ? loop.steps[lane - first].tile : -1;
      if (tile >= 0 && last_use[lane] == i) free.push_back(tile);
    }
    if (!step.function || (step.store >= 0 && !loop.stores[step.store].is_bool)) continue;
    if (free.empty()) free.push_back(loop.tiles++);
    step.tile = free.back();
    free.pop_back();
  }
}

class Planner {
 public:
  explicit Planner(const Values& values)
      : values_(values),
        list_(values.list),
        wanted_(list_.size()),
        buffer_(list_.size(), -1),
        uses_left_(list_.size()),
        uses_here_(list_.size()),
        cost_(list_.size()) {}

  Plan Run() && {
    for (const auto* results : {&values_.outputs, &values_.variables}) {
      for (const Result& result : *results) {
        if (result.value >= 0) Want(result.value, true);
      }
    }
    // The smallest first: scalars and per-channel values are then all there when a large pass
    // starts, and it can do the most.
    for (std::vector<int> roots; !(roots = NextRoots()).empty();) {
      list_[roots[0]].kind == Value::kHead ? AddHead(roots[0]) : AddLoop(roots);
    }
    AssignResults();
    return std::move(plan_);
  }

 private:
  enum Need { kUnused, kComputed, kStored };

  // When an element of a buffer is written and last read, counted in steps.
  struct Life {
    int written = -1, last_read = -1;
    int pass_of_scattered_read = -1;  // The last pass to read it other than element by element.
    bool is_bool = false;
  };

  const Shape& Domain(int v) const {
    return list_[v].kind == Value::kSum ? list_[v].domain : list_[v].shape;
  }

  void Want(int v, bool stored) {
    const Value& value = list_[v];
    const bool seen = wanted_[v] != kUnused;
    wanted_[v] =
        std::max(wanted_[v], stored || value.kind != Value::kFunction ? kStored : kComputed);
    if (seen) return;
    if (value.kind == Value::kInput || value.kind == Value::kConstant) {
      NewBuffer(v, value.kind == Value::kInput ? Buffer::kInput : Buffer::kConstant).index =
          value.index;
    }
    for (const int operand : value.operands) {
      const bool in_loop = value.kind == Value::kFunction || value.kind == Value::kSum;
      if (operand < 0) continue;
      ++uses_left_[operand];
      Want(operand, !in_loop || list_[operand].shape != Domain(v));
    }
  }

  Buffer& NewBuffer(int v, Buffer::Kind kind) {
    buffer_[v] = static_cast<int>(plan_.buffers.size());
    lives_.push_back({kind == Buffer::kScratch ? clock_ : -1, -1, -1, list_[v].is_bool});
    const int pass = kind == Buffer::kScratch ? Pass() : -1;
    return plan_.buffers.emplace_back(Buffer{kind, 0, list_[v].shape, {}, pass, pass});
  }

  int Pass() const { return static_cast<int>(plan_.passes.size()); }

  // The buffer that holds `v` by now, or -1.
  int BufferOf(int v) const {
    return list_[v].kind == Value::kView ? BufferOf(list_[v].operands[0]) : buffer_[v];
  }

  bool IsReady(int v, std::vector<int8_t>& known) const {
    if (!known[v]) {
      const auto available = [&](int operand) {
        return operand < 0 || BufferOf(operand) >= 0 ||
               (list_[v].kind != Value::kHead && list_[operand].kind == Value::kFunction &&
                list_[operand].shape == Domain(v) && IsReady(operand, known));
      };
      known[v] =
          std::all_of(list_[v].operands.begin(), list_[v].operands.end(), available) ? 1 : -1;
    }
    return known[v] > 0;
  }

  bool IsPending(int v) const {
    return wanted_[v] == kStored && list_[v].kind != Value::kView && buffer_[v] < 0;
  }

  std::vector<int> NextRoots() const {
    std::vector<int8_t> known(list_.size());
    std::vector<int> roots;
    for (int v = 0; v < static_cast<int>(list_.size()); ++v) {
      if (!IsPending(v) || !IsReady(v, known)) continue;
      if (list_[v].kind == Value::kHead) return {v};
      if (!roots.empty() && Count(Domain(v)) < Count(Domain(roots[0]))) roots.clear();
      if (roots.empty() || Domain(v) == Domain(roots[0])) roots.push_back(v);
    }
    return roots;
  }

  void NoteRead(int buffer, bool scattered) {
    lives_[buffer].last_read = clock_;
    if (scattered) lives_[buffer].pass_of_scattered_read = Pass();
    plan_.buffers[buffer].last_pass = Pass();
  }

  void AddHead(int v) {
    ++clock_;
    for (const int operand : list_[v].operands) {
      plan_.head_operands.push_back(operand < 0 ? -1 : BufferOf(operand));
      if (operand >= 0) NoteRead(BufferOf(operand), true);
    }
    NewBuffer(v, Buffer::kScratch);
    plan_.head_buffer = buffer_[v], plan_.head_pass = Pass(), plan_.head_clamp = list_[v].function;
    plan_.passes.emplace_back();
  }

  // Appends to `order` what must be computed for `v`, operands first, and to `leaves` what is
  // loaded.
  void Collect(int v, std::set<int>& seen, std::vector<int>& order,
               std::vector<int>& leaves) const {
    if (!seen.insert(v).second) return;
    if (BufferOf(v) >= 0) return leaves.push_back(v);
    for (const int operand : list_[v].operands) Collect(operand, seen, order, leaves);
    order.push_back(v);
  }

  // A value that a later pass needs too is stored, if computing it again would cost more than
  // writing it, which reads the memory first, and reading it back.
  void ChooseStoredValues(const std::vector<int>& order) {
    for (const int v : order) {
      for (const int operand : list_[v].operands) ++uses_here_[operand];
    }
    for (const int v : order) {
      if (wanted_[v] == kStored) continue;
      int cost = Elementwise::Find(list_[v].function)->cost;
      for (const int operand : list_[v].operands) {
        const bool is_loaded = wanted_[operand] == kStored;
        cost += !is_loaded ? cost_[operand] : list_[operand].shape == Domain(v) ? kMemoryCost : 0;
      }
      cost_[v] = std::min(cost, 4 * kMemoryCost);
      if (uses_left_[v] > uses_here_[v] && cost > 3 * kMemoryCost) wanted_[v] = kStored;
    }
    for (const int v : order) {
      for (const int operand : list_[v].operands) {
        uses_here_[operand] = 0;
        uses_left_[operand] -= wanted_[v] == kStored;
      }
    }
  }

  void AddLoop(const std::vector<int>& roots) {
    std::set<int> seen;
    std::vector<int> order, leaves;
    for (const int root : roots) Collect(root, seen, order, leaves);
    ChooseStoredValues(order);

    Loop loop{Domain(roots[0])};
    std::map<int, int> lanes;
    for (const int v : leaves) {
      lanes[v] = static_cast<int>(loop.loads.size());
      loop.loads.push_back({BufferOf(v), Strides(list_[v].shape, loop.sizes), list_[v].is_bool});
      loop.cost += list_[v].shape == loop.sizes;
    }
    const auto add_step = [&](Loop::Step step) {
      loop.steps.push_back(std::move(step));
      return static_cast<int>(loop.loads.size() + loop.steps.size()) - 1;
    };
    int arithmetic = 0;
    for (const int v : order) {
      const Value& value = list_[v];
      Loop::Step step{nullptr};
      ++clock_;
      for (const int operand : value.operands) {
        const bool is_broadcast = list_[operand].shape != loop.sizes;
        if (BufferOf(operand) >= 0) NoteRead(BufferOf(operand), is_broadcast);
        step.lanes.push_back(lanes[operand]);
        if (value.kind == Value::kSum && is_broadcast) {  // A sum takes only whole tiles.
          step.lanes[0] = add_step({Elementwise::Find("Identity")->function, step.lanes});
        }
      }
      if (wanted_[v] == kStored) NewBuffer(v, Buffer::kScratch);
      if (value.kind == Value::kSum) {
        step.store = static_cast<int>(loop.sums.size());
        loop.sums.push_back(
            {{buffer_[v], Strides(value.kept, loop.sizes)}, Count(value.kept), value.divisor});
        lives_.back().written = -1;  // Not element by element.
        arithmetic += 2;
      } else {
        const Elementwise function = *Elementwise::Find(value.function);
        step.function = function.function;
        arithmetic += function.cost;
        if (wanted_[v] == kStored) {
          step.store = static_cast<int>(loop.stores.size());
          loop.stores.push_back({buffer_[v], Strides(value.shape, loop.sizes), value.is_bool});
        }
      }
      lanes[v] = add_step(std::move(step));
    }
    loop.cost += 1 + loop.stores.size() + arithmetic / kMemoryCost;
    Collapse(loop);
    AssignTiles(loop);
    plan_.passes.push_back(std::move(loop));
  }

  bool MayOverwrite(int buffer, int old) const {
    const Life &life = lives_[buffer], &old_life = lives_[old];
    const Buffer &next = plan_.buffers[buffer], &previous = plan_.buffers[old];
    return life.written >= 0 && old_life.last_read <= life.written && !life.is_bool &&
           !old_life.is_bool && old_life.pass_of_scattered_read < next.first_pass &&
           Count(next.shape) == Count(previous.shape) &&
           std::none_of(
               plan_.outputs.begin(), plan_.outputs.end(),
               [&](auto& o) { return o.buffer == old; });
  }

  // A running total, such as a loop's gradient of its weights, is best added to where it lies.
  void LetHeadAdd() {
    const std::vector<int>& terms = plan_.head_operands;  // The residual is the last.
    if (terms.empty() || terms.back() < 0 || std::count(terms.begin(), terms.end(), -1) != 4)
      return;
    const Buffer& total = plan_.buffers[terms.back()];
    Buffer& result = plan_.buffers[plan_.head_buffer];
    const auto is_total = [&](const Plan::Output& output) { return output.buffer == terms.back(); };
    // Alone in the plan, no other pass reads the total or writes where the head does.
    if (plan_.passes.size() == 1 && total.kind == Buffer::kInput &&
        result.kind == Buffer::kOutput &&
        std::none_of(plan_.outputs.begin(), plan_.outputs.end(), is_total)) {
      result.may_overwrite = {static_cast<int>(total.index)};
    }
  }

  void AssignResults() {
    const auto claim = [&](const Result& result, Buffer::Kind kind) {
      Buffer& buffer = plan_.buffers[BufferOf(result.value)];
      if (buffer.kind == Buffer::kScratch)
        buffer.kind = kind, buffer.index = result.index, buffer.shape = result.shape;
    };
    for (const Result& result : values_.outputs) {
      if (result.value >= 0) claim(result, Buffer::kOutput);
      plan_.outputs.push_back({result, result.value < 0 ? -1 : BufferOf(result.value)});
    }
    for (const Result& result : values_.variables) claim(result, Buffer::kVariable);

    const int count = static_cast<int>(plan_.buffers.size());
    std::vector<int> inputs;
    for (int b = 0; b < count; ++b) {
      if (plan_.buffers[b].kind == Buffer::kInput) inputs.push_back(b);
    }
    LetHeadAdd();
    for (int b = 0; b < count; ++b) {
      Buffer& buffer = plan_.buffers[b];
      if (b == plan_.head_buffer ||
          (buffer.kind != Buffer::kOutput && buffer.kind != Buffer::kVariable))
        continue;
      for (const int input : inputs) {
        if (MayOverwrite(b, input))
          buffer.may_overwrite.push_back(static_cast<int>(plan_.buffers[input].index));
      }
      // The head may as well write where the output will go.
      const int head = plan_.head_buffer;
      if (head >= 0 && buffer.kind == Buffer::kOutput &&
          plan_.buffers[head].kind == Buffer::kScratch && MayOverwrite(b, head)) {
        plan_.buffers[head].kind = Buffer::kOutput;
        plan_.buffers[head].index = buffer.index, plan_.buffers[head].shape = buffer.shape;
      }
    }
  }

  const Values& values_;
  const std::vector<Value>& list_;
  std::vector<Need> wanted_;
  std::vector<int> buffer_;  // By value, as are the next three.
  // By values that are not stored yet, and by those of the present loop.
  std::vector<int> uses_left_, uses_here_;
  std::vector<int> cost_;    // Of computing it again from what is stored.
  std::vector<Life> lives_;  // By buffer.
  int clock_ = 0;
  Plan plan_;
};

}  // namespace

Plan Plan::Of(const Values& values) { return Planner(values).Run(); }

Epilogue Plan::HeadEpilogue(void* const* addresses) const {
  const auto term = [&](int i) {
    return head_operands[i] < 0 ? nullptr : static_cast<const float*>(addresses[head_operands[i]]);
  };
  Epilogue epilogue{term(0), term(1), term(2), term(3), term(4)};
  if (!head_clamp.empty()) epilogue.high = head_clamp == "Relu6" ? 6 : Epilogue::kInfinity;
  return epilogue;
}

}  // namespace tenon::fusion
