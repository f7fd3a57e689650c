#include "plugin/kernels/equation.h"

#include <algorithm>
#include <utility>

namespace tenon::kernels {
namespace {

// An array whose dimensions have labels.
struct Labelled {
  bool Has(char label) const { return labels.find(label) != std::string::npos; }
  int64_t Size(char label) const { return shape[labels.find(label)]; }
  // 0 if it lacks the label.
  int64_t Stride(char label) const { return Has(label) ? strides[labels.find(label)] : 0; }
  bool IsSimple() const {
    const auto is_unique = [this](char label) { return labels.find(label) == labels.rfind(label); };
    return labels.size() == shape.size() && shape.size() < Axis::kMaxLevels &&
           ElementCount(shape) > 0 && std::all_of(labels.begin(), labels.end(), is_unique);
  }

  std::string labels;
  Shape shape, strides;
};

// Replaces an ellipsis by `count` labels that no equation uses. Those of two operands line up at
// their right ends, as in broadcasting.
std::string Expand(std::string labels, int64_t count) {
  const size_t at = labels.find("...");
  if (at == std::string::npos || count < 0 || count >= Axis::kMaxLevels) return labels;
  std::string made;
  while (count > 0) made += static_cast<char>(count--);
  return labels.replace(at, 3, made);
}

int64_t EllipsisRank(const std::string& labels, const Input& input) {
  return labels.find("...") == std::string::npos
             ? 0
             : input.rank() + 3 - static_cast<int64_t>(labels.size());
}

}  // namespace

std::optional<Contraction> ReadEquation(const std::string& equation, const Input& left,
                                        const Input& right) {
  const size_t comma = equation.find(','), arrow = equation.find("->");
  if (arrow == std::string::npos || comma > arrow) return std::nullopt;
  const std::string first = equation.substr(0, comma),
                    second = equation.substr(comma + 1, arrow - comma - 1);
  const int64_t first_rank = EllipsisRank(first, left), second_rank = EllipsisRank(second, right);
  Labelled a{Expand(first, first_rank), left.shape, left.strides};
  Labelled b{Expand(second, second_rank), right.shape, right.strides};
  Labelled c{Expand(equation.substr(arrow + 2), std::max(first_rank, second_rank))};
  if (!a.IsSimple() || !b.IsSimple() || c.labels.empty()) return std::nullopt;
  for (const char label : a.labels + b.labels + c.labels) {
    const bool is_shared = a.Has(label) && b.Has(label);
    if (label == '.' || a.Has(label) + b.Has(label) + c.Has(label) < 2 ||
        (is_shared && (a.Size(label) != b.Size(label) || (label < ' ' && !c.Has(label))))) {
      return std::nullopt;
    }
  }
  for (const char label : c.labels) c.shape.push_back(a.Has(label) ? a.Size(label) : b.Size(label));
  c.strides = DenseStrides(c.shape);
  if (!c.IsSimple()) return std::nullopt;

  // C's columns must be contiguous, so B is the operand that its last labels come from.
  const bool swapped = a.Has(c.labels.back());
  if (swapped) std::swap(a, b);
  if (a.Has(c.labels.back())) return std::nullopt;
  Contraction result;
  result.shape = c.shape;
  result.b_input = swapped ? 0 : 1;
  const size_t first_column = c.labels.find_last_of(a.labels) + 1;
  for (size_t i = 0; i < c.labels.size(); ++i) {
    const char label = c.labels[i];
    const Contraction::Role role = i >= first_column ? Contraction::kColumn
                                   : b.Has(label)    ? Contraction::kBatch
                                                     : Contraction::kRow;
    result.dimensions.push_back({role, c.shape[i], a.Stride(label), b.Stride(label), c.strides[i]});
  }
  for (const char label : a.labels) {
    if (!c.Has(label))
      result.dimensions.push_back(
          {Contraction::kDepth, a.Size(label), a.Stride(label), b.Stride(label)});
  }
  return result;
}

}  // namespace tenon::kernels
