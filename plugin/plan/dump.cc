#include "plugin/plan/dump.h"

#include <cstdio>
#include <set>

namespace tenon::plan {
namespace {

std::string Join(const std::vector<std::string>& items, const char* separator) {
  std::string text;
  for (const std::string& item : items) text += (text.empty() ? "" : separator) + item;
  return text;
}

std::string Text(const FusedLoop& loop) {
  std::vector<std::string> names;
  for (const FusedLoop::Instruction& instruction : loop.instructions) {
    if (instruction.function) {
      names.emplace_back(instruction.function->name);
    } else {
      names.push_back(
          loop.reductions[instruction.target].kind == FusedLoop::Reduction::kSum ? "sum" : "max");
    }
  }
  return "{" + Join(names, " ") + "}";
}

std::string Text(const FusedStep& step) {
  return (step.updates.empty() ? "fused " : "update ") + Text(step.loop);
}

std::string Text(const RowBlocksStep& step) {
  std::vector<std::string> loops;
  for (const FusedLoop& loop : step.loops) loops.push_back(Text(loop));
  return "fused, in " + std::to_string(step.blocks) + " blocks of rows " + Join(loops, " ");
}

std::string Text(const CallStep& step) {
  constexpr const char* kTerms[] = {"addend", "bias", "center", "scale", "shift", "residual"};
  std::vector<std::string> parts = {step.kernel->name.empty() ? step.node->op : step.kernel->name};
  for (int term = 0; term < kTermCount; ++term) {
    if (step.terms[term].buffer >= 0) parts.push_back(kTerms[term]);
  }
  if (step.high > 0) parts.push_back("relu");
  if (step.activation) parts.push_back(Text(*step.activation));
  return "kernel " + Join(parts, " + ");
}

std::string Text(const SlicesStep& step) {
  std::vector<std::string> members;
  for (const Step& member : step.whole.steps) {
    const CallStep* call = std::get_if<CallStep>(&member.work);
    members.push_back(call ? Text(*call) : Text(std::get<FusedStep>(member.work).loop));
  }
  return "in " + std::to_string(step.slices) + " slices (" + Join(members, ", ") + ")";
}

std::string Text(const PackStep& step) { return step.may_cache ? "pack, cached" : "pack"; }
std::string Text(const HostStep& step) {
  return step.node->loop ? "loop, planned by iteration" : "host " + step.node->op;
}
std::string Text(const ListStep&) { return "list"; }
std::string Text(const LoopStep& step) {
  return "loop of " + std::to_string(step.iterations) + " iterations";
}

class Printer {
 public:
  Printer(const Plan& plan, const Measurements& measurements)
      : plan_(plan), measurements_(measurements) {}

  void Print(const Block& block, const std::string& indent) {
    for (const Step& step : block.steps) {
      const auto found = measurements_.find(&step);
      const Measurement taken = found == measurements_.end() ? Measurement() : found->second;
      char figures[64];
      std::snprintf(figures, sizeof figures, "%9.1f us %4lld tasks  ", taken.seconds * 1e6,
                    static_cast<long long>(taken.tasks));
      text += figures + indent + std::visit([](const auto& work) { return Text(work); }, step.work);
      const LoopStep* loop = std::get_if<LoopStep>(&step.work);
      if (!loop) text += ": " + List(step.reads, false) + " -> " + List(step.writes, true);
      text += "  # " + step.nodes.back()->name + "\n";
      if (!loop) continue;
      for (const LoopStep::Body& body : loop->bodies) {
        if (body.rows)
          text += std::string(kFigures, ' ') + indent + "  " + std::to_string(body.tasks) +
                  " tasks of " + std::to_string(body.rows) + " rows:\n";
        Print(body.block, indent + "  ");
      }
    }
  }

  std::string text;

 private:
  static constexpr int kFigures = 25;

  std::string List(const std::vector<int>& numbers, bool are_written) const {
    constexpr const char* kPrefixes[] = {"in", "var", "const", "w", "t", "t", "item"};
    std::vector<std::string> items;
    std::set<int> seen;
    for (const int number : numbers) {
      if (!seen.insert(number).second) continue;
      const Buffer& buffer = plan_.buffers[number];
      items.push_back(kPrefixes[buffer.kind] + std::to_string(number));
      if (buffer.kind == Buffer::kWorkspace && are_written)
        items.back() += "@" + std::to_string(buffer.index);
      if ((are_written || buffer.kind < Buffer::kConstant) && SizeOf(buffer.type))
        items.back() += " " + Describe(buffer.type, buffer.shape);
    }
    return Join(items, ", ");
  }

  const Plan& plan_;
  const Measurements& measurements_;
};

}  // namespace

std::string Dump(const Plan& plan, const Measurements& measurements) {
  Printer printer(plan, measurements);
  printer.text = "nodes " + std::to_string(plan.start) + " to " + std::to_string(plan.end - 1) +
                 ", " + std::to_string(plan.guards.threads) + " threads, workspace of " +
                 std::to_string(plan.block.workspace_bytes) + " bytes\n";
  printer.Print(plan.block, "");
  return printer.text;
}

}  // namespace tenon::plan
