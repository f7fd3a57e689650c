#include "plugin/plan/score_program.h"

#include <algorithm>
#include <map>
#include <utility>

#include "plugin/compute/attention/attention.h"
#include "plugin/kernels/contraction.h"

namespace tenon::plan {
namespace {

using attention::Output;
using kernels::Contraction;
using Term = ScoreProgram::Term;
using ScoreOp = attention::Op;

// Beyond this many features a matmul outweighs its scores, and is better off in the GEMM.
constexpr int64_t kMostFeatures = 512;
// A mask of more elements is computed again for each head, and not stored.
constexpr int64_t kLargeMask = 256 << 10;
constexpr int kMostDepth = 200;  // Of the recursion.

bool IsCopy(const Value& value) {
  return value.kind == Value::kMap ? value.function->name == "Move"
                                   : value.kind == Value::kCall && value.index == Value::kCopyCall;
}

// Whether each element is a function of its operands' elements, which a tile of floats holds.
bool IsElementwise(const Value& value) {
  return (value.kind == Value::kMap || IsCopy(value)) && !value.home && value.variable < 0 &&
         (value.type == DType::kFloat32 || value.type == DType::kBool) &&
         value.precision() != DType::kFloat64;
}

const Contraction* ContractionOf(const Value& value) {
  return value.kind == Value::kCall && !value.home ? value.step->contraction.get() : nullptr;
}

// The dimensions that pass the test, if they can be walked as one in both of two arrays.
template <typename Describe>
std::optional<Level> OneLevel(const Contraction& contraction, const Describe& describe) {
  Level all{1, 0, 0};
  for (const Contraction::Dimension& dimension : contraction.dimensions) {
    const std::optional<Level> level = describe(dimension);
    if (!level || level->size == 1) continue;
    if (all.size > 1 &&
        (all.from != level->from * level->size || all.to != level->to * level->size))
      return std::nullopt;
    all = {all.size * level->size, level->from, level->to};
  }
  return all.size <= kMostFeatures ? std::optional(all) : std::nullopt;
}

class Reader {
 public:
  Reader(const Values& values, const Users& users, int softmax, Shape shape)
      : values_(values),
        users_(users),
        softmax_(softmax),
        key_axis_(static_cast<int>(shape.size()) - 1),
        count_(ElementCount(shape)),
        program_{std::move(shape)} {}

  std::optional<ScoreProgram> Read() {
    const Value& softmax = values_[softmax_];
    FindMembers();
    const int scores = Trace(*softmax.operands[0].Reshape(program_.shape));
    if (scores < 0 || !Has(ScoreOp::kDot)) return std::nullopt;
    softmax_term_ = Add({{ScoreOp::kSoftmax, {scores}}, {}, {}, softmax_});
    for (const auto& [id, view] : members_) {
      if (!AddOutputs(id, view)) return std::nullopt;
    }
    std::sort(program_.outputs.begin(), program_.outputs.end(),
              [](auto& a, auto& b) { return a.result.value < b.result.value; });
    return is_attention_ ? std::optional(std::move(program_)) : std::nullopt;
  }

  std::optional<Cut> cut;  // If it is set, reading is worth another try.

 private:
  bool Has(ScoreOp::Kind kind) const {
    return std::any_of(program_.terms.begin(), program_.terms.end(),
                       [&](const Term& term) { return term.op.kind == kind; });
  }

  std::optional<View> Through(const View& view, std::vector<Level> levels, const View& origin) {
    std::optional<Cut> wanted;
    std::optional<View> result = Translate(view, std::move(levels), origin, wanted);
    if (wanted && wanted->axis < key_axis_ && !cut) cut = wanted;
    return result;
  }

  // From an element-wise value to one of its operands, and the other way.
  std::optional<View> ToOperand(const View& view, const View& operand) {
    return Through(view, LevelsOf(View::Dense(-1, operand.shape), operand), operand);
  }
  std::optional<View> ToUser(const View& view, const View& operand, int user) {
    if (operand.offset || operand.count() != ElementCount(values_.Of(view).shape))
      return std::nullopt;
    return Through(view, LevelsOf(operand, View::Dense(-1, operand.shape)), {user});
  }

  bool SumsRows(const Value& value) const {
    return value.kind == Value::kReduce && value.reduction == FusedLoop::Reduction::kSum &&
           value.divisor == 1 && ElementCount(value.domain) == count_ &&
           !value.kept_strides.back() && value.domain.back() == program_.shape.back() &&
           ElementCount(value.shape) * program_.shape.back() == count_;
  }

  void FindMembers() {
    members_[softmax_] = View::Dense(softmax_, program_.shape);
    for (const auto& [id, view] : members_) {  // Users come later, and so are reached too.
      for (const int user : users_[id]) {
        const Value& value = values_[user];
        const int64_t count = ElementCount(value.shape);
        const bool fits = count == count_ || count * program_.shape.back() == count_;
        if (value.scope != values_[softmax_].scope ||
            !(SumsRows(value) || (IsElementwise(value) && fits))) {
          continue;
        }
        std::optional<View>& known = members_[user];
        for (const View& operand : value.operands) {
          if (!known && view && count == count_ && operand.value == id)
            known = ToUser(*view, operand, user);
        }
      }
    }
  }

