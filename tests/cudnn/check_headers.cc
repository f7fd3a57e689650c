// Compiles only if Tenon's declarations of cuDNN and of CUDA's driver match NVIDIA's headers. The
// build has no such headers, so docs/cudnn.md gives the command.

#include <cuda.h>
#include <cudnn.h>

#include <cstddef>
#include <type_traits>

#include "ops/cudnn/api.h"
#include "tests/cudnn/cuda_driver.h"

namespace tenon::cudnn {
namespace {

using cuda::Address;

// The type that Tenon writes for one of NVIDIA's.
template <typename T>
struct Ours {
  using Type = T;
};
template <typename T>
struct Ours<T*> {
  using Type = typename Ours<T>::Type*;
};
template <typename R, typename... Parameters>
struct Ours<R(Parameters...)> {
  using Type = typename Ours<R>::Type(typename Ours<Parameters>::Type...);
};

#define OPAQUE(theirs, ours)                   \
  template <>                                  \
  struct Ours<std::remove_pointer_t<theirs>> { \
    using Type = ours;                         \
  }
#define VALUE(theirs, ours)                      \
  static_assert(sizeof(theirs) == sizeof(ours)); \
  OPAQUE(theirs, ours)
#define FIELD(theirs, their_field, our_field)                                   \
  static_assert(offsetof(theirs, their_field) == offsetof(Rating, our_field) && \
                sizeof(theirs::their_field) == sizeof(Rating::our_field))
#define RATING(theirs)                     \
  FIELD(theirs, algo, algorithm);          \
  FIELD(theirs, status, result);           \
  FIELD(theirs, determinism, determinism); \
  FIELD(theirs, mathType, math);           \
  VALUE(theirs, Rating)

OPAQUE(cudnnHandle_t, Handle);
OPAQUE(cudnnTensorDescriptor_t, TensorDescriptor);
OPAQUE(cudnnFilterDescriptor_t, FilterDescriptor);
OPAQUE(cudnnConvolutionDescriptor_t, ConvolutionDescriptor);
OPAQUE(CUstream, void);
OPAQUE(CUcontext, void);
VALUE(CUresult, int);
VALUE(cudnnStatus_t, Result);
VALUE(cudnnDataType_t, DataType);
VALUE(cudnnTensorFormat_t, Format);
VALUE(cudnnConvolutionMode_t, Mode);
VALUE(cudnnMathType_t, Math);
VALUE(cudnnConvolutionFwdAlgo_t, int);
VALUE(cudnnConvolutionBwdDataAlgo_t, int);
VALUE(cudnnConvolutionBwdFilterAlgo_t, int);
RATING(cudnnConvolutionFwdAlgoPerf_t);
RATING(cudnnConvolutionBwdDataAlgoPerf_t);
RATING(cudnnConvolutionBwdFilterAlgoPerf_t);

#define CONSTANT(theirs, ours) static_assert(theirs == static_cast<int>(ours))
CONSTANT(CUDNN_MAJOR, 9);
CONSTANT(CUDNN_VERSION / 10000, 9);
CONSTANT(CUDNN_STATUS_SUCCESS, Result::kSuccess);
CONSTANT(CUDNN_STATUS_NOT_INITIALIZED, Result::kNotInitialized);
CONSTANT(CUDNN_STATUS_BAD_PARAM, Result::kBadParam);
CONSTANT(CUDNN_STATUS_NOT_SUPPORTED, Result::kNotSupported);
CONSTANT(CUDNN_STATUS_CATEGORY(CUDNN_STATUS_NOT_SUPPORTED_SHAPE), Result::kNotSupported);
CONSTANT(CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED, Result::kHostAllocationFailed);
CONSTANT(CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED, Result::kDeviceAllocationFailed);
CONSTANT(CUDNN_STATUS_EXECUTION_FAILED, Result::kExecutionFailed);
CONSTANT(CUDNN_DATA_FLOAT, DataType::kFloat);
CONSTANT(CUDNN_TENSOR_NHWC, Format::kNhwc);
CONSTANT(CUDNN_CROSS_CORRELATION, Mode::kCrossCorrelation);
CONSTANT(CUDNN_DEFAULT_MATH, Math::kDefault);
CONSTANT(CUDNN_FMA_MATH, Math::kFma);
CONSTANT(CUDNN_NON_DETERMINISTIC, Determinism::kNo);
CONSTANT(CUDNN_DETERMINISTIC, Determinism::kYes);
CONSTANT(CUDA_SUCCESS, 0);
CONSTANT(CU_STREAM_NON_BLOCKING, cuda::kNonBlocking);
static_assert(CUDNN_CONVOLUTION_FWD_ALGO_COUNT <= 8 && CUDNN_CONVOLUTION_BWD_DATA_ALGO_COUNT <= 8 &&
              CUDNN_CONVOLUTION_BWD_FILTER_ALGO_COUNT <= 8);

#define FUNCTION(name, ...) \
  static_assert(std::is_same_v<Ours<decltype(&::name)>::Type, __VA_ARGS__>, #name);
FUNCTION(cudnnGetVersion, decltype(Api::cudnnGetVersion))
FUNCTION(cudnnGetErrorString, decltype(Api::cudnnGetErrorString))
FUNCTION(cudnnGetLastErrorString, decltype(Api::cudnnGetLastErrorString))
#define CUDNN_FUNCTION(name, ...) FUNCTION(name, Result (*)(__VA_ARGS__))
TENON_CUDNN_FUNCTIONS(CUDNN_FUNCTION)
#define CUDA_FUNCTION(name, ...) FUNCTION(name, int (*)(__VA_ARGS__))
TENON_CUDA_FUNCTIONS(CUDA_FUNCTION)

}  // namespace
}  // namespace tenon::cudnn
