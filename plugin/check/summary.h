// What checked mode tells the user: each fault at once, and the totals and the verdict at exit.

#ifndef TENON_PLUGIN_CHECK_SUMMARY_H_
#define TENON_PLUGIN_CHECK_SUMMARY_H_

#include <string>

namespace tenon::check {

// Leaves out ops that only carry values, which say nothing about what was checked.
void CountOp(const std::string& op, bool checked);

// For a kernel that is not TensorFlow's and runs where nothing can check it.
void NoteUnchecked(const std::string& op, const std::string& where);

void PrintFault(const std::string& report);

// A process that would exit with 0 exits with 1 if it had a fault, checked nothing, or left a
// user's kernel unchecked. Under `tenon check`, which sets TENON_CHECK_LOG, that command judges all
// the processes together.
void SummarizeAtExit();

}  // namespace tenon::check

#endif  // TENON_PLUGIN_CHECK_SUMMARY_H_
