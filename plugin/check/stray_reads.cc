#include "plugin/check/stray_reads.h"

#include <cstdint>
#include <cstring>

#include "plugin/check/check.h"

namespace tenon::check {
namespace {

// Repeated, this is a quiet NaN in 16, 32 and 64 bits, which arithmetic hands on unchanged.
constexpr uint16_t kNaN = 0xFFFD;
// Huge numbers of either sign in every type, since a maximum or a comparison may drop a NaN.
constexpr uint16_t kHuge[] = {0x7B7B, 0xFB7B};
// A kernel that picks one of two results at random passes so many rounds once in 2^24 times.
constexpr int kConfirmations = 12;

void Surround(const std::vector<View>& inputs, uint16_t mark) {
  for (const View& input : inputs) TheHeap().SetMarks(input.data, {mark, mark});
}

// With either sign, as a float or a double.
bool IsSurroundingNaN(uint64_t word, size_t bytes) {
  const uint64_t magnitude = ~uint64_t{0} >> (65 - 8 * bytes);
  return ((word ^ kNaN * uint64_t{0x0001000100010001}) & magnitude) == 0;
}

// Tries one side of one input at a time.
std::string Culprit(const std::vector<View>& inputs, uint16_t mark,
                    const std::function<bool()>& differs) {
  for (const View& input : inputs) {
    Surround(inputs, kNaN);
    TheHeap().SetMarks(input.data, {kNaN, mark});
    if (differs()) return "past the end of " + input.name;
    TheHeap().SetMarks(input.data, {mark, kNaN});
    if (differs()) return "before the start of " + input.name;
  }
  return "outside its inputs";
}

}  // namespace

void SurroundWithNaNs(const std::vector<View>& inputs) { Surround(inputs, kNaN); }

std::string FindSurroundingNaN(const std::vector<View>& outputs) {
  for (const View& output : outputs) {
    const size_t bytes = std::min<size_t>(output.element_bytes, 8);
    if (output.values != Values::kFloats || bytes < 4) continue;  // 16 bits may match by chance.
    for (size_t at = 0; at < output.bytes; at += bytes) {
      uint64_t word = 0;
      std::memcpy(&word, output.data + at, bytes);
      if (!IsSurroundingNaN(word, bytes)) continue;
      return "read outside its inputs: what lies beside them has reached " + output.name +
             ", at element " + std::to_string(at / output.element_bytes);
    }
  }
  return "";
}

std::string FindReadThatChangesResult(const std::vector<View>& inputs, const std::string& result,
                                      const std::function<std::string()>& run_again) {
  const auto differs = [&] { return run_again() != result; };
  const auto differs_with = [&](uint16_t mark) {
    Surround(inputs, mark);
    return differs();
  };
  for (const uint16_t mark : kHuge) {
    int rounds = 0;
    while (rounds < kConfirmations && differs_with(mark) && !differs_with(kNaN)) ++rounds;
    if (rounds == kConfirmations)
      return "read " + Culprit(inputs, mark, differs) + ": its result depends on what lies there";
  }
  return "";
}

}  // namespace tenon::check
