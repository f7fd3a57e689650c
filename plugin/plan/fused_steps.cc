// Writes one unit of a schedule out as a fused loop.

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "plugin/ir/ops.h"
#include "plugin/plan/instruction_order.h"
#include "plugin/plan/steps.h"

namespace tenon::plan {
namespace {

using Access = FusedLoop::Access;

// While the loop is being written, a load's register is ~index and an instruction's its index.
class LoopWriter {
 public:
  LoopWriter(const Values& values, const Schedule& schedule, int unit, BufferTable& buffers)
      : values_(values),
        schedule_(schedule),
        unit_(unit),
        members_(schedule.units[unit].values),
        buffers_(buffers) {}

  Step Write() && {
    loop_.sizes = values_[members_[0]].domain;
    loop_.precision = values_[members_[0]].precision();
    for (const int id : members_) {
      for (const View& operand : values_[id].operands) ++members_info_[operand.value].uses;
    }
    for (const int id : members_) AddValue(id);
    const int loads = static_cast<int>(loop_.loads.size());
    for (FusedLoop::Instruction& instruction : loop_.instructions) {
      for (int& argument : instruction.arguments)
        argument = argument < 0 ? ~argument : loads + argument;
    }
    OrderInstructions(loop_, overwritten_);
    FindSharing();
    step_.name = !updates_.empty() ? ir::kUpdateStep : ir::kFusedStep;
    step_.work = FusedStep{std::move(loop_), std::move(updates_)};
    return std::move(step_);
  }

 private:
  struct Info {
    int uses = 0, result = 0;
    std::vector<int> factors;  // Of a multiplication that the sum which takes it will do.
  };

  Access AccessOf(int value, int64_t offset, const Shape& strides) {
    const auto [buffer, start] = buffers_.Locate(value, offset);
    return {buffer, values_[value].type, start, strides};
  }

  void NoteRead(int buffer) {
    if (!std::count(step_.reads.begin(), step_.reads.end(), buffer)) step_.reads.push_back(buffer);
  }

  int Load(const View& view, int row_numbers = -1) {
    Access access = AccessOf(view.value, view.offset, view.strides);
    const auto [first, last] = loads_.equal_range(access.buffer);
    for (auto at = first; at != last; ++at) {
      const FusedLoop::Load& load = loop_.loads[at->second];
      if (load.from.offset == access.offset && load.from.strides == access.strides &&
          load.row_numbers == row_numbers)
        return ~at->second;
    }
    if (first == last) step_.reads.push_back(access.buffer);
    loads_.emplace(access.buffer, loop_.loads.size());
    loop_.loads.push_back({std::move(access), row_numbers});
    return ~static_cast<int>(loop_.loads.size() - 1);
  }

  const Elementwise* Function(std::string_view name) const {
    return Elementwise::Find(name, loop_.precision);
  }

  int Emit(const Elementwise* function, std::vector<int> arguments) {
    loop_.instructions.push_back({function, std::move(arguments)});
    return static_cast<int>(loop_.instructions.size()) - 1;
  }

  int Argument(const Value& user, const View& operand) {
    if (!schedule_.Computes(unit_, user, operand)) return Load(operand);
    Info& info = members_info_[operand.value];
    if (!info.factors.empty())
      info.result = Emit(values_[operand.value].function, std::exchange(info.factors, {}));
    return info.result;
  }

  // One instruction does a multiplication and the sum that takes it, and still rounds twice.
  int Compute(const Value& value) {
    static const std::string_view kPair = "MulThenAdd";
    for (int side = 0; side < 2 && value.function->name == "AddV2"; ++side) {
      if (!schedule_.Computes(unit_, value, value.operands[side])) continue;
      std::vector<int> arguments =
          std::exchange(members_info_[value.operands[side].value].factors, {});
      if (arguments.empty()) continue;
      arguments.push_back(Argument(value, value.operands[1 - side]));
      return Emit(Function(kPair), std::move(arguments));
    }
    std::vector<int> arguments;
    for (const View& operand : value.operands) arguments.push_back(Argument(value, operand));
    return Emit(value.function, std::move(arguments));
  }

