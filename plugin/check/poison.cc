#include "plugin/check/poison.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace tenon::check {
namespace {

// Signalling, so arithmetic changes it. Its halves differ, so no 16-bit constant repeats into it.
constexpr uint32_t kPattern = 0xFFB5FFA7;
constexpr size_t kFewIntegerBytes = 16 << 10;

template <typename Word>
Word PatternAt(size_t offset) {
  return static_cast<Word>((kPattern * uint64_t{0x100000001}) >> (offset % 4 * 8));
}

// Calls `found` with each aligned Word that holds the pattern, until it returns false.
template <typename Word, typename Found>
void Scan(const char* data, size_t bytes, Found found) {
  for (size_t at = 0; at + sizeof(Word) <= bytes; at += sizeof(Word)) {
    Word word;
    std::memcpy(&word, data + at, sizeof word);
    if (word == PatternAt<Word>(at) && !found(at, sizeof word)) return;
  }
}

template <typename Found>
void Scan(const char* data, size_t bytes, size_t element_bytes, Values values, Found found) {
  size_t width = std::min<size_t>(element_bytes, 8);
  if (values == Values::kIntegers)
    width = std::max<size_t>(width, bytes > kFewIntegerBytes ? 8 : 4);
  if (width == 1) return Scan<uint8_t>(data, bytes, found);
  if (width == 2) return Scan<uint16_t>(data, bytes, found);
  if (width == 4) return Scan<uint32_t>(data, bytes, found);
  Scan<uint64_t>(data, bytes, found);
}

}  // namespace

void Poison(char* data, size_t bytes) {
  std::fill_n(reinterpret_cast<uint32_t*>(data), bytes / 4, kPattern);
  for (size_t at = bytes / 4 * 4; at < bytes; ++at) data[at] = PatternAt<uint8_t>(at);
}

std::optional<size_t> FindPoison(const char* data, size_t bytes, size_t element_bytes,
                                 Values values) {
  std::optional<size_t> first;
  Scan(data, bytes, element_bytes, values, [&](size_t at, size_t) {
    first = at / element_bytes;
    return false;
  });
  return first;
}

void ClearPoison(char* data, size_t bytes, size_t element_bytes, Values values) {
  Scan(data, bytes, element_bytes, values, [&](size_t at, size_t width) {
    std::memset(data + at, 0, width);
    return true;
  });
}

}  // namespace tenon::check
