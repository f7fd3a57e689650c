#include "plugin/plan/instruction_order.h"

#include <algorithm>
#include <utility>

namespace tenon::plan {
namespace {

using Instruction = FusedLoop::Instruction;

class Orderer {
 public:
  explicit Orderer(const FusedLoop& loop)
      : old_(loop.instructions),
        loads_(static_cast<int>(loop.loads.size())),
        registers_(old_.size(), -1),
        depths_(old_.size()),
        reductions_(old_.size()) {
    for (size_t i = 0; i < old_.size(); ++i) {
      for (const int argument : old_[i].arguments) {
        if (argument < loads_) continue;
        depths_[i] = std::max(depths_[i], depths_[argument - loads_] + 1);
        if (!old_[i].function) reductions_[argument - loads_].push_back(static_cast<int>(i));
      }
    }
  }

  // Appends the instruction, just after whatever it still lacks.
  void Require(int instruction) {
    for (path_ = {instruction}; !path_.empty();) {
      const int last = path_.back();
      if (const int missing = DeepestMissing(last); missing >= 0) {
        path_.push_back(missing);
        continue;
      }
      path_.pop_back();
      Append(last);
      for (const int reduction : reductions_[last]) Append(reduction);
    }
  }

  std::vector<Instruction> ordered;

 private:
  // Of two arguments the deeper goes first, so that few results wait.
  int DeepestMissing(int instruction) const {
    int deepest = -1;
    for (const int argument : old_[instruction].arguments) {
      const int index = argument - loads_;
      if (index >= 0 && registers_[index] < 0 && (deepest < 0 || depths_[index] > depths_[deepest]))
        deepest = index;
    }
    return deepest;
  }

  void Append(int instruction) {
    if (registers_[instruction] >= 0) return;
    registers_[instruction] = loads_ + static_cast<int>(ordered.size());
    for (int& argument : ordered.emplace_back(old_[instruction]).arguments) {
      if (argument >= loads_) argument = registers_[argument - loads_];
    }
  }

  const std::vector<Instruction>& old_;
  const int loads_;
  std::vector<int> registers_;  // By old instruction: its new register, or -1.
  std::vector<int> depths_, path_;
  std::vector<std::vector<int>> reductions_;  // By the instruction whose result they take.
};

}  // namespace

void OrderInstructions(FusedLoop& loop, const std::map<int, std::vector<int>>& overwritten) {
  Orderer orderer(loop);
  const int loads = static_cast<int>(loop.loads.size());
  std::map<int, std::vector<int>> readers;  // By buffer, so far.
  for (int i = 0; i < static_cast<int>(loop.instructions.size()); ++i) {
    const Instruction& instruction = loop.instructions[i];
    const auto found =
        instruction.function ? overwritten.find(instruction.target) : overwritten.end();
    for (size_t j = 0; found != overwritten.end() && j < found->second.size(); ++j) {
      for (const int reader : readers[found->second[j]]) orderer.Require(reader);
    }
    if (instruction.target >= 0) orderer.Require(i);
    for (const int argument : instruction.arguments) {
      if (argument < loads) readers[loop.loads[argument].from.buffer].push_back(i);
    }
  }
  loop.instructions = std::move(orderer.ordered);
}

}  // namespace tenon::plan
