#include "plugin/kernels/byte_table.h"

#include <utility>

namespace tenon::kernels {

bool ByteTable::UnpacksNibbles(DType type) const {
  const int sign = type == DType::kInt8 ? 8 : 0;
  bool does = fields.size() == 2 && IsByte(type);
  for (int byte = 0; byte < 256 && does; ++byte) {
    does = fields[0][byte] == static_cast<uint8_t>(((byte & 15) ^ sign) - sign) &&
           fields[1][byte] == static_cast<uint8_t>(((byte >> 4) ^ sign) - sign);
  }
  return does;
}

Step LookUpStep(ByteTable table, int64_t count, DType type) {
  const int64_t width = table.fields.size();
  Step step{type, {count, width}};
  step.byte_table = std::make_shared<const ByteTable>(std::move(table));
  step.run = [table = step.byte_table, count, width](const Call& call) {
    call.workers.ParallelRanges(count, 2 * width, [&](int64_t begin, int64_t end) {
      const uint8_t* const from = call.input<uint8_t>(0);
      for (int64_t j = 0; j < width; ++j) {
        const uint8_t* const field = table->fields[j].data();
        uint8_t* __restrict const to = static_cast<uint8_t*>(call.output) + j;
        for (int64_t i = begin; i < end; ++i) to[i * width] = field[from[i]];
      }
    });
    return true;
  };
  return step;
}

}  // namespace tenon::kernels
