// The part of CUDA's driver, libcuda.so.1, that the stand-alone program calls. Every function
// returns 0 on success. Contexts and streams are void*. check_headers.cc verifies these too.

#ifndef TENON_TESTS_CUDNN_CUDA_DRIVER_H_
#define TENON_TESTS_CUDNN_CUDA_DRIVER_H_

#include <cstddef>

namespace tenon::cuda {

using Address = unsigned long long;

// A stream that does not wait for the default stream, as TensorFlow's do not.
constexpr unsigned kNonBlocking = 1;

#define TENON_CUDA_FUNCTIONS(X)                                \
  X(cuInit, unsigned)                                          \
  X(cuDeviceGet, int*, int)                                    \
  X(cuDevicePrimaryCtxRetain, void**, int)                     \
  X(cuCtxSetCurrent, void*)                                    \
  X(cuStreamCreate, void**, unsigned)                          \
  X(cuStreamSynchronize, void*)                                \
  X(cuStreamDestroy_v2, void*)                                 \
  X(cuMemAlloc_v2, Address*, size_t)                           \
  X(cuMemFree_v2, Address)                                     \
  X(cuMemsetD8Async, Address, unsigned char, size_t, void*)    \
  X(cuMemcpyHtoDAsync_v2, Address, const void*, size_t, void*) \
  X(cuMemcpyDtoHAsync_v2, void*, Address, size_t, void*)

}  // namespace tenon::cuda

#endif  // TENON_TESTS_CUDNN_CUDA_DRIVER_H_