  bool AddOutputs(int id, const std::optional<View>& view) {
    const Value& member = values_[id];
    bool is_needed_whole = member.is_sink || member.is_tensor;
    for (const int user : users_[id]) {
      if (!members_.count(user) && !(view && AddMatmul(*view, user))) is_needed_whole = true;
    }
    if (!is_needed_whole) return true;
    const int source = view && member.type == DType::kFloat32 ? Trace(*view) : -1;
    if (source >= 0) program_.outputs.push_back({Output::kWhole, source, {}, *view, member.node});
    return source >= 0;
  }

  bool AddMatmul(const View& view, int id) {
    const Value& value = values_[id];
    const Contraction* const contraction = ContractionOf(value);
    if (!contraction || value.scope != values_[softmax_].scope) return false;
    const int own = value.operands[0].value != view.value;
    const View& other = value.operands[1 - own];
    if (members_.count(other.value) || value.operands[own].value != view.value ||
        value.operands[own].offset) {
      return false;
    }
    const auto stride = [&](const Contraction::Dimension& dimension, int input) {
      return dimension.StrideOfInput(input, contraction->b_input);
    };
    std::vector<Level> to_factor, to_result;
    int64_t count = 1;
    for (const Contraction::Dimension& dimension : contraction->dimensions) {
      if (!stride(dimension, own)) continue;
      to_factor.push_back({dimension.size, stride(dimension, own), stride(dimension, 1 - own)});
      to_result.push_back({dimension.size, stride(dimension, own), dimension.c});
      count *= dimension.size;
    }
    const std::optional<Level> features = OneLevel(*contraction, [&](const auto& dimension) {
      return stride(dimension, own)
                 ? std::nullopt
                 : std::optional(Level{dimension.size, stride(dimension, 1 - own), dimension.c});
    });
    const std::optional<View> factor = Through(view, to_factor, other),
                              result = Through(view, to_result, {id});
    if (count != count_ || !features || !factor || !result) return false;
    const bool sums_keys = !result->strides.back();
    const auto summed = std::count(result->strides.begin(), result->strides.end(), 0);
    if (sums_keys ? summed != 1 : factor->strides.back() != 0) return false;
    const int source = Trace(view);
    if (source < 0) return false;
    is_attention_ |= sums_keys && !Has(ScoreOp::kRowSum);
    program_.outputs.push_back(
        {sums_keys ? Output::kSumOverKeys : Output::kSumOverQueries, source,
         BeforeCopies(factor->Insert(key_axis_ + 1, features->size, features->from)),
         AfterCopies(result->Insert(key_axis_ + 1, features->size, features->to)), value.node});
    return true;
  }

  // Transposed heads, and keys that are repeated for a group, are read where they came from.
  View BeforeCopies(View view) {
    while (IsCopy(values_.Of(view)) && IsElementwise(values_.Of(view))) {
      const View& operand = values_.Of(view).operands[0];
      const Value& source = values_.Of(operand);
      const std::optional<View> before =
          source.type == DType::kFloat32 && !source.is_volatile && source.kind != Value::kCurrent
              ? ToOperand(view, operand)
              : std::nullopt;
      if (!before) break;
      view = *before;
    }
    return view;
  }

  View AfterCopies(View view) {
    while (users_[view.value].size() == 1 && !values_.Of(view).is_sink) {
      const int id = users_[view.value][0];
      const Value& copy = values_[id];
      if (!IsCopy(copy) || !IsElementwise(copy) || copy.type != DType::kFloat32 ||
          copy.scope != values_.Of(view).scope) {
        break;
      }
      const std::optional<View> after = ToUser(view, copy.operands[0], id);
      if (!after) break;
      view = *after;
    }
    return view;
  }

  int Add(Term term) {
    program_.terms.push_back(std::move(term));
    return static_cast<int>(program_.terms.size()) - 1;
  }

  // Returns the term that has the view's elements, or -1.
  int Trace(const View& view) {
    if (view.value == softmax_) return view == *members_[softmax_] ? softmax_term_ : -1;
    for (const auto& [seen, term] : traced_) {
      if (seen == view) return term;
    }
    if (depth_ > kMostDepth || program_.terms.size() > attention::Scores::kMostOps) return -1;
    const Value& value = values_.Of(view);
    const bool is_member = members_.count(view.value);
    const size_t terms = program_.terms.size(), traced = traced_.size();
    ++depth_;
    int term = value.kind == Value::kReduce ? (is_member ? TraceRowSum(view) : -1)
               : IsElementwise(value)       ? TraceElementwise(view, is_member)
                                            : TraceLeaf(view);
    --depth_;
    if (term < 0) {
      program_.terms.resize(terms);
      traced_.resize(traced);
      if (is_member) return -1;
      Term load{{ScoreOp::kLoad}, view};
      load.op.type = value.type;
      term = Add(std::move(load));
    }
    traced_.emplace_back(view, term);
    return term;
  }

