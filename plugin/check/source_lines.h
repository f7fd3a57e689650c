// Finds the line of source that an instruction came from.

#ifndef TENON_PLUGIN_CHECK_SOURCE_LINES_H_
#define TENON_PLUGIN_CHECK_SOURCE_LINES_H_

#include <string>

namespace tenon::check {

// Returns "FILE:LINE", or "" if the library does not say or no addr2line is installed. Of inlined
// code it gives the innermost line that is not in an installed header, such as Eigen's.
std::string SourceLine(const std::string& library, const std::string& offset);

}  // namespace tenon::check

#endif  // TENON_PLUGIN_CHECK_SOURCE_LINES_H_
