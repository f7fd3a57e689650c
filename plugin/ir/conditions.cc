#include "plugin/ir/conditions.h"

#include <algorithm>
#include <iterator>
#include <set>

#include "plugin/ir/ops.h"

namespace tenon::ir {
namespace {

bool IsEnter(const Node& node) { return IsOneOf(node, {"Enter", "RefEnter"}); }

}  // namespace

int Conditions::Of(const Node& node) {
  if (IsOneOf(node, {"Merge", "RefMerge"})) return OfMerge(node);
  int condition = 0;
  for (const Edge& input : node.inputs) {
    if (!IsBackEdge(input)) condition = sets_.Join(condition, OfEdge(input));
  }
  // What enters a loop unchanged is there in every iteration, so it adds no condition inside.
  if (IsEnter(node)) {
    const int inside = sets_.Only("frame " + node.Get<std::string>("frame_name"));
    outside_[inside] = sets_.Join(outside_[inside], condition);
    return inside;
  }
  // A loop that was entered is left, unless a branch stands before its Exit.
  if (IsOneOf(node, {"Exit", "RefExit"})) {
    const Node& source = *node.inputs[0].node;
    const bool is_plain =
        IsOneOf(source, {"Switch", "RefSwitch"}) && condition == OfEdge(node.inputs[0]) &&
        source.inputs[1].node->op == "LoopCond" && outside_.count(source.condition);
    return is_plain ? outside_[source.condition] : sets_.Only("left " + node.name);
  }
  if (node.may_be_dead || node.op == "ControlTrigger") return sets_.Only("after " + node.name);
  return condition;
}

int Conditions::OfEdge(const Edge& edge) {
  const Node& source = *edge.node;
  if (edge.is_control() || !IsOneOf(source, {"Switch", "RefSwitch", "_SwitchN"}))
    return source.condition;
  const Edge& choice = source.inputs[1];
  const std::string name =
      std::to_string(choice.node->id) + ":" + std::to_string(choice.port) + "=";
  const int chose = sets_.Only(name + std::to_string(edge.port));
  if (source.output_types.size() == 2) {
    const int other = sets_.Only(name + std::to_string(1 - edge.port));
    opposites_[*sets_.Facts(chose).begin()] = *sets_.Facts(other).begin();
  }
  return sets_.Join(source.condition, chose);
}

int Conditions::OfMerge(const Node& node) {
  // A loop's Merges all run in the same iterations.
  if (std::any_of(node.inputs.begin(), node.inputs.end(), IsBackEdge)) {
    for (const Edge& input : node.inputs) {
      if (IsEnter(*input.node)) return input.node->condition;
    }
  }
  // Two branches that differ only in the port that one Switch chose run whenever that Switch does.
  if (node.data_inputs() == 2 && !IsBackEdge(node.inputs[0]) && !IsBackEdge(node.inputs[1])) {
    std::set<size_t> first = sets_.Facts(OfEdge(node.inputs[0]));
    const std::set<size_t>& second = sets_.Facts(OfEdge(node.inputs[1]));
    std::vector<size_t> differing;
    std::set_symmetric_difference(first.begin(), first.end(), second.begin(), second.end(),
                                  std::back_inserter(differing));
    if (differing.size() == 2 && first.size() == second.size() && opposites_.count(differing[0]) &&
        opposites_[differing[0]] == differing[1]) {
      for (const size_t fact : differing) first.erase(fact);
      return sets_.Number(std::move(first));
    }
  }
  return sets_.Only("merge " + node.name);
}

}  // namespace tenon::ir
