// cuDNN's functions, simulated. Each checks its arguments at once, and queues its work on the
// handle's stream. It is stricter than cuDNN, which would let a wrong stream pass.

#include <algorithm>
#include <cstdio>
#include <functional>
#include <limits>
#include <mutex>
#include <set>
#include <thread>
#include <utility>

#include "ops/cudnn/api.h"
#include "tests/cudnn/simulator/arithmetic.h"
#include "tests/cudnn/simulator/state.h"

#define ENTER() \
  if (const int injected = Enter(__func__)) return static_cast<Result>(injected)
#define REQUIRE(condition, complaint) \
  if (!(condition)) return last_message = complaint, Result::kBadParam
#define TRY(call) \
  if (const Result result = (call); result != Result::kSuccess) return result

namespace tenon::cudnn {

using namespace ::simulator;

struct Handle {
  std::mutex mutex;
  std::optional<int> gpu;  // That of its first stream.
  driver::Stream* stream = nullptr;
  std::thread::id binder;
};
struct TensorDescriptor : Layout {};
struct FilterDescriptor : Layout {};
struct ConvolutionDescriptor {
  Window window = {};
  Math math = Math::kDefault;
};

namespace {

constexpr Result kSuccess = Result::kSuccess;

// The algorithms, in the order of their ratings.
enum { kRatedUnsupported = 5, kSizeUnsupported = 4, kFast = 0, kSteady = 1, kFrugal = 2 };

thread_local const char* last_message = "";

std::mutex objects_mutex;
std::set<const void*>& objects = *new std::set<const void*>;

template <typename Object>
Result Create(Object** object, const char* counter) {
  Add(counter, 1);
  std::lock_guard lock(objects_mutex);
  objects.insert(*object = new Object);
  return kSuccess;
}

bool Alive(const void* object) {
  std::lock_guard lock(objects_mutex);
  return objects.count(object);
}

template <typename Descriptor>
Result Destroy(Descriptor* descriptor) {
  REQUIRE(Alive(descriptor), "bad descriptor");
  Add("descriptors", -1);
  std::lock_guard lock(objects_mutex);
  objects.erase(descriptor);
  delete descriptor;
  return kSuccess;
}

bool Described(const Layout* layout) { return Alive(layout) && layout->sizes[0] > 0; }

bool Positive(const Index& values) { return *std::min_element(values.begin(), values.end()) > 0; }

Index NhwcStrides(const Index& sizes) {
  const auto [n, c, h, w] = sizes;
  return {h * w * c, 1, w * c, c};
}

bool Overwrites(const void* alpha, const void* beta) {
  return *static_cast<const float*>(alpha) == 1 && *static_cast<const float*>(beta) == 0;
}

Result BoundStream(Handle* handle, driver::Stream*& stream) {
  REQUIRE(Alive(handle), "bad handle");
  std::this_thread::yield();  // Lets in any thread that no lock keeps out.
  std::lock_guard lock(handle->mutex);
  REQUIRE(handle->stream, "wrong stream: none was set");
  REQUIRE(handle->binder == std::this_thread::get_id(), "wrong stream: another thread set it");
  stream = handle->stream;
  return kSuccess;
}

Result Queue(Handle* handle, std::function<mini::Status()> work) {
  driver::Stream* stream;
  TRY(BoundStream(handle, stream));
  driver::AddHostCallback(stream, [stream, work = std::move(work)] {
    MINI_RETURN_IF_ERROR(driver::GetStatus(stream));
    return work();
  });
  return kSuccess;
}

Result OutputSizes(const ConvolutionDescriptor* convolution, const Layout* x, const Layout* w,
                   Index& y) {
  REQUIRE(Alive(convolution) && convolution->window.strides[0] && Described(x) && Described(w),
          "bad descriptor");
  REQUIRE(x->sizes[1] == w->sizes[1], "bad descriptor: the channels differ");
  y = {x->sizes[0], w->sizes[0]};
  for (const int axis : {0, 1}) {
    const auto& [pads, strides] = convolution->window;
    const int64_t room = x->sizes[axis + 2] + 2 * pads[axis] - w->sizes[axis + 2];
    REQUIRE(room >= 0, "bad descriptor: the window does not fit");
    y[axis + 2] = 1 + room / strides[axis];
  }
  return kSuccess;
}

// A convolution's descriptors, by role.
struct Operands {
  Role result;
  const Layout *x, *w, *y;
  const ConvolutionDescriptor* convolution;
};

Result Check(Handle* handle, const Operands& operands) {
  const auto [role, x, w, y, convolution] = operands;
  driver::Stream* stream;
  TRY(BoundStream(handle, stream));
  Index sizes;
  TRY(OutputSizes(convolution, x, w, sizes));
  REQUIRE(Described(y) && y->sizes == sizes, "bad descriptor: the output's sizes");
  REQUIRE(x->strides == NhwcStrides(x->sizes) && y->strides == NhwcStrides(y->sizes),
          "bad descriptor: NHWC filters need dense NHWC tensors");
  return kSuccess;
}

bool Deterministic(const Operands& operands, int algorithm) {
  return !Get("no_determinism") && (operands.result == kY || algorithm != kFast);
}

// Like cuDNN's, these ratings hold failures and repeats, and are for math that was not asked for.
Result Rate(Handle* handle, const Operands& operands, int room, int* count, Rating* ratings) {
  TRY(Check(handle, operands));
  *count = 0;
  for (const int algorithm :
       {kRatedUnsupported, kSizeUnsupported, kFast, kFast, kSteady, kFrugal}) {
    if (*count == room) break;
    const Result result = algorithm == kRatedUnsupported ? Result::kNotSupported : kSuccess;
    const auto determinism = static_cast<Determinism>(Deterministic(operands, algorithm));
    ratings[(*count)++] = {algorithm, result, -1, /*memory=*/1, determinism, static_cast<Math>(2)};
  }
  return kSuccess;
}

Result Size(Handle* handle, const Operands& operands, int algorithm, size_t* bytes) {
  TRY(Check(handle, operands));
  REQUIRE(algorithm != kRatedUnsupported, "the algorithm was rated as unsupported");
  if (algorithm == kSizeUnsupported) return Result::kNotSupported;
  *bytes = (algorithm == kFrugal ? 0 : 1001) + Get("workspace_" + std::to_string(algorithm));
  return kSuccess;
}

Result Run(Handle* handle, const Operands& operands, const void* x, const void* w, const void* y,
           int algorithm, void* workspace, size_t bytes, const void* alpha, const void* beta) {
  size_t needed;
  TRY(Size(handle, operands, algorithm, &needed));
  REQUIRE(bytes >= needed && (workspace || !needed), "short workspace");
  REQUIRE(Overwrites(alpha, beta), "only an alpha of 1 and a beta of 0 are simulated");
  Add("algorithm_" + std::to_string(algorithm), 1);
  std::array<Tensor, 3> tensors = {{{*operands.x, x}, {*operands.w, w}, {*operands.y, y}}};
  if (Get("illegal_access")) tensors[operands.result].address = nullptr;
  const bool steady = Deterministic(operands, algorithm);
  return Queue(handle, [=, role = operands.result, convolution = *operands.convolution] {
    if (needed) {
      const std::string scribble(needed, '\xff');
      MINI_RETURN_IF_ERROR(
          driver::CopyNow(driver::Direction::kToDevice, workspace, scribble.data(), needed));
    }
    Add("computed", 1);
    const Rounding rounding = {convolution.math != Math::kFma, !steady && Get("computed") % 2};
    return simulator::Convolve(tensors, role, convolution.window, rounding);
  });
}

}  // namespace

extern "C" {

// A definition that differs from the op's declaration does not compile.
#define DECLARE(name, ...) Result name(__VA_ARGS__);
TENON_CUDNN_FUNCTIONS(DECLARE)

size_t cudnnGetVersion() { return Get("version") ? Get("version") : 90300; }

const char* cudnnGetErrorString(Result result) {
  thread_local char text[32];
  std::snprintf(text, sizeof(text), "SIMULATED_STATUS_%d", static_cast<int>(result));
  return text;
}

void cudnnGetLastErrorString(char* message, size_t size) {
  std::snprintf(message, size, "%s", std::exchange(last_message, ""));
}

Result cudnnCreate(Handle** handle) {
  ENTER();
  return Create(handle, "handles");
}

Result cudnnSetStream(Handle* handle, void* stream) {
  ENTER();
  REQUIRE(Alive(handle), "bad handle");
  const std::optional<int> gpu = GpuOf(stream);
  REQUIRE(gpu, "wrong stream: not a compute stream");
  std::lock_guard lock(handle->mutex);
  REQUIRE(handle->gpu.value_or(*gpu) == *gpu, "wrong stream: of another GPU than the handle");
  handle->gpu = gpu;
  handle->stream = static_cast<driver::Stream*>(stream);
  handle->binder = std::this_thread::get_id();
  return kSuccess;
}

#define DEFINE_LIFETIME(Descriptor)                         \
  Result cudnnCreate##Descriptor(Descriptor** descriptor) { \
    ENTER();                                                \
    return Create(descriptor, "descriptors");               \
  }                                                         \
  Result cudnnDestroy##Descriptor(Descriptor* descriptor) { \
    TRY(Destroy(descriptor));                               \
    return static_cast<Result>(Enter(__func__));            \
  }
