// Each loop's frame becomes one node, which holds one iteration as a graph. regions.cc lets only
// plain loops into a region, and only whole ones.

#include <algorithm>
#include <map>
#include <utility>

#include "plugin/ir/ops.h"
#include "plugin/passes/frames.h"
#include "plugin/passes/passes.h"

namespace tenon::passes {
namespace {

using ir::Edge, ir::Node;

class Gatherer {
 public:
  // `members` are the frame's nodes, with each inner loop as one node.
  Gatherer(ir::Graph& graph, const std::vector<Node*>& members, std::map<Edge, Edge>& moved)
      : members_(members),
        moved_(moved),
        node_(graph.Add(members[0]->Get<std::string>("frame_name"), ir::kLoopOp)),
        loop_(*(node_.loop = std::make_shared<ir::Loop>())) {}

  Node& Gather() {
    for (Node* member : members_) {
      if (member->op == "Merge") AddVariable(*member);
    }
    for (Node* member : members_) {
      if (member->op == "Enter" && member->Get<int64_t>("is_constant")) AddInput(*member, *member);
    }
    node_.inputs.insert(node_.inputs.end(), controls_.begin(), controls_.end());
    CopyBody();
    loop_.switches.resize(loop_.variables);
    loop_.results.resize(2 * loop_.variables);
    for (Node* member : members_) {
      if (member->op == "NextIteration" || member->op == "Exit") AddResult(*member);
      if (member->op == "Switch" && member->inputs[1].node->op == "LoopCond" &&
          variables_.count(member->inputs[0].node)) {
        loop_.switches[variables_[member->inputs[0].node]] = copies_.at(member);
      }
      node_.is_stateful |= member->is_stateful;
      member->removed = true;
    }
    node_.may_be_tuned = true;
    return node_;
  }

 private:
  // An inner loop's Exits have moved to that loop's node.
  Edge Moved(const Edge& edge) const {
    const auto found = moved_.find(edge);
    return found == moved_.end() ? edge : found->second;
  }

  Edge Inside(const Edge& edge) const {
    const Edge source = Moved(edge);
    return {copies_.at(source.node), source.port};
  }

  void AddInput(const Node& enter, const Node& stands_for) {
    const int index = static_cast<int>(node_.inputs.size());
    copies_[&stands_for] = &loop_.iteration.AddArgument(index, enter.output_types[0]);
    node_.inputs.push_back(enter.inputs[0]);
    controls_.insert(controls_.end(), enter.inputs.begin() + 1, enter.inputs.end());
  }

  void AddVariable(const Node& merge) {
    if (std::none_of(merge.inputs.begin(), merge.inputs.end(), ir::IsBackEdge)) return;
    const bool returns_first = ir::IsBackEdge(merge.inputs[0]);
    variables_[&merge] = loop_.variables;
    variables_[merge.inputs[!returns_first].node] = loop_.variables;
    ++loop_.variables;
    node_.output_types.push_back(merge.output_types[0]);
    AddInput(*merge.inputs[returns_first].node, merge);
  }

  void CopyBody() {
    std::vector<const Node*> body;
    for (const Node* member : members_) {
      if (copies_.count(member) || ir::IsOneOf(*member, {"Enter", "Exit", "NextIteration"}))
        continue;
      copies_[member] = &loop_.iteration.AddCopy(*member);
      body.push_back(member);
    }
    for (const Node* member : body) {
      for (const Edge& input : member->inputs) copies_[member]->inputs.push_back(Inside(input));
    }
  }

  void AddResult(Node& end) {
    const bool is_exit = end.op == "Exit";
    const int variable = variables_.at(is_exit ? end.inputs[0].node->inputs[0].node : &end);
    if (is_exit) {
      moved_[{&end}] = {&node_, variable};
      moved_[{&end, Edge::kControl}] = {&node_, Edge::kControl};
    }
    const int index = variable + (is_exit ? loop_.variables : 0);
    if (loop_.results[index]) return;
    Node& result = loop_.iteration.AddResult(index, Inside(end.inputs[0]));
    for (size_t i = 1; i < end.inputs.size(); ++i) result.inputs.push_back(Inside(end.inputs[i]));
    loop_.results[index] = &result;
  }

  const std::vector<Node*>& members_;
  std::map<Edge, Edge>& moved_;
  Node& node_;
  ir::Loop& loop_;
  std::map<const Node*, Node*> copies_;
  std::map<const Node*, int> variables_;  // By Merge, and by NextIteration.
  std::vector<Edge> controls_;
};

}  // namespace

void GatherLoops(ir::Graph& graph, const std::vector<Node*>& order) {
  Frames frames(graph, order);
  std::map<Edge, Edge> moved;
  for (auto frame = frames.list.rbegin(); frame != frames.list.rend(); ++frame) {
    Node& loop = Gatherer(graph, frame->nodes, moved).Gather();
    if (frame->parent >= 0) frames.list[frame->parent].nodes.push_back(&loop);
  }
  graph.Redirect(moved);
}

}  // namespace tenon::passes
