#include "plugin/plan/labels.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "plugin/ir/ops.h"

namespace tenon::plan {
namespace {

// Such an op has a step only where its elements have to be copied, and then names that step.
bool MovesElements(const ir::Node& node) {
  return ir::IsOneOf(
      node, {"ConcatV2", "MirrorPad", "Pack", "Pad", "PadV2", "ReverseV2", "Slice", "Split",
             "SplitV", "StridedSlice", "StridedSliceGrad", "Transpose", "Unpack"});
}

bool IsLoops(const Step& step) {
  return std::holds_alternative<FusedStep>(step.work) ||
         std::holds_alternative<RowBlocksStep>(step.work);
}

bool IsOnlyOf(const Step& step, const ir::Node* node) {
  return std::all_of(step.nodes.begin(), step.nodes.end(),
                     [&](const ir::Node* each) { return each == node; });
}

}  // namespace

std::string FusedName(const ir::Node& node) { return ir::kPrivatePrefix + node.op; }

std::string NameOfCall(const Value& call) {
  if (!call.step->name.empty()) return call.step->name;
  if (call.index == Value::kCheckCall || call.index == Value::kNumberingCall ||
      call.index == Value::kHelperCall) {
    return "";
  }
  if (call.index == Value::kCopyCall)
    return MovesElements(*call.node) ? call.node->op : ir::kFusedStep;
  const bool has_epilogue =
      call.high > 0 || std::count(call.terms.begin(), call.terms.end(), -1) < kTermCount;
  return has_epilogue ? FusedName(*call.node) : call.node->op;
}

void GroupForTraces(std::vector<Step>& steps) {
  std::unordered_map<int, size_t> last_reads;
  for (size_t i = 0; i < steps.size(); ++i) {
    for (const int buffer : steps[i].reads) last_reads[buffer] = i;
  }
  std::unordered_map<int, size_t> writers;
  for (size_t i = 0, first = 0; i < steps.size(); ++i) {
    Step& step = steps[i];
    if (IsLoops(step) && MovesElements(*step.nodes[0]) && IsOnlyOf(step, step.nodes[0]))
      step.name = step.nodes[0]->op;
    Step& head = steps[first];
    const auto is_from_group = [&](int buffer) {
      return writers.count(buffer) && writers[buffer] >= first;
    };
    if (i > first && IsLoops(step) && !head.name.empty()) {
      const bool follows = std::any_of(step.reads.begin(), step.reads.end(), is_from_group);
      const CallStep* call = std::get_if<CallStep>(&head.work);
      if (step.name == head.nodes[0]->op) {
        step.continues = step.nodes[0] == head.nodes[0];
      } else if (follows && head.name == ir::kFusedStep &&
                 step.name.rfind(ir::kPrivatePrefix, 0) == 0) {
        step.continues = true;
        head.name = step.name;
      } else if (follows && call && ir::MultipliesByWeights(*call->node) && call->others.empty() &&
                 step.name == ir::kFusedStep &&
                 (head.name != call->node->op ||
                  (last_reads[call->output.buffer] == i && !call->is_result_seen))) {
        step.continues = true;
        head.name = FusedName(*call->node);
      }
    }
    if (!step.continues) first = i;
    for (const int buffer : step.writes) writers[buffer] = i;
  }
}

StepLabel LabelOf(const Plan& plan, const Step* first, const Step* end, int threads) {
  StepLabel label{first->name};
  label.threads = threads;
  const auto append = [](std::string& list, const std::string& item) {
    list += (list.empty() ? "" : ", ") + item;
  };
  const auto describe = [&](int buffer) {
    return Describe(plan.buffers[buffer].type, plan.buffers[buffer].shape);
  };
  std::set<const ir::Node*> nodes;
  std::set<int> seen;
  for (const Step* step = first; step != end; ++step) {
    for (const ir::Node* node : step->nodes) {
      if (nodes.insert(node).second) append(label.parts, node->Parts());
    }
    seen.insert(step->writes.begin(), step->writes.end());
    if (const CallStep* call = std::get_if<CallStep>(&step->work)) {
      seen.insert(call->packed);
      label.multiply_adds += call->kernel->multiply_adds;
    }
    for (const int buffer : step->reads) {
      if (seen.insert(buffer).second) append(label.inputs, describe(buffer));
    }
  }
  const Step& last = end[-1];
  for (const int buffer : std::set(last.writes.begin(), last.writes.end())) {
    if (!std::count(last.reads.begin(), last.reads.end(), buffer))
      append(label.outputs, describe(buffer));
  }
  label.node = (IsLoops(*first) ? last.nodes.back() : first->nodes[0])->name;
  if (label.op == first->nodes[0]->op && nodes.size() == 1 && first->nodes[0]->absorbed.empty())
    label.parts.clear();
  return label;
}

}  // namespace tenon::plan
