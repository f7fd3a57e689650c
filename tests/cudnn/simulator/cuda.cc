// CUDA's driver, simulated for the stand-alone program. It has one GPU.

#include "tests/cudnn/cuda_driver.h"
#include "tests/cudnn/simulator/state.h"

namespace simulator {
namespace {

using driver::Direction;
using tenon::cuda::Address;

constexpr int kSuccess = 0, kOutOfMemory = 2, kIllegalAddress = 700;

char the_context;

driver::Launch On(void* stream) { return {static_cast<driver::Stream*>(stream), "the driver"}; }
void* Pointer(Address address) { return reinterpret_cast<void*>(address); }

}  // namespace

extern "C" {

#define DECLARE(name, ...) int name(__VA_ARGS__);
TENON_CUDA_FUNCTIONS(DECLARE)

int cuInit(unsigned) { return kSuccess; }
int cuCtxSetCurrent(void*) { return kSuccess; }

int cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return kSuccess;
}

int cuDevicePrimaryCtxRetain(void** context, int) {
  *context = &the_context;
  return kSuccess;
}

int cuStreamCreate(void** stream, unsigned) {
  *stream = driver::CreateStream();
  AddComputeStream(On(*stream).stream, /*gpu=*/0);
  return kSuccess;
}

int cuStreamSynchronize(void* stream) {
  return driver::Synchronize(driver::Record(On(stream).stream)).ok() ? kSuccess : kIllegalAddress;
}

int cuStreamDestroy_v2(void* stream) {
  driver::DestroyStream(On(stream).stream);
  return kSuccess;
}

int cuMemAlloc_v2(Address* address, size_t bytes) {
  *address = reinterpret_cast<Address>(driver::Allocate(bytes));
  return *address ? kSuccess : kOutOfMemory;
}

int cuMemFree_v2(Address address) {
  driver::Free(Pointer(address));
  return kSuccess;
}

int cuMemsetD8Async(Address to, unsigned char byte, size_t bytes, void* stream) {
  driver::Fill(On(stream), Pointer(to), byte * 0x01010101u, bytes);
  return kSuccess;
}

int cuMemcpyHtoDAsync_v2(Address to, const void* from, size_t bytes, void* stream) {
  driver::Copy(On(stream), Direction::kToDevice, Pointer(to), from, bytes);
  return kSuccess;
}

int cuMemcpyDtoHAsync_v2(void* to, Address from, size_t bytes, void* stream) {
  driver::Copy(On(stream), Direction::kToHost, to, Pointer(from), bytes);
  return kSuccess;
}

}  // extern "C"
}  // namespace simulator
