#include "ops/cudnn/api.h"

#include <dlfcn.h>

#include <memory>
#include <mutex>
#include <string>

namespace tenon::cudnn {
namespace {

constexpr char kLibrary[] = "libcudnn.so.9";

Api api;

Status Unusable(const std::string& reason) {
  return {Code::kFailedPrecondition, "tensorflow_tenon.cudnn needs cuDNN 9: " + reason};
}

template <typename Address>
Status Find(void* library, const std::string& name, Address& address) {
  address = reinterpret_cast<Address>(dlsym(library, name.c_str()));
  return address ? Status() : Unusable(kLibrary + (" lacks " + name));
}

Status Load() {
  // TensorFlow has loaded cuDNN by the time it lists a GPU, and the bare name finds that copy. Its
  // own library exports forwarding stubs under cuDNN's names, so a global lookup would not do.
  std::unique_ptr<void, int (*)(void*)> library(dlopen(kLibrary, RTLD_NOW | RTLD_LOCAL), dlclose);
  if (!library) return Unusable(dlerror());
  TENON_CUDNN_TRY(Find(library.get(), "cudnnGetVersion", api.cudnnGetVersion));
  if (const size_t version = api.cudnnGetVersion(); version / 10000 != 9) {
    return Unusable(kLibrary + (" reports version " + std::to_string(version)));
  }
  TENON_CUDNN_TRY(Find(library.get(), "cudnnGetErrorString", api.cudnnGetErrorString));
  TENON_CUDNN_TRY(Find(library.get(), "cudnnGetLastErrorString", api.cudnnGetLastErrorString));
#define TENON_CUDNN_FIND(name, ...) TENON_CUDNN_TRY(Find(library.get(), #name, api.name.address));
  TENON_CUDNN_FUNCTIONS(TENON_CUDNN_FIND)
#undef TENON_CUDNN_FIND
  library.release();
  return {};
}

bool SameCategory(Result a, Result b) {
  return static_cast<int>(a) / 1000 == static_cast<int>(b) / 1000;
}

Code CodeOf(Result result) {
  if (SameCategory(result, Result::kNotInitialized)) return Code::kFailedPrecondition;
  if (SameCategory(result, Result::kNotSupported)) return Code::kUnimplemented;
  if (result == Result::kHostAllocationFailed || result == Result::kDeviceAllocationFailed) {
    return Code::kResourceExhausted;
  }
  // A bad parameter is not the user's fault: their arguments were checked before any call.
  return Code::kInternal;
}

}  // namespace

Status ToStatus(const char* call, Result result) {
  if (result == Result::kSuccess) return {};
  std::string message = std::string(call) + " failed with " + api.cudnnGetErrorString(result);
  char detail[512] = "";
  api.cudnnGetLastErrorString(detail, sizeof(detail));
  if (*detail) message += std::string(" (cuDNN's last message: ") + detail + ")";
  if (SameCategory(result, Result::kExecutionFailed)) {
    message += ". An earlier op's fault can surface here; TENON_CUDNN_SYNC=1 tells them apart";
  }
  return {CodeOf(result), message};
}

Status Open() {
  static std::mutex mutex;
  static bool opened = false;
  std::lock_guard lock(mutex);
  if (!opened) TENON_CUDNN_TRY(Load());
  opened = true;
  return {};
}

const Api& Cudnn() { return api; }

}  // namespace tenon::cudnn