  int TraceElementwise(const View& view, bool is_member) {
    const Value& value = values_.Of(view);
    const int64_t count = ElementCount(value.shape);
    if (!is_member && count != count_ && count < kLargeMask) return -1;
    Term term{{ScoreOp::kFunction, {}, value.function}, {}, {}, view.value};
    for (const View& operand : value.operands) {
      const std::optional<View> inner = ToOperand(view, operand);
      term.op.arguments.push_back(inner ? Trace(*inner) : -1);
      if (term.op.arguments.back() < 0) return -1;
    }
    const bool is_only_a_copy =
        IsCopy(value) && program_.terms[term.op.arguments[0]].op.kind != ScoreOp::kLiteral;
    if (is_only_a_copy) return term.op.arguments[0];
    return term.op.function ? Add(std::move(term)) : -1;
  }

  int TraceRowSum(const View& view) {
    const Value& value = values_.Of(view);
    const View& operand = value.operands[0];
    std::vector<Level> levels = LevelsOf({-1, value.domain, value.kept_strides}, operand);
    levels.pop_back();
    std::optional<View> rows = view.strides.back() ? std::nullopt : Through(view, levels, operand);
    if (!rows) return -1;
    rows->strides.back() = operand.strides.back();
    const int argument = Trace(*rows);
    return argument < 0 ? -1 : Add({{ScoreOp::kRowSum, {argument}}, {}, {}, view.value});
  }

  int TraceLeaf(const View& view) {
    const Value& value = values_.Of(view);
    if (value.kind == Value::kConstant && value.type == DType::kFloat32 && view.is_uniform()) {
      const float number = static_cast<const float*>(value.constant->data)[view.offset];
      return Add({{ScoreOp::kLiteral, {}, nullptr, number}});
    }
    if (value.kind != Value::kCall || ElementCount(value.shape) != count_ ||
        value.scope != values_[softmax_].scope) {
      return -1;
    }
    if (value.index == Value::kUniformCall && view.strides.back() == 1 && !view.offset) {
      View stream = view;
      stream.value = value.operands[0].value;
      stream.offset = value.operands[0].offset;
      return Add({{ScoreOp::kUniform}, stream, value.operands[1], view.value});
    }
    return ContractionOf(value) && value.packed < 0 ? TraceDot(view) : -1;
  }

  int TraceDot(const View& view) {
    const Value& value = values_.Of(view);
    const Contraction& contraction = *ContractionOf(value);
    const std::optional<Level> features = OneLevel(contraction, [](const auto& dimension) {
      return dimension.role == Contraction::kDepth
                 ? std::optional(Level{dimension.size, dimension.a, dimension.b})
                 : std::nullopt;
    });
    if (!features) return -1;
    std::vector<View> sides;
    for (const int input : {0, 1}) {
      std::vector<Level> levels;
      for (const Contraction::Dimension& dimension : contraction.dimensions) {
        if (dimension.role != Contraction::kDepth)
          levels.push_back(
              {dimension.size, dimension.c, dimension.StrideOfInput(input, contraction.b_input)});
      }
      const std::optional<View> side = Through(view, levels, value.operands[input]);
      if (!side || members_.count(side->value)) return -1;
      sides.push_back(side->Insert(key_axis_ + 1, features->size,
                                   input == contraction.b_input ? features->to : features->from));
    }
    if (sides[0].strides[key_axis_]) std::swap(sides[0], sides[1]);
    if (sides[0].strides[key_axis_]) return -1;
    return Add({{ScoreOp::kDot}, BeforeCopies(sides[0]), BeforeCopies(sides[1]), view.value});
  }

  const Values& values_;
  const Users& users_;
  const int softmax_, key_axis_;
  const int64_t count_;
  ScoreProgram program_;
  // With where each score lies in it, if it has one element for each.
  std::map<int, std::optional<View>> members_;
  std::vector<std::pair<View, int>> traced_;
  int softmax_term_ = -1, depth_ = 0;
  bool is_attention_ = false;
};

}  // namespace

std::optional<ScoreProgram> ScoreProgram::Around(const Values& values, const Users& users,
                                                 int softmax) {
  if (values[softmax].shape.back() == 1) return std::nullopt;
  // The arrays may tell apart dimensions that the softmax takes as one, such as groups of heads.
  for (Shape shape = View::Dense(-1, values[softmax].shape).Squeezed().shape;
       shape.size() < Axis::kMaxLevels;) {
    Reader reader(values, users, softmax, shape);
    std::optional<ScoreProgram> program = reader.Read();
    if (!reader.cut) return program;
    shape[reader.cut->axis] /= reader.cut->inner;
    shape.insert(shape.begin() + reader.cut->axis + 1, reader.cut->inner);
  }
  return std::nullopt;
}

}  // namespace tenon::plan
