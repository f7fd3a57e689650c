// Runs the op's TensorFlow-free part on whichever cuDNN and CUDA driver the loader finds, against a
// reference on the CPU. It takes no arguments, and exits with 0 only if everything ran and agreed.

#include <dlfcn.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <future>
#include <random>
#include <string>
#include <vector>

#include "ops/cudnn/api.h"
#include "ops/cudnn/convolution.h"
#include "ops/cudnn/descriptors.h"
#include "tests/cudnn/cuda_driver.h"

namespace tenon::cudnn {
namespace {

using cuda::Address;
using Floats = std::vector<float>;

template <typename... Parameters>
Status CallDriver(const char* name, Parameters... arguments) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  if (!library) return {Code::kFailedPrecondition, "there is no CUDA driver (libcuda.so.1)"};
  const auto function = reinterpret_cast<int (*)(Parameters...)>(dlsym(library, name));
  if (!function) return {Code::kFailedPrecondition, std::string("the CUDA driver lacks ") + name};
  const int error = function(arguments...);
  if (error == 0) return {};
  return {Code::kInternal, name + (" failed with CUDA error " + std::to_string(error))};
}

#define DEFINE(name, ...) \
  const auto name = [](auto... arguments) { return CallDriver<__VA_ARGS__>(#name, arguments...); };
TENON_CUDA_FUNCTIONS(DEFINE)
#undef DEFINE

// Does for the convolution what TensorFlow does: owns the stream and the memory.
class OwnStream : public Stream {
 public:
  ~OwnStream() override {
    if (!stream_) return;
    static_cast<void>(Wait());
    for (const Address address : memory_) static_cast<void>(cuMemFree_v2(address));
    static_cast<void>(cuStreamDestroy_v2(stream_));
  }

  Status Create(void* context) {
    context_ = context;
    TENON_CUDNN_TRY(cuCtxSetCurrent(context));
    return cuStreamCreate(&stream_, cuda::kNonBlocking);
  }

  const void* gpu() const override { return context_; }
  void* native() const override { return stream_; }
  Status Wait() override { return cuStreamSynchronize(stream_); }

  // New memory holds NaNs, so that a value which nobody wrote shows.
  Status Allocate(size_t bytes, bool /*optional*/, void*& address) override {
    Address memory = 0;
    TENON_CUDNN_TRY(cuMemAlloc_v2(&memory, std::max<size_t>(bytes, 1)));
    address = reinterpret_cast<void*>(memory_.emplace_back(memory));
    return cuMemsetD8Async(memory, 0xff, bytes, stream_);
  }

  Status Upload(const Floats& values, void*& address) {
    const size_t bytes = values.size() * sizeof(float);
    TENON_CUDNN_TRY(Allocate(bytes, false, address));
    return cuMemcpyHtoDAsync_v2(reinterpret_cast<Address>(address), values.data(), bytes, stream_);
  }

  Status Download(const void* address, Floats& values) {
    TENON_CUDNN_TRY(cuMemcpyDtoHAsync_v2(values.data(), reinterpret_cast<Address>(address),
                                         values.size() * sizeof(float), stream_));
    return Wait();
  }

 private:
  void *context_ = nullptr, *stream_ = nullptr;
  std::vector<Address> memory_;
};

struct Case {
  Shape x, filters;
  std::array<int64_t, 2> strides;
  Padding padding;
};

constexpr Case kCases[] = {
    {{2, 7, 6, 3}, {3, 3, 3, 5}, {1, 1}, Padding::kSame},
    {{2, 8, 6, 3}, {3, 3, 3, 4}, {2, 2}, Padding::kSame},  // Uneven on both axes.
    {{3, 5, 7, 2}, {4, 3, 2, 3}, {1, 2}, Padding::kSame},  // On the rows alone.
    {{1, 3, 2, 1}, {5, 4, 1, 1}, {1, 1}, Padding::kSame},  // A window larger than the image.
    {{2, 9, 8, 4}, {2, 3, 4, 2}, {3, 2}, Padding::kValid},
    {{2, 6, 6, 32}, {1, 1, 32, 16}, {4, 4}, Padding::kSame},
    {{2, 8, 8, 16}, {3, 3, 16, 16}, {1, 1}, Padding::kValid},
    {{0, 4, 4, 2}, {2, 2, 2, 3}, {1, 1}, Padding::kSame},
};

// A sum in float64, and the sum of its terms' magnitudes, which scales its rounding error.
struct Sum {
  double value = 0, magnitude = 0;

  void Add(double term) {
    value += term;
    magnitude += std::abs(term);
  }
};

// TensorFlow's definition of the convolution. Of the geometry it takes the sizes, not the padding.
std::vector<Sum> Reference(const Case& c, const Shape& y, Pass pass, const Floats& a,
                           const Floats& b, size_t count) {
  const auto source = [&](int axis, int64_t position, int64_t tap) {
    const int64_t size = c.x[axis + 1], stride = c.strides[axis];
    const int64_t zeros = (y[axis + 1] - 1) * stride + c.filters[axis] - size;
    const int64_t at = position * stride + tap - std::max<int64_t>(zeros, 0) / 2;
    return at < size ? at : -1;
  };
  const auto [height, width, inputs, outputs] = c.filters;
  std::vector<Sum> sums(count);
  for (int64_t iy = 0; iy < Elements(y); ++iy) {
    const int64_t pixel = iy / outputs, image = pixel / (y[1] * y[2]);
    for (int64_t tap = 0; tap < height * width * inputs; ++tap) {
      const int64_t row = source(0, pixel / y[2] % y[1], tap / inputs / width);
      const int64_t column = source(1, pixel % y[2], tap / inputs % width);
      if (row < 0 || column < 0) continue;
      const int64_t ix = ((image * c.x[1] + row) * c.x[2] + column) * inputs + tap % inputs;
      const int64_t iw = tap * outputs + iy % outputs;
      if (pass == Pass::kForward) sums[iy].Add(double{a[ix]} * b[iw]);
      if (pass == Pass::kBackwardData) sums[ix].Add(double{a[iw]} * b[iy]);
      if (pass == Pass::kBackwardFilter) sums[iw].Add(double{a[ix]} * b[iy]);
    }
  }
  return sums;
}

Status CheckValues(OwnStream& stream, const Case& c, const Problem& problem) {
  std::minstd_rand random;
  const auto draw = [&](const Shape& shape) {
    Floats values(Elements(shape));
    for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random);
    return values;
  };
  const Pass pass = problem.pass;
  const Shape y = problem.geometry.y();
  const Floats a = draw(pass == Pass::kBackwardData ? c.filters : c.x);
  const Floats b = draw(pass == Pass::kForward ? c.filters : y);
  Floats result(Elements(pass == Pass::kForward        ? y
                         : pass == Pass::kBackwardData ? c.x
                                                       : c.filters));

  void *device_a, *device_b, *device_result;
  TENON_CUDNN_TRY(stream.Upload(a, device_a));
  TENON_CUDNN_TRY(stream.Upload(b, device_b));
  TENON_CUDNN_TRY(stream.Allocate(result.size() * sizeof(float), false, device_result));
  const Status queued = Convolve(stream, problem, device_a, device_b, device_result, false);
  TENON_CUDNN_TRY(stream.Download(device_result, result));
  TENON_CUDNN_TRY(queued);

  // TensorFloat-32 keeps 10 bits of each factor. It would not meet the bound for float32.
  const double tolerance = problem.math == Math::kFma ? 1e-5 : 4e-3;
  const std::vector<Sum> sums = Reference(c, y, pass, a, b, result.size());
  for (size_t i = 0; i < sums.size(); ++i) {
    if (std::abs(result[i] - sums[i].value) <= tolerance * sums[i].magnitude) continue;
    return {Code::kInternal, "value " + std::to_string(i) + " is " + std::to_string(result[i]) +
                                 ", and should be " + std::to_string(sums[i].value)};
  }
  return {};
}

Status CheckCases(void* context, Math math, bool deterministic) {
  for (const Case& c : kCases) {
    OwnStream stream;
    TENON_CUDNN_TRY(stream.Create(context));
    for (const Pass pass : {Pass::kForward, Pass::kBackwardData, Pass::kBackwardFilter}) {
      Problem problem = {pass, {}, math, deterministic};
      TENON_CUDNN_TRY(Measure(c.x, c.filters, c.strides, c.padding, problem.geometry));
      const Status status = CheckValues(stream, c, problem);
      if (status.ok()) continue;
      return {status.code, "case " + std::to_string(&c - kCases) + ", pass " +
                               std::to_string(static_cast<int>(pass)) + ", math " +
                               std::to_string(static_cast<int>(math)) +
                               (deterministic ? ", deterministic: " : ": ") + status.message};
    }
  }
  return {};
}

// Needs no GPU: cuDNN must accept each descriptor, and expect the output that the geometry has.
Status CheckDescriptors() {
  int count = 0;
  const auto check = [&](const Case& c) -> Status {
    Geometry geometry;
    Descriptors descriptors;
    Owned<TensorDescriptor> corner;
    TENON_CUDNN_TRY(Measure(c.x, c.filters, c.strides, c.padding, geometry));
    TENON_CUDNN_TRY(Describe(geometry, ++count % 2 ? Math::kFma : Math::kDefault, descriptors));
    return Describe(Corner(geometry.x(), geometry.extended_x()), corner);
  };
  for (int size = 1; size <= 12; ++size) {
    for (int window = 1; window <= 7; ++window) {
      for (const int stride : {1, 2, 3, 5, 0x7fffffff}) {
        Case c = {{2, size, size + 1, 3}, {window, window, 3, 4}, {stride, stride}, Padding::kSame};
        TENON_CUDNN_TRY(check(c));
        c.padding = Padding::kValid;
        if (window <= size) TENON_CUDNN_TRY(check(c));
      }
    }
  }
  TENON_CUDNN_TRY(check({{1, 1, 0x7fffffff, 1}, {1, 1, 1, 1}, {1, 1}, Padding::kSame}));
  std::printf("descriptors: cuDNN %zu agrees on %d shapes\n", Cudnn().cudnnGetVersion(), count);
  return {};
}

Status Main() {
  // The driver goes first, since the simulator is one file that is found under that name.
  const Status driver = cuInit(0);
  TENON_CUDNN_TRY(Open());
  TENON_CUDNN_TRY(CheckDescriptors());
  TENON_CUDNN_TRY(driver);
  int device = 0;
  void* context = nullptr;
  TENON_CUDNN_TRY(cuDeviceGet(&device, 0));
  TENON_CUDNN_TRY(cuDevicePrimaryCtxRetain(&context, device));
  // Four threads, with streams of their own, share the GPU's one handle.
  std::vector<std::future<Status>> runs;
  for (const Math math : {Math::kFma, Math::kDefault}) {
    for (const bool deterministic : {false, true}) {
      runs.push_back(std::async(std::launch::async, CheckCases, context, math, deterministic));
    }
  }
  for (auto& run : runs) TENON_CUDNN_TRY(run.get());
  std::printf("values: %zu shapes agree in every pass and mode\n", std::size(kCases));
  return {};
}

}  // namespace
}  // namespace tenon::cudnn

int main() {
  const tenon::cudnn::Status status = tenon::cudnn::Main();
  std::fflush(stdout);
  if (!status.ok()) std::fprintf(stderr, "FAILED: %s\n", status.message.c_str());
  return status.ok() ? 0 : 1;
}
