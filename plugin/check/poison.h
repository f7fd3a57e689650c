// The pattern in memory that nothing has written. It is a NaN as float, half and bfloat16.

#ifndef TENON_PLUGIN_CHECK_POISON_H_
#define TENON_PLUGIN_CHECK_POISON_H_

#include <cstddef>
#include <optional>

namespace tenon::check {

enum class Values { kFloats, kBools, kIntegers };

// `data` is aligned to four bytes, here and below.
void Poison(char* data, size_t bytes);

// Returns the first element that still holds the pattern. An integer can hold it by chance, so
// it must fill four bytes, or eight in more than 16 KiB of integers.
std::optional<size_t> FindPoison(const char* data, size_t bytes, size_t element_bytes,
                                 Values values);

// Zeroes all that FindPoison would find, so that an op which copies them is not blamed as well.
void ClearPoison(char* data, size_t bytes, size_t element_bytes, Values values);

}  // namespace tenon::check

#endif  // TENON_PLUGIN_CHECK_POISON_H_
