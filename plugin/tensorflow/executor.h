// An executor that spares a call of a function two hand-overs between threads.

#ifndef TENON_PLUGIN_TENSORFLOW_EXECUTOR_H_
#define TENON_PLUGIN_TENSORFLOW_EXECUTOR_H_

namespace tenon {

// TensorFlow runs a function on its pool of threads while the caller sleeps, which for a small
// model takes longer than the model does. If the function is one region, this executor runs it on
// the calling thread; otherwise it is TensorFlow's own. hooks/direct_calls.py asks for it by name.
void RegisterExecutor();

}  // namespace tenon

#endif  // TENON_PLUGIN_TENSORFLOW_EXECUTOR_H_