DEFINE_LIFETIME(TensorDescriptor)
DEFINE_LIFETIME(FilterDescriptor)
DEFINE_LIFETIME(ConvolutionDescriptor)

Result cudnnSetTensor4dDescriptorEx(TensorDescriptor* descriptor, DataType type, int n, int c,
                                    int h, int w, int n_stride, int c_stride, int h_stride,
                                    int w_stride) {
  ENTER();
  const Layout layout = {{n, c, h, w}, {n_stride, c_stride, h_stride, w_stride}};
  REQUIRE(Alive(descriptor) && type == DataType::kFloat && Positive(layout.sizes) &&
              Positive(layout.strides),
          "bad descriptor");
  if (1.0 * n * c * h * w > std::numeric_limits<int>::max()) return Result::kNotSupported;
  *descriptor = {layout};
  return kSuccess;
}

Result cudnnSetFilter4dDescriptor(FilterDescriptor* descriptor, DataType type, Format format, int k,
                                  int c, int h, int w) {
  ENTER();
  const Index sizes = {k, c, h, w};
  REQUIRE(
      Alive(descriptor) && type == DataType::kFloat && format == Format::kNhwc && Positive(sizes),
      "bad descriptor");
  *descriptor = {{sizes, NhwcStrides(sizes)}};
  return kSuccess;
}

