// MirrorPad, which pads a tensor with reflections of itself, and its gradient.

#include <algorithm>
#include <utility>

#include "plugin/plan/rules.h"

namespace tenon::plan {
namespace {

constexpr int kMostDimensions = 5;  // As on stock.
// Each part is a step. So many serve the three dimensions of a volume, or two in a gradient.
constexpr size_t kMostParts = 27;

// One dimension: `size` elements, and a margin on either side.
struct Mirror {
  // The first element that each margin reflects.
  int64_t left() const { return edge; }
  int64_t right() const { return size - edge - after; }

  int64_t before, size, after;
  int64_t edge;  // 1 if the reflection leaves out the outermost element.
};

// Returns nothing unless the amounts are valid.
std::optional<std::vector<Mirror>> MirrorsOf(const Op& op, bool is_padded) {
  const int rank = op.in(0).rank();
  const std::optional<Shape> pads = op.in(1).shape == Shape{rank, 2} ? op.Sizes(1) : std::nullopt;
  if (!pads || rank > kMostDimensions) return std::nullopt;
  const int64_t edge = op.node.Get<std::string>("mode") == "REFLECT";
  std::vector<Mirror> mirrors;
  for (int i = 0; i < rank; ++i) {
    const int64_t before = (*pads)[2 * i], after = (*pads)[2 * i + 1], given = op.in(0).shape[i];
    if (std::min(before, after) < 0 || std::max(before, after) > given) return std::nullopt;
    const int64_t size = is_padded ? given - before - after : given;
    if (size < 1 || std::max(before, after) > size - edge) return std::nullopt;
    mirrors.push_back({before, size, after, edge});
  }
  return mirrors;
}

View Backwards(const View& view, int axis, int64_t begin, int64_t size) {
  return view.Slice(axis, begin + size - 1, size, -1);
}

bool MirrorPad(Op& op) {
  const std::optional<std::vector<Mirror>> mirrors = MirrorsOf(op, /*is_padded=*/false);
  if (!mirrors) return false;
  Shape shape;
  for (const Mirror& m : *mirrors) shape.push_back(m.before + m.size + m.after);
  if (!IsReasonable(shape)) return false;
  std::vector<Values::Part> parts = {{op.in(0), View::Dense(-1, shape)}};
  for (int i = 0; i < op.in(0).rank(); ++i) {
    const Mirror& m = (*mirrors)[i];
    for (const auto& [source, place] : std::exchange(parts, {})) {
      if (m.before)
        parts.push_back({Backwards(source, i, m.left(), m.before), place.Slice(i, 0, m.before)});
      if (m.after) {
        parts.push_back(
            {Backwards(source, i, m.right(), m.after), place.Slice(i, m.before + m.size, m.after)});
      }
      parts.push_back({source, place.Slice(i, m.before, m.size)});
    }
  }
  return parts.size() <= kMostParts && op.Return(op.values.Assemble(shape, parts));
}

// A part of the gradient, and the parts of the padded one that add up to it.
struct Sum {
  std::vector<View> terms;
  View place;
};

// Cuts the sum along one dimension, wherever a margin's reflection begins or ends.
void Cut(const Sum& whole, int axis, const Mirror& m, std::vector<Sum>& parts) {
  Shape cuts = {0, m.size};
  if (m.before) cuts.insert(cuts.end(), {m.left(), m.left() + m.before});
  if (m.after) cuts.insert(cuts.end(), {m.right(), m.right() + m.after});
  std::sort(cuts.begin(), cuts.end());
  for (size_t i = 1; i < cuts.size(); ++i) {
    const int64_t begin = cuts[i - 1], end = cuts[i], size = end - begin;
    if (!size) continue;
    Sum& part = parts.emplace_back(Sum{{}, whole.place.Slice(axis, begin, size)});
    for (const View& term : whole.terms) {
      part.terms.push_back(term.Slice(axis, m.before + begin, size));
      if (const int64_t last = m.left() + m.before; begin >= m.left() && end <= last)
        part.terms.push_back(Backwards(term, axis, last - end, size));
      if (const int64_t last = m.right() + m.after; begin >= m.right() && end <= last)
        part.terms.push_back(Backwards(term, axis, m.before + m.size + last - end, size));
    }
  }
}

bool MirrorPadGrad(Op& op) {
  const std::optional<std::vector<Mirror>> mirrors = MirrorsOf(op, /*is_padded=*/true);
  if (!mirrors) return false;
  Shape shape;
  for (const Mirror& m : *mirrors) shape.push_back(m.size);
  std::vector<Sum> sums = {{{op.in(0)}, View::Dense(-1, shape)}};
  for (int i = 0; i < op.in(0).rank(); ++i) {
    for (const Sum& sum : std::exchange(sums, {})) Cut(sum, i, (*mirrors)[i], sums);
    if (sums.size() > kMostParts) return false;
  }
  std::vector<Values::Part> parts;
  for (const auto& [terms, place] : sums) {
    View total = terms[0];
    for (size_t i = 1; i < terms.size(); ++i) total = op.values.Map("AddV2", {total, terms[i]});
    parts.push_back({total, place});
  }
  return op.Return(op.values.Assemble(shape, parts));
}

[[maybe_unused]] const bool kRegistered = RegisterRules({
    {"MirrorPad", {MirrorPad, Rule::kArithmetic}},
    {"MirrorPadGrad", {MirrorPadGrad, Rule::kArithmetic}},
});

}  // namespace
}  // namespace tenon::plan
