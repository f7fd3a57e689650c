// Turns the program around each softmax into steps: as a rule one for the forward pass and one for
// the gradient, since the gradient's inputs depend on the forward result.

#include <algorithm>
#include <memory>
#include <set>
#include <utility>

#include "plugin/compute/attention/attention.h"
#include "plugin/ir/ops.h"
#include "plugin/plan/score_program.h"
#include "plugin/plan/simplify.h"

namespace tenon::plan {
namespace {

using attention::Output;
using ScoreOp = attention::Op;

// Some of a program's outputs, as one step.
class Group {
 public:
  Group(const ScoreProgram& program, size_t begin, size_t end)
      : program_(program),
        outputs_(program.outputs.begin() + begin, program.outputs.begin() + end),
        key_axis_(program.shape.size() - 1),
        is_query_axis_(key_axis_, true) {
    const std::vector<int> terms = NeededTerms();
    for (const int index : terms) {
      if (program.terms[index].op.kind == ScoreOp::kDot) NoteKeySide(program.terms[index].second);
    }
    for (const ScoreProgram::Output& output : outputs_) {
      if (output.kind == Output::kSumOverKeys) NoteKeySide(output.factor);
      if (output.kind == Output::kSumOverQueries) NoteKeySide(output.result);
    }
    problem_ = {1, 1, program.shape.back()};
    for (size_t i = 0; i < key_axis_; ++i)
      (is_query_axis_[i] ? problem_.queries : problem_.batches) *= program.shape[i];
    const auto renumber = [&](int term) -> int {
      return std::lower_bound(terms.begin(), terms.end(), term) - terms.begin();
    };
    for (const int index : terms) {
      const ScoreProgram::Term& term = program.terms[index];
      ScoreOp& op = problem_.ops.emplace_back(term.op);
      for (int& argument : op.arguments) argument = renumber(argument);
      op.first = Input(term.first);
      op.second = op.kind == ScoreOp::kUniform ? attention::Array{Operand(term.second)}
                                               : Input(term.second);
      if (term.value >= 0) absorbed_.push_back(term.value);
    }
    for (const ScoreProgram::Output& output : outputs_) {
      problem_.outputs.push_back({output.kind, renumber(output.source), Input(output.factor),
                                  ArrayOf(output.result, problem_.outputs.size())});
    }
  }

  // If this holds for all of a program's outputs, it holds for any of them.
  bool IsPossible() const {
    size_t matmuls = outputs_.size();
    for (const ScoreOp& op : problem_.ops) matmuls += op.kind == ScoreOp::kDot;
    for (const ScoreProgram::Output& output : outputs_) {
      for (size_t i = 0; i < key_axis_ && output.kind == Output::kSumOverQueries; ++i) {
        if (!output.result.strides[i] && !is_query_axis_[i]) return false;
      }
    }
    return problem_.ops.size() <= attention::Scores::kMostOps &&
           matmuls <= attention::Attention::kMostMatmuls &&
           operands_.size() <= kernels::kMostInputs;
  }

  // Whether an input is computed from one of the outputs.
  bool WaitsForItself(const Values& values) const {
    std::vector<bool> is_seen(values.size());
    std::vector<int> unvisited;
    const auto visit = [&](int id) {
      if (!is_seen[id]) unvisited.push_back(id);
      is_seen[id] = true;
    };
    for (const View& operand : operands_) visit(operand.value);
    while (!unvisited.empty()) {
      const Value& value = values[unvisited.back()];
      unvisited.pop_back();
      for (const View& operand : value.operands) visit(operand.value);
      for (const int id : value.after) visit(id);
      // What a loop's body reads, the loop waits for. An item only keeps its own loop alive.
      if (value.kind != Value::kItem) std::for_each(value.keeps.begin(), value.keeps.end(), visit);
    }
    return std::any_of(outputs_.begin(), outputs_.end(),
                       [&](auto& output) { return is_seen[output.result.value]; });
  }