  void AddValue(int id) {
    const Value& value = values_[id];
    step_.nodes.push_back(value.node);
    step_.nodes.insert(step_.nodes.end(), value.absorbed.begin(), value.absorbed.end());
    const bool is_stored = schedule_.Stores(unit_, id);
    if (value.kind == Value::kReduce) return AddReduction(id, value);
    int result;
    if (value.kind == Value::kLookup) {
      const int numbers = buffers_.Locate(value.operands[1].value).first;
      NoteRead(numbers);
      result = Load(value.operands[0], numbers);
      if (is_stored) result = Emit(Function("Move"), {result});
    } else if (!is_stored && value.function->name == "Mul" && members_info_[id].uses == 1) {
      std::vector<int> factors = {Argument(value, value.operands[0]),
                                  Argument(value, value.operands[1])};
      members_info_[id].factors = std::move(factors);
      return;
    } else if (!is_stored && value.function->name == "Move") {
      result = Argument(value, value.operands[0]);
    } else {
      result = Compute(value);
    }
    members_info_[id].result = result;
    if (is_stored) AddStore(id, value, result);
  }

  void AddStore(int id, const Value& value, int instruction) {
    loop_.instructions[instruction].target = static_cast<int>(loop_.stores.size());
    loop_.stores.push_back(
        AccessOf(id, 0, value.home ? value.home->strides : DenseStrides(value.domain)));
    const int buffer = loop_.stores.back().buffer;
    step_.writes.push_back(buffer);
    if (value.variable < 0) return;
    for (const int old : value.overwrites) {
      if (schedule_.is_live(old))
        overwritten_[loop_.instructions[instruction].target].push_back(buffers_.Locate(old).first);
    }
    const int first = value.operands[0].value;
    const bool adjusts = values_[first].kind == Value::kCurrent;
    updates_.push_back(
        {value.node, value.variable, adjusts ? buffers_.Locate(first).first : -1, buffer});
  }

  void AddReduction(int id, const Value& value) {
    int argument = Argument(value, value.operands[0]);
    // A reduction takes only whole tiles, and a load may be one number that is repeated.
    if (argument < 0 && !loop_.loads[~argument].from.strides.back())
      argument = Emit(Function("Move"), {argument});
    loop_.instructions[Emit(nullptr, {argument})].target =
        static_cast<int>(loop_.reductions.size());
    loop_.reductions.push_back({value.reduction, AccessOf(id, 0, value.kept_strides),
                                ElementCount(value.shape), value.divisor});
    step_.writes.push_back(loop_.reductions.back().to.buffer);
  }

  bool IsWhole(const Access& access) const {
    const View view{-1, loop_.sizes, access.strides};
    return access.offset == 0 && view.is_dense() &&
           view.count() * SizeOf(access.type) == buffers_[access.buffer].bytes();
  }

  // A store may go where a load came from, if no later instruction reads that load.
  void FindSharing() {
    std::vector<int> last_reads(loop_.loads.size(), -1);
    for (int i = 0; i < static_cast<int>(loop_.instructions.size()); ++i) {
      const FusedLoop::Instruction& instruction = loop_.instructions[i];
      for (const int argument : instruction.arguments) {
        if (argument < static_cast<int>(last_reads.size())) last_reads[argument] = i;
      }
    }
    std::vector<int> candidates;
    for (size_t i = 0; i < loop_.loads.size(); ++i) {
      const FusedLoop::Load& load = loop_.loads[i];
      if (load.row_numbers < 0 && loads_.count(load.from.buffer) == 1 && IsWhole(load.from))
        candidates.push_back(i);
    }
    for (int i = 0; i < static_cast<int>(loop_.instructions.size()); ++i) {
      const FusedLoop::Instruction& instruction = loop_.instructions[i];
      if (!instruction.function || instruction.target < 0 ||
          !IsWhole(loop_.stores[instruction.target]))
        continue;
      const Access& store = loop_.stores[instruction.target];
      for (const int load : candidates) {
        if (last_reads[load] <= i && loop_.loads[load].from.type == store.type)
          step_.may_share.emplace_back(store.buffer, loop_.loads[load].from.buffer);
      }
    }
  }

  const Values& values_;
  const Schedule& schedule_;
  const int unit_;
  const std::vector<int>& members_;
  BufferTable& buffers_;
  Step step_;
  FusedLoop loop_;
  std::vector<Update> updates_;
  std::map<int, std::vector<int>> overwritten_;  // By store, the old values of its variable.
  std::unordered_map<int, Info> members_info_;
  std::unordered_multimap<int, int> loads_;  // By buffer.
};

}  // namespace

Step FusedStepOf(const Values& values, const Schedule& schedule, int unit, BufferTable& buffers) {
  return LoopWriter(values, schedule, unit, buffers).Write();
}

}  // namespace tenon::plan
