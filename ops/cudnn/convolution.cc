#include "ops/cudnn/convolution.h"

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "ops/cudnn/api.h"
#include "ops/cudnn/descriptors.h"
#include "ops/cudnn/geometry.h"

namespace tenon::cudnn {
namespace {

// cuDNN writes `alpha * value + beta * old`, and with a beta of zero does not read the old value.
constexpr float kOne = 1, kZero = 0;

struct Gpu {
  std::mutex mutex;  // A handle serves one thread and one stream at a time.
  Handle* handle = nullptr;
  AlgorithmCache cache;
};

// Never destroyed: cudnnDestroy waits for the GPU, and at exit CUDA may be gone already.
Gpu& GpuOf(const Stream& stream) {
  static std::mutex mutex;
  static auto& gpus = *new std::map<const void*, Gpu>;
  std::lock_guard lock(mutex);
  return gpus[stream.gpu()];
}

// Queues the steps of one call, on a handle that is locked and bound to the stream.
class Call {
 public:
  Call(Gpu& gpu, Stream& stream, const Problem& problem)
      : gpu_(gpu), stream_(stream), problem_(problem), geometry_(problem.geometry) {}

  Status Run(const void* a, const void* b, void* result) {
    if (Elements(geometry_.x()) == 0) {
      // cuDNN refuses empty tensors. Only the filters' gradient has values then: sums of nothing.
      return problem_.pass == Pass::kBackwardFilter ? Zero(geometry_.filters(), result) : Status();
    }
    TENON_CUDNN_TRY(Describe(geometry_, problem_.math, descriptors_));
    if (problem_.pass == Pass::kForward) return Forward(a, b, result);
    if (problem_.pass == Pass::kBackwardData) return BackwardData(a, b, result);
    return BackwardFilter(a, b, result);
  }

 private:
  Status Forward(const void* x, const void* filters, void* y) {
    TENON_CUDNN_TRY(Extend(x));
    TENON_CUDNN_TRY(ToOhwi(filters));
    return Launch(Cudnn().cudnnConvolutionForward, descriptors_.x, x, descriptors_.filters, filters,
                  descriptors_.y, y);
  }

  Status BackwardData(const void* filters, const void* dy, void* dx) {
    TENON_CUDNN_TRY(ToOhwi(filters));
    void* extended = dx;
    if (geometry_.uneven()) TENON_CUDNN_TRY(Allocate(geometry_.extended_x(), extended));
    TENON_CUDNN_TRY(Launch(Cudnn().cudnnConvolutionBackwardData, descriptors_.filters, filters,
                           descriptors_.y, dy, descriptors_.x, extended));
    if (!geometry_.uneven()) return {};
    return Copy(InExtended(), extended, ChannelsLast(geometry_.x()), dx);
  }

  Status BackwardFilter(const void* x, const void* dy, void* dfilters) {
    TENON_CUDNN_TRY(Extend(x));
    void* ohwi = nullptr;
    TENON_CUDNN_TRY(Allocate(geometry_.filters(), ohwi));
    TENON_CUDNN_TRY(Launch(Cudnn().cudnnConvolutionBackwardFilter, descriptors_.x, x,
                           descriptors_.y, dy, descriptors_.filters, ohwi));
    return Copy(ChannelsFirst(FiltersAsImage()), ohwi, ChannelsLast(FiltersAsImage()), dfilters);
  }

  // If the padding is uneven, points `x` at a copy that ends with the further zeros.
  Status Extend(const void*& x) {
    if (!geometry_.uneven()) return {};
    void* extended = nullptr;
    TENON_CUDNN_TRY(Allocate(geometry_.extended_x(), extended));
    TENON_CUDNN_TRY(Zero(geometry_.extended_x(), extended));
    TENON_CUDNN_TRY(Copy(ChannelsLast(geometry_.x()), x, InExtended(), extended));
    x = extended;
    return {};
  }

  View InExtended() const { return Corner(geometry_.x(), geometry_.extended_x()); }

  // Points `filters` at a copy in cuDNN's layout.
  Status ToOhwi(const void*& filters) {
    void* ohwi = nullptr;
    TENON_CUDNN_TRY(Allocate(geometry_.filters(), ohwi));
    TENON_CUDNN_TRY(
        Copy(ChannelsLast(FiltersAsImage()), filters, ChannelsFirst(FiltersAsImage()), ohwi));
    filters = ohwi;
    return {};
  }