  void Replace(Values& values, const Value& softmax) && {
    const bool sums_queries = std::any_of(outputs_.begin(), outputs_.end(), [](auto& output) {
      return output.kind == Output::kSumOverQueries;
    });
    const bool is_one_token = softmax.shape.size() < 2 || softmax.shape.end()[-2] == 1;
    problem_.trusts_masked_keys = is_one_token && !sums_queries;
    Value call{Value::kCall, {}, {}, std::move(operands_)};
    call.node = softmax.node;
    for (const int id : absorbed_) call.absorbed.push_back(values[id].node);
    std::vector<int> results;
    for (const ScoreProgram::Output& output : outputs_) {
      results.push_back(output.result.value);
      call.absorbed.push_back(output.node);
    }
    kernels::Step step{DType::kFloat32, values[results[0]].shape};
    step.name = ir::kAttentionStep;
    step.multiply_adds = MultiplyAdds();
    step.run = [attention = std::make_shared<const attention::Attention>(std::move(problem_))](
                   const kernels::Call& call) {
      attention->Run(call.workers, call.inputs, call.results);
      return true;
    };
    call.step = std::make_shared<const kernels::Step>(std::move(step));
    values.ReplaceByCall(results, std::move(call));
  }

 private:
  int64_t MultiplyAdds() const {
    int64_t per_score = 0;
    for (const ScoreOp& op : problem_.ops) {
      if (op.kind == ScoreOp::kDot) per_score += op.first.features.size();
    }
    for (const Output& output : problem_.outputs) {
      if (output.kind != Output::kWhole) per_score += output.factor.features.size();
    }
    return problem_.batches * problem_.queries * problem_.keys * per_score;
  }

  std::vector<int> NeededTerms() const {
    std::set<int> needed;
    for (const ScoreProgram::Output& output : outputs_) needed.insert(output.source);
    for (int i = static_cast<int>(program_.terms.size()); i-- > 0;) {
      const std::vector<int>& arguments = program_.terms[i].op.arguments;
      if (needed.count(i)) needed.insert(arguments.begin(), arguments.end());
    }
    return {needed.begin(), needed.end()};
  }

  // The queries are the dimensions that all keys and values are the same for.
  void NoteKeySide(const View& view) {
    for (size_t i = 0; i < key_axis_; ++i) {
      if (view.strides[i]) is_query_axis_[i] = false;
    }
  }

  attention::Array ArrayOf(const View& view, int buffer) const {
    attention::Array array{buffer};
    for (size_t i = 0; i < key_axis_; ++i)
      (is_query_axis_[i] ? array.queries : array.batches).Nest(view.shape[i], view.strides[i]);
    array.key_step = view.strides[key_axis_];
    if (view.shape.size() > key_axis_ + 1)
      array.features.Nest(view.shape.back(), view.strides.back());
    return array;
  }

  int Operand(const View& view) {
    const View start{view.value, {}, {}, view.offset};
    const size_t index = std::find(operands_.begin(), operands_.end(), start) - operands_.begin();
    if (index == operands_.size()) operands_.push_back(start);
    return static_cast<int>(index);
  }

  attention::Array Input(const View& view) {
    return view.value < 0 ? attention::Array() : ArrayOf(view, Operand(view));
  }

  const ScoreProgram& program_;
  const std::vector<ScoreProgram::Output> outputs_;
  const size_t key_axis_;
  std::vector<bool> is_query_axis_;
  attention::Problem problem_;
  std::vector<View> operands_;
  std::vector<int> absorbed_;
};

bool IsSoftmax(const Value& value) {
  return value.kind == Value::kCall && value.step->is_softmax && !value.home;
}

}  // namespace

void FuseAttention(Values& values, std::vector<bool>& is_live) {
  Users users;
  for (int id = 0; id < values.size(); ++id) {
    if (!is_live[id] || !IsSoftmax(values[id])) continue;
    if (users.empty()) users = FindUsers(values, is_live);
    const std::optional<ScoreProgram> program = ScoreProgram::Around(values, users, id);
    if (!program || !Group(*program, 0, program->outputs.size()).IsPossible()) continue;
    const Value softmax = values[id];
    for (size_t begin = 0, end; begin < program->outputs.size(); begin = end) {
      end = begin + 1;
      while (end < program->outputs.size() &&
             !Group(*program, begin, end + 1).WaitsForItself(values))
        ++end;
      Group(*program, begin, end).Replace(values, softmax);
      const int call = program->outputs[begin].result.value;
      for (const View& operand : values[call].operands) users[operand.value].push_back(call);
    }
  }
  if (!users.empty()) is_live = FindLiveValues(values);
}

}  // namespace tenon::plan
