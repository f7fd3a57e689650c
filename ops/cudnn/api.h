// The part of cuDNN 9 that the op calls. It is declared here and opened at run time, so that
// neither the build nor the wheel needs CUDA. tests/cudnn/check_headers.cc compares every
// declaration with NVIDIA's.

#ifndef TENON_OPS_CUDNN_API_H_
#define TENON_OPS_CUDNN_API_H_

#include <cstddef>

#include "ops/cudnn/status.h"

namespace tenon::cudnn {

// cuDNN's opaque objects.
struct Handle;
struct TensorDescriptor;
struct FilterDescriptor;
struct ConvolutionDescriptor;

// The thousands give a result's category, and the rest its detail.
enum class Result {
  kSuccess = 0,
  kNotInitialized = 1001,
  kBadParam = 2000,
  kNotSupported = 3000,
  kHostAllocationFailed = 4003,
  kDeviceAllocationFailed = 4004,
  kExecutionFailed = 5000,
};
enum class DataType { kFloat = 0 };
enum class Format { kNhwc = 1 };
enum class Mode { kCrossCorrelation = 1 };
// The default lets float32 products round to TensorFloat-32, and FMA does not.
enum class Math { kDefault = 0, kFma = 3 };
enum class Determinism { kNo = 0, kYes = 1 };

// Each of the three convolutions numbers its algorithms, and rates them in this one layout.
struct Rating {
  int algorithm;
  Result result;
  float time;
  size_t memory;
  Determinism determinism;
  Math math;
  int reserved[3];
};

// X(name, parameters...) for each function that returns a Result. A CUDA stream is a void*.
// clang-format off
#define TENON_CUDNN_FUNCTIONS(X)                                                                   \
  X(cudnnCreate, Handle**)                                                                         \
  X(cudnnSetStream, Handle*, void*)                                                                \
  X(cudnnCreateTensorDescriptor, TensorDescriptor**)                                               \
  X(cudnnSetTensor4dDescriptorEx, TensorDescriptor*, DataType, int, int, int, int, int, int, int,  \
    int)                                                                                           \
  X(cudnnDestroyTensorDescriptor, TensorDescriptor*)                                               \
  X(cudnnCreateFilterDescriptor, FilterDescriptor**)                                               \
  X(cudnnSetFilter4dDescriptor, FilterDescriptor*, DataType, Format, int, int, int, int)           \
  X(cudnnDestroyFilterDescriptor, FilterDescriptor*)                                               \
  X(cudnnCreateConvolutionDescriptor, ConvolutionDescriptor**)                                     \
  X(cudnnSetConvolution2dDescriptor, ConvolutionDescriptor*, int, int, int, int, int, int, Mode,   \
    DataType)                                                                                      \
  X(cudnnSetConvolutionMathType, ConvolutionDescriptor*, Math)                                     \
  X(cudnnDestroyConvolutionDescriptor, ConvolutionDescriptor*)                                     \
  X(cudnnGetConvolution2dForwardOutputDim, ConvolutionDescriptor*, TensorDescriptor*,              \
    FilterDescriptor*, int*, int*, int*, int*)                                                     \
  X(cudnnSetTensor, Handle*, TensorDescriptor*, void*, const void*)                                \
  X(cudnnTransformTensor, Handle*, const void*, TensorDescriptor*, const void*, const void*,       \
    TensorDescriptor*, void*)                                                                      \
  TENON_CUDNN_PASS(X, Forward, TensorDescriptor*, FilterDescriptor*, TensorDescriptor*)            \
  TENON_CUDNN_PASS(X, BackwardData, FilterDescriptor*, TensorDescriptor*, TensorDescriptor*)       \
  TENON_CUDNN_PASS(X, BackwardFilter, TensorDescriptor*, TensorDescriptor*, FilterDescriptor*)

// The three functions of a convolution that reads an A and a B, and writes a C.
#define TENON_CUDNN_PASS(X, pass, A, B, C)                                                         \
  X(cudnnGetConvolution##pass##Algorithm_v7, Handle*, A, B, ConvolutionDescriptor*, C, int, int*,  \
    Rating*)                                                                                       \
  X(cudnnGetConvolution##pass##WorkspaceSize, Handle*, A, B, ConvolutionDescriptor*, C, int,       \
    size_t*)                                                                                       \
  X(cudnnConvolution##pass, Handle*, const void*, A, const void*, B, const void*,                  \
    ConvolutionDescriptor*, int, void*, size_t, const void*, C, void*)
// clang-format on

// Returns an error that names the call and the result, unless that is success.
Status ToStatus(const char* call, Result result);

// A function of cuDNN whose result cannot be overlooked.
template <typename... Parameters>
struct Function {
  const char* name;
  Result (*address)(Parameters...) = nullptr;

  Status operator()(Parameters... arguments) const { return ToStatus(name, address(arguments...)); }
};

struct Api {
  size_t (*cudnnGetVersion)() = nullptr;
  const char* (*cudnnGetErrorString)(Result) = nullptr;
  void (*cudnnGetLastErrorString)(char*, size_t) = nullptr;
#define TENON_CUDNN_MEMBER(name, ...) Function<__VA_ARGS__> name = {#name};
  TENON_CUDNN_FUNCTIONS(TENON_CUDNN_MEMBER)
#undef TENON_CUDNN_MEMBER
};

// Opens libcudnn.so.9 for good, unless that is done. Thread-safe.
Status Open();

// Open must have succeeded.
const Api& Cudnn();

}  // namespace tenon::cudnn

#endif  // TENON_OPS_CUDNN_API_H_
