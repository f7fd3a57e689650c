#include "plugin/plan/steps.h"

#include <algorithm>

#include "plugin/plan/chains.h"
#include "plugin/plan/labels.h"
#include "plugin/plan/memory.h"
#include "plugin/plan/number_types.h"

namespace tenon::plan {
namespace {

// What a step and a buffer take in a plan, on average.
constexpr int64_t kStepBytes = 1500, kBufferBytes = 100;

class StepWriter {
 public:
  StepWriter(const Values& values, const Schedule& schedule, Backend& backend, Plan& plan)
      : values_(values),
        schedule_(schedule),
        threads_(backend.threads()),
        plan_(plan),
        buffers(values, plan, backend.is_checked()) {
    for (int id = 0; id < values.size(); ++id) {
      if (!schedule.is_live(id)) continue;
      if (values[id].kind == Value::kResult) results_[values[id].after[0]].push_back(id);
      if (values[id].kind == Value::kItem && values[id].base.value >= 0)
        items_[values[id].scope].push_back(id);
    }
  }

  std::vector<Step> StepsOf(int scope) {
    std::vector<Step> steps;
    for (const int unit : schedule_.orders[scope]) {
      const int id = schedule_.units[unit].values[0];
      const Value& value = values_[id];
      if (value.is_fusible()) steps.push_back(FusedStepOf(values_, schedule_, unit, buffers));
      if (value.kind == Value::kCall) steps.push_back(CallOf(id, value));
      if (value.kind == Value::kPack) steps.push_back(PackOf(id, value));
      if (value.kind == Value::kHost) steps.push_back(HostOf(id, value));
      if (value.kind == Value::kList) steps.push_back(ListOf(id, value));
      if (value.kind == Value::kLoop) steps.push_back(LoopOf(value));
    }
    ChainSteps(steps, buffers, scope, threads_);
    plan_.bytes += steps.size() * kStepBytes;
    return steps;
  }

 private:
  Address Read(Step& step, const View& view) {
    const Address address = buffers.AddressOf(view);
    step.reads.push_back(address.buffer);
    return address;
  }

  int Write(Step& step, int value) { return step.writes.emplace_back(buffers.Locate(value).first); }

  Step CallOf(int id, const Value& value) {
    Step step;
    CallStep call{value.step,
                  {},
                  buffers.AddressOf({id}),
                  -1,
                  {},
                  value.high,
                  value.node,
                  value.fallback,
                  value.is_tensor,
                  value.index == Value::kCheckCall};
    call.pitch = value.pitch;
    call.has_bfloat16_operands = HasBFloat16Operands(value);
    Write(step, id);
    for (const int other : value.keeps) {
      if (values_[other].kind != Value::kResult) continue;
      Write(step, other);
      call.others.push_back(buffers.AddressOf({other}));
    }
    for (const View& operand : value.operands) call.inputs.push_back(Read(step, operand));
    for (int term = 0; term < kTermCount; ++term) {
      if (value.terms[term] >= 0) call.terms[term] = call.inputs[value.terms[term]];
    }
    const int shared = value.step->takes_addend          ? value.terms[kAddend]
                       : value.step->overwrites_residual ? value.terms[kResidual]
                                                         : value.step->may_overwrite;
    if (shared >= 0 && call.inputs[shared].bytes == 0 && call.output.bytes == 0 &&
        std::count(step.reads.begin(), step.reads.end(), call.inputs[shared].buffer) == 1 &&
        buffers[call.inputs[shared].buffer].bytes() == value.bytes()) {
      step.may_share = {{call.output.buffer, call.inputs[shared].buffer}};
    }
    if (value.packed >= 0) call.packed = Read(step, {value.packed}).buffer;
    step.nodes = value.absorbed;
    step.nodes.insert(step.nodes.begin(), value.node);
    step.name = NameOfCall(value);
    step.work = std::move(call);
    return step;
  }

  Step PackOf(int id, const Value& value) {
    Step step;
    step.work = PackStep{value.step,       Read(step, value.operands[0]),
                         Write(step, id),  value.is_steady,
                         value.index != 0, plan_.packs++};
    step.nodes = {value.node};
    return step;
  }

  Step HostOf(int id, const Value& value) {
    Step step;
    HostStep host{value.node, {}, std::vector<HostStep::Output>(value.node->output_types.size())};
    for (const View& operand : value.operands)
      step.reads.push_back(host.inputs.emplace_back(buffers.TensorOf(operand)).buffer);
    for (const int result : results_[id]) {
      const Value& output = values_[result];
      host.outputs[output.index] = {Write(step, result), output.has_shape && output.is_relied_on};
    }
    // A shape that was folded away is still checked.
    for (int result = id + 1; result < values_.size() && values_[result].kind == Value::kResult &&
                              values_[result].after[0] == id;
         ++result) {
      const Value& output = values_[result];
      if (output.is_relied_on && !schedule_.is_live(result))
        host.outputs[output.index] = {Write(step, result), true};
    }
    step.nodes = {value.node};
    step.work = std::move(host);
    return step;
  }

