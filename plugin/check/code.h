// Names the library and the function at an address.

#ifndef TENON_PLUGIN_CHECK_CODE_H_
#define TENON_PLUGIN_CHECK_CODE_H_

#include <string>

namespace tenon::check {

// Returns the path of the library that holds `address`, or "" if none does.
std::string LibraryAt(const void* address);

// Returns "FUNCTION in LIBRARY+OFFSET", and " at FILE:LINE" if the library has lines. It reads the
// library's file, since a kernel's functions are seldom exported, and so is for reports alone.
std::string DescribeCode(const void* address);

}  // namespace tenon::check

#endif  // TENON_PLUGIN_CHECK_CODE_H_