  // Take the filters for one image whose channels are their outputs. From HWIO to OHWI is then from
  // NHWC to NCHW, which is cuDNN's commonest transform.
  Shape FiltersAsImage() const {
    const auto [h, w, i, o] = geometry_.filters();
    return {1, h * w, i, o};
  }

  template <typename Convolution, typename A, typename B, typename C>
  Status Launch(const Convolution& convolution, const A& a_descriptor, const void* a,
                const B& b_descriptor, const void* b, const C& c_descriptor, void* c) {
    Algorithm algorithm;
    void* workspace = nullptr;
    TENON_CUDNN_TRY(Choose(algorithm, workspace));
    return convolution(gpu_.handle, &kOne, a_descriptor.get(), a, b_descriptor.get(), b,
                       descriptors_.convolution.get(), algorithm.number, workspace,
                       algorithm.workspace_bytes, &kZero, c_descriptor.get(), c);
  }

  // Takes the best algorithm whose workspace can be had.
  Status Choose(Algorithm& chosen, void*& workspace) {
    std::vector<Algorithm> algorithms;
    TENON_CUDNN_TRY(gpu_.cache.Find(gpu_.handle, problem_, descriptors_, algorithms));
    // Algorithms round differently, so a repeatable result must not depend on free memory.
    if (problem_.deterministic) algorithms.resize(1);
    Status status;
    for (const Algorithm& algorithm : algorithms) {
      chosen = algorithm;
      if (algorithm.workspace_bytes == 0) return {};
      const bool optional = &algorithm != &algorithms.back();
      status = stream_.Allocate(algorithm.workspace_bytes, optional, workspace);
      if (status.code != Code::kResourceExhausted) return status;
    }
    return {status.code, "no memory for cuDNN's workspace of " +
                             std::to_string(chosen.workspace_bytes) + " bytes: " + status.message};
  }

  Status Allocate(const Shape& shape, void*& address) {
    return stream_.Allocate(Elements(shape) * sizeof(float), /*optional=*/false, address);
  }

  Status Zero(const Shape& shape, void* address) {
    // A fill needs no layout, and cuDNN's is reported to be far slower for NHWC.
    Owned<TensorDescriptor> descriptor;
    TENON_CUDNN_TRY(Describe(ChannelsFirst(shape), descriptor));
    return Cudnn().cudnnSetTensor(gpu_.handle, descriptor.get(), address, &kZero);
  }

  Status Copy(const View& from_view, const void* from, const View& to_view, void* to) {
    Owned<TensorDescriptor> source, target;
    TENON_CUDNN_TRY(Describe(from_view, source));
    TENON_CUDNN_TRY(Describe(to_view, target));
    return Cudnn().cudnnTransformTensor(gpu_.handle, &kOne, source.get(), from, &kZero,
                                        target.get(), to);
  }

  Gpu& gpu_;
  Stream& stream_;
  const Problem& problem_;
  const Geometry& geometry_;
  Descriptors descriptors_;
};

Status Wait(Stream& stream, const std::string& blame) {
  const Status status = stream.Wait();
  if (status.ok()) return {};
  return {Code::kInternal, "TENON_CUDNN_SYNC: " + blame + ": " + status.message};
}

}  // namespace

Status Convolve(Stream& stream, const Problem& problem, const void* a, const void* b, void* result,
                bool synchronous) {
  // cuDNN would take null for the default stream, which runs in no order with the owner's.
  if (!stream.native()) {
    return {Code::kFailedPrecondition,
            "tensorflow_tenon.cudnn needs an NVIDIA GPU, but this device has no CUDA stream"};
  }
  TENON_CUDNN_TRY(Open());
  Gpu& gpu = GpuOf(stream);
  // The lock covers both waits, so that no other call's work falls between them.
  std::lock_guard lock(gpu.mutex);
  if (synchronous) TENON_CUDNN_TRY(Wait(stream, "an earlier op failed, before this one began"));
  if (!gpu.handle) {
    Handle* handle = nullptr;
    TENON_CUDNN_TRY(Cudnn().cudnnCreate(&handle));
    gpu.handle = handle;
  }
  // On every call, since a GPU may have several streams.
  TENON_CUDNN_TRY(Cudnn().cudnnSetStream(gpu.handle, stream.native()));
  TENON_CUDNN_TRY(Call(gpu, stream, problem).Run(a, b, result));
  return synchronous ? Wait(stream, "this op failed, on a stream that was sound before") : Status();
}

}  // namespace tenon::cudnn
