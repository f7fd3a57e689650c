#include "plugin/plan/translate.h"

#include <algorithm>

namespace tenon::plan {
namespace {

// Innermost first, and joined where the second array allows. Fails unless the first is dense.
bool Simplify(std::vector<Level>& levels) {
  std::sort(levels.begin(), levels.end(), [](auto& a, auto& b) { return a.from < b.from; });
  std::vector<Level> joined;
  int64_t count = 1;
  for (const Level& level : levels) {
    if (level.size == 1) continue;
    if (level.from != count) return false;
    count *= level.size;
    if (!joined.empty() && level.to == joined.back().to * joined.back().size) {
      joined.back().size *= level.size;
    } else {
      joined.push_back(level);
    }
  }
  levels = joined.empty() ? std::vector<Level>{{1, 1, 0}} : joined;
  return true;
}

}  // namespace

std::vector<Level> LevelsOf(const View& from, const View& to) {
  std::vector<Level> levels;
  for (int i = 0; i < from.rank(); ++i)
    levels.push_back({from.shape[i], from.strides[i], to.strides[i]});
  return levels;
}

std::optional<View> Translate(const View& view, std::vector<Level> levels, const View& origin,
                              std::optional<Cut>& cut) {
  if (!Simplify(levels) || view.offset >= levels.back().from * levels.back().size)
    return std::nullopt;
  View result{origin.value, view.shape, Shape(view.rank()), origin.offset};
  Shape highest;  // By level, the largest index that the view reaches.
  for (const Level& level : levels) {
    highest.push_back(view.offset / level.from % level.size);
    result.offset += highest.back() * level.to;
  }
  for (int axis = 0; axis < view.rank(); ++axis) {
    const int64_t stride = view.strides[axis], size = view.shape[axis];
    if (stride == 0 || size == 1) continue;
    size_t i = levels.size() - 1;
    while (i > 0 && levels[i].from > stride) --i;
    if (stride < 0 || stride % levels[i].from) return std::nullopt;
    const int64_t step = stride / levels[i].from, inner = levels[i].size / step;
    highest[i] += (size - 1) * step;
    if (highest[i] >= levels[i].size) {
      if (levels[i].size % step == 0 && size > inner && size % inner == 0) cut = {axis, inner};
      return std::nullopt;
    }
    result.strides[axis] = step * levels[i].to;
  }
  return result;
}

}  // namespace tenon::plan
