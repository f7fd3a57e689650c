#include "plugin/compute/attention/scores.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "plugin/compute/isa.h"
#include "plugin/compute/philox.h"
#include "plugin/compute/softmax.h"
#include "plugin/compute/tile_functions.h"

namespace tenon::attention {
namespace {

// Several such tiles fit the first-level cache.
constexpr int64_t kTileFloats = 1024;
constexpr int64_t kLine = 16;

// Makes one op of (g - RowSum(g * y)) * z. The three before it become literals, which cost nothing.
void JoinSoftmaxGradients(std::vector<Op>& ops, const std::vector<int>& kept) {
  std::vector<int> uses(ops.size());
  for (const Op& op : ops) {
    for (const int argument : op.arguments) ++uses[argument];
  }
  for (const int op : kept) ++uses[op];
  const auto is = [](const Op& op, std::string_view name) {
    return op.kind == Op::kFunction && op.function->name == name;
  };
  for (Op& last : ops) {
    for (int side = 0; side < 2 && is(last, "Mul"); ++side) {
      const int difference = last.arguments[side], z = last.arguments[1 - side];
      if (!is(ops[difference], "Sub")) continue;
      const int g = ops[difference].arguments[0], sum = ops[difference].arguments[1];
      if (ops[sum].kind != Op::kRowSum) continue;
      const int product = ops[sum].arguments[0];
      if (!is(ops[product], "Mul") || uses[product] + uses[sum] + uses[difference] > 3) continue;
      const std::vector<int>& factors = ops[product].arguments;
      const std::vector<int> arguments = {g, factors[factors[0] == g], z};
      const auto is_number = [&](int op) { return ops[op].kind == Op::kLiteral; };
      if ((factors[0] != g && factors[1] != g) ||
          std::any_of(arguments.begin(), arguments.end(), is_number)) {
        continue;
      }
      ops[product] = ops[sum] = ops[difference] = {Op::kLiteral};
      last = {Op::kSoftmaxGradient, arguments};
    }
  }
}

}  // namespace

int64_t Scores::Pitch(int64_t keys, bool is_read_down) {
  return RoundUp(keys, kMaxLanes) | (is_read_down ? kLine : 0);
}

Scores::Scores(std::vector<Op> ops, const std::vector<int>& kept, int64_t most_queries,
               int64_t keys)
    : ops_(std::move(ops)), places_(ops_.size()) {
  JoinSoftmaxGradients(ops_, kept);
  const int count = static_cast<int>(ops_.size());
  std::vector<int> last_uses(count);
  for (int i = 0; i < count; ++i) {
    for (const int argument : ops_[i].arguments) last_uses[argument] = i;
  }
  for (const int op : kept) last_uses[op] = count;

  // A load may write a vector past the end of its row.
  const int64_t pitch = Pitch(keys, true);
  const int64_t sizes[] = {std::max(pitch, kTileFloats) + kMaxLanes,
                           most_queries * pitch + kMaxLanes};
  const auto add = [&](int64_t size) { return std::exchange(floats_, floats_ + size); };
  std::vector<int64_t> unused[2];  // Offsets, by is_whole.
  for (int i = 0; i < count; ++i) {
    const Op& op = ops_[i];
    Place& place = places_[i];
    place.is_whole = op.kind == Op::kDot || last_uses[i] == count;
    place.is_same_in_all_rows =
        !place.is_whole && op.kind != Op::kUniform &&
        (op.kind != Op::kLoad || op.first.queries.is_constant()) &&
        std::all_of(op.arguments.begin(), op.arguments.end(),
                    [&](int argument) { return places_[argument].is_same_in_all_rows; });
    for (const int argument : op.arguments) {
      if (last_uses[argument] != i || places_[argument].is_same_in_all_rows) continue;
      last_uses[argument] = -1;
      unused[places_[argument].is_whole].push_back(places_[argument].offset);
    }
    std::vector<int64_t>& offsets = unused[place.is_whole];
    if (op.kind == Op::kLiteral && !place.is_whole) {
      place.offset = add(kMaxLanes);
    } else if (op.kind == Op::kDot || place.is_same_in_all_rows || offsets.empty() ||
               (op.kind == Op::kLoad && place.is_whole)) {
      place.offset = add(sizes[place.is_whole]);
    } else {
      place.offset = offsets.back();
      offsets.pop_back();
    }
  }
}

void Scores::Compute(int index, const void* const* inputs, const Block& rows,
                     float* const* tiles) const {
  const Op& op = ops_[index];
  float* const tile = tiles[index];
  const int64_t height = rows.queries.size(), width = rows.keys.size();
  switch (op.kind) {
    case Op::kLiteral:
      std::fill_n(tile, kMaxLanes, op.literal);
      return;
    case Op::kDot:
      return;
    case Op::kSoftmax:
      return SoftmaxOfRows(tiles[op.arguments[0]], height, width, rows.pitch, tile);
    case Op::kRowSum:
      return SpreadSumsOfRows(tiles[op.arguments[0]], height, width, rows.pitch, tile);
    case Op::kSoftmaxGradient:
      return SoftmaxGradientOfRows(tiles[op.arguments[0]], tiles[op.arguments[1]],
                                   tiles[op.arguments[2]], height, width, rows.pitch, tile);
    case Op::kFunction: {
      const float* arguments[3] = {};
      unsigned repeats = 0;
      for (size_t i = 0; i < op.arguments.size(); ++i) {
        arguments[i] = tiles[op.arguments[i]];
        if (ops_[op.arguments[i]].kind == Op::kLiteral) repeats |= 1 << i;
      }
      return op.function->function(arguments[0], arguments[1], arguments[2], repeats,
                                   height * rows.pitch, tile);
    }
    case Op::kLoad:
    case Op::kUniform:
      break;
  }
  const Array& array = op.first;
  const int64_t corner = array.batches.Offset(rows.batch) + rows.keys.begin * array.key_step;
  const auto load = TileFunctions::Get().load[static_cast<int>(op.type)];
  for (int64_t row = 0; row < height; ++row) {
    const int64_t offset = corner + array.queries.Offset(rows.queries.begin + row);
    if (op.kind == Op::kUniform) {
      DrawUniform(Philox::From(inputs[array.buffer], inputs[op.second.buffer]), offset, width,
                  tile + row * rows.pitch);
    } else {
      load(static_cast<const char*>(inputs[array.buffer]) + offset * SizeOf(op.type),
           {1, width, 0, array.key_step}, tile + row * rows.pitch);
    }
  }
}

void Scores::Run(const void* const* inputs, const Block& block, float* memory) const {
  const int64_t height = std::max<int64_t>(1, kTileFloats / block.pitch);
  float* tiles[kMostOps];
  Block rows = block;
  for (int64_t top = 0; top < block.queries.size(); top += height) {
    rows.queries.begin = block.queries.begin + top;
    rows.queries.end = std::min(rows.queries.begin + height, block.queries.end);
    for (int i = 0; i < static_cast<int>(ops_.size()); ++i) {
      tiles[i] = MatrixOf(i, memory) + (places_[i].is_whole ? top * block.pitch : 0);
      if (top == 0 || !places_[i].is_same_in_all_rows) Compute(i, inputs, rows, tiles);
    }
  }
}

}  // namespace tenon::attention