  Step ListOf(int id, const Value& value) {
    Step step;
    ListStep list{value.list_type, value.index, {}, Write(step, id)};
    if (!value.operands.empty())
      step.reads.push_back(list.items.emplace(buffers.TensorOf(value.operands[0])).buffer);
    step.nodes = {value.node};
    step.work = std::move(list);
    return step;
  }

  LoopStep::Body BodyOf(const LoopBody& body, Step& step) {
    LoopStep::Body result{body.tasks, body.rows};
    result.block.steps = StepsOf(body.scope);
    for (const Step& inner : result.block.steps) {
      for (const int buffer : inner.reads) {
        if (buffers[buffer].scope != body.scope) step.reads.push_back(buffer);
      }
    }
    for (const int id : items_[body.scope]) {
      const Value& item = values_[id];
      const int64_t size = SizeOf(item.type);
      result.items.push_back({buffers.Locate(id).first, buffers.AddressOf(item.base),
                              item.iteration_step * size, item.row_step * size});
      (item.after.empty() ? step.writes : step.reads).push_back(result.items.back().base.buffer);
    }
    for (const CarriedValue& carried : body.carried) {
      if (!schedule_.is_live(carried.result)) continue;
      const int64_t bytes = values_[carried.out].bytes();
      const bool is_read = schedule_.is_live(carried.in);
      Write(step, carried.result);
      result.variables.push_back(
          {is_read ? buffers.Locate(carried.in).first : -1, buffers.Locate(carried.out).first,
           is_read ? Read(step, carried.initial) : Address(), buffers.AddressOf({carried.result}),
           bytes, body.rows && !carried.is_partial ? bytes / body.rows : 0, carried.is_partial});
    }
    PlaceLoopBody(result, body.scope, plan_.buffers);
    return result;
  }

  Step LoopOf(const Value& value) {
    Step step;
    LoopStep loop{value.index};
    int64_t bytes = 0;
    for (const LoopBody& body : value.bodies)
      bytes += body.tasks * loop.bodies.emplace_back(BodyOf(body, step)).block.workspace_bytes;
    loop.workspace = buffers.Add({Buffer::kWorkspace, DType::kUint8, {bytes}, 0, value.scope});
    step.writes.push_back(loop.workspace);
    step.nodes = {value.node};
    step.work = std::move(loop);
    return step;
  }

  const Values& values_;
  const Schedule& schedule_;
  const int threads_;
  Plan& plan_;
  std::unordered_map<int, std::vector<int>> results_, items_;  // By step, and by scope.

 public:
  BufferTable buffers;
};

Buffer::Kind KindOf(const Value& value, bool keeps_apart) {
  switch (value.kind) {
    case Value::kInput:
      return Buffer::kInput;
    case Value::kSnapshot:
      return Buffer::kSnapshot;
    case Value::kConstant:
      return Buffer::kConstant;
    case Value::kCurrent:
    case Value::kItem:
      return Buffer::kMoving;
    default:
      if (value.kind == Value::kPack || value.kind == Value::kList || value.variable >= 0 ||
          value.is_given)
        return Buffer::kGiven;
      return value.is_tensor || (keeps_apart && value.scope == 0) ? Buffer::kNewTensor
                                                                  : Buffer::kWorkspace;
  }
}

}  // namespace

int BufferTable::Add(Buffer buffer) {
  const int number = static_cast<int>(plan_.buffers.size());
  if (buffer.kind <= Buffer::kConstant) plan_.given.push_back(number);
  plan_.bytes +=
      kBufferBytes + (buffer.constant && buffer.constant->is_constant ? buffer.bytes() : 0);
  plan_.buffers.push_back(std::move(buffer));
  return number;
}

std::pair<int, int64_t> BufferTable::Locate(int id, int64_t offset) {
  for (; values_[id].home; id = values_[id].home->value) offset += values_[id].home->offset;
  const Value& value = values_[id];
  if (buffers_[id] < 0)
    buffers_[id] = Add({KindOf(value, keeps_apart_), value.type, value.shape, value.index,
                        value.scope, value.constant});
  return {buffers_[id], offset};
}

Address BufferTable::AddressOf(const View& view) {
  const auto [buffer, offset] = Locate(view.value, view.offset);
  return {buffer, offset * SizeOf(values_[view.value].type)};
}

TensorUse BufferTable::TensorOf(const View& view) {
  const bool is_same = view.shape == values_[view.value].shape;
  return {Locate(view.value).first, is_same ? std::nullopt : std::optional(view.shape),
          view.offset};
}

void AddSteps(const Values& values, const Schedule& schedule,
              const std::vector<std::pair<int, std::optional<View>>>& exports, Backend& backend,
              Plan& plan) {
  StepWriter writer(values, schedule, backend, plan);
  plan.block.steps = writer.StepsOf(0);
  for (const auto& [slot, view] : exports)
    plan.exports.emplace_back(slot,
                              view ? std::optional(writer.buffers.TensorOf(*view)) : std::nullopt);
  PlaceBuffers(plan);
}

}  // namespace tenon::plan