Result cudnnSetConvolution2dDescriptor(ConvolutionDescriptor* descriptor, int pad_h, int pad_w,
                                       int stride_h, int stride_w, int dilation_h, int dilation_w,
                                       Mode mode, DataType type) {
  ENTER();
  REQUIRE(Alive(descriptor) && pad_h >= 0 && pad_w >= 0 && stride_h > 0 && stride_w > 0 &&
              dilation_h == 1 && dilation_w == 1 && mode == Mode::kCrossCorrelation &&
              type == DataType::kFloat,
          "bad descriptor");
  descriptor->window = {{pad_h, pad_w}, {stride_h, stride_w}};
  return kSuccess;
}

Result cudnnSetConvolutionMathType(ConvolutionDescriptor* descriptor, Math math) {
  ENTER();
  REQUIRE(Alive(descriptor) && (math == Math::kDefault || math == Math::kFma), "bad descriptor");
  descriptor->math = math;
  return kSuccess;
}

Result cudnnGetConvolution2dForwardOutputDim(ConvolutionDescriptor* convolution,
                                             TensorDescriptor* x, FilterDescriptor* filters, int* n,
                                             int* c, int* h, int* w) {
  ENTER();
  Index y;
  TRY(OutputSizes(convolution, x, filters, y));
  *n = y[0], *c = y[1], *h = y[2] + Get("further_rows"), *w = y[3];
  return kSuccess;
}

Result cudnnSetTensor(Handle* handle, TensorDescriptor* descriptor, void* y, const void* value) {
  ENTER();
  REQUIRE(Described(descriptor), "bad descriptor");
  return Queue(handle, std::bind(Fill, Tensor{*descriptor, y}, *static_cast<const float*>(value)));
}

Result cudnnTransformTensor(Handle* handle, const void* alpha, TensorDescriptor* from,
                            const void* x, const void* beta, TensorDescriptor* to, void* y) {
  ENTER();
  REQUIRE(Described(from) && Described(to) && from->sizes == to->sizes, "bad descriptor");
  REQUIRE(x != y && Overwrites(alpha, beta), "only a copy to other memory is simulated");
  return Queue(handle, std::bind(Transform, Tensor{*from, x}, Tensor{*to, y}));
}

// The pass reads `a` and `b`, and writes `c`. Each of the three is x, w or y.
#define DEFINE_PASS(pass, role, A, a, B, b, C, c)                                                  \
  Result cudnnGetConvolution##pass##Algorithm_v7(Handle* handle, A* a, B* b,                       \
                                                 ConvolutionDescriptor* convolution, C* c,         \
                                                 int room, int* count, Rating* ratings) {          \
    ENTER();                                                                                       \
    return Rate(handle, {role, x, w, y, convolution}, room, count, ratings);                       \
  }                                                                                                \
  Result cudnnGetConvolution##pass##WorkspaceSize(Handle* handle, A* a, B* b,                      \
                                                  ConvolutionDescriptor* convolution, C* c,        \
                                                  int algorithm, size_t* bytes) {                  \
    ENTER();                                                                                       \
    return Size(handle, {role, x, w, y, convolution}, algorithm, bytes);                           \
  }                                                                                                \
  Result cudnnConvolution##pass(Handle* handle, const void* alpha, A* a, const void* a##_data,     \
                                B* b, const void* b##_data, ConvolutionDescriptor* convolution,    \
                                int algorithm, void* workspace, size_t bytes, const void* beta,    \
                                C* c, void* c##_data) {                                            \
    ENTER();                                                                                       \
    return Run(handle, {role, x, w, y, convolution}, x_data, w_data, y_data, algorithm, workspace, \
               bytes, alpha, beta);                                                                \
  }
DEFINE_PASS(Forward, kY, TensorDescriptor, x, FilterDescriptor, w, TensorDescriptor, y)
DEFINE_PASS(BackwardData, kX, FilterDescriptor, w, TensorDescriptor, y, TensorDescriptor, x)
DEFINE_PASS(BackwardFilter, kW, TensorDescriptor, x, TensorDescriptor, y, FilterDescriptor, w)

}  // extern "C"
}  // namespace tenon::cudnn
