// Traces fatal signals to the op that is running.

#ifndef TENON_PLUGIN_CHECK_SIGNALS_H_
#define TENON_PLUGIN_CHECK_SIGNALS_H_

namespace tenon::check {

// Call it before each op: Python's faulthandler may have taken the signals since, and each thread
// needs a stack on which to report that its own overflowed. A signal is reported, then passed to
// the handler before ours, unless it was an access that the heap can let through.
void CatchSignals();

}  // namespace tenon::check

#endif  // TENON_PLUGIN_CHECK_SIGNALS_H_
