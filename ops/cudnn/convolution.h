// A float32 convolution and its gradients, queued on somebody else's CUDA stream.

#ifndef TENON_OPS_CUDNN_CONVOLUTION_H_
#define TENON_OPS_CUDNN_CONVOLUTION_H_

#include <cstddef>

#include "ops/cudnn/algorithms.h"
#include "ops/cudnn/status.h"

namespace tenon::cudnn {

// What one call borrows from the owner of the GPU.
class Stream {
 public:
  virtual ~Stream() = default;

  // The same value for all streams of one GPU, for as long as the process lives.
  virtual const void* gpu() const = 0;
  // The cudaStream_t on which the inputs are produced and the output is consumed.
  virtual void* native() const = 0;
  // Gives device memory that stays valid for all that the call queues. With `optional`, the call
  // has another way, so the owner should not wait for memory to come free.
  virtual Status Allocate(size_t bytes, bool optional, void*& address) = 0;
  // Blocks until the stream is empty, and returns any fault of its work.
  virtual Status Wait() = 0;
};

// Queues `result` from `a` and `b`, which are dense device tensors in TensorFlow's layouts:
//
//   pass             a        b               result
//   kForward         x        filters         y
//   kBackwardData    filters  y's gradient    x's gradient
//   kBackwardFilter  x        y's gradient    filters' gradient
//
// With `synchronous`, it waits before and after its work, and an error says on which side a fault
// arose. The GPU's CUDA context must be current on this thread. Thread-safe.
Status Convolve(Stream& stream, const Problem& problem, const void* a, const void* b, void* result,
                bool synchronous);

}  // namespace tenon::cudnn

#endif  // TENON_OPS_CUDNN_CONVOLUTION_H_
